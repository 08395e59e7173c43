//! The target attributes that simulated devices report.

use super::client_profile::ClientProfile;
use anyhow::{Result, ensure};
use std::str::FromStr;

pub const CLIENT_KEY: &str = "simulatedClient";
pub const HARDWARE_KEY: &str = "hw";
pub const VERSION_KEY: &str = "os.version";
pub const HARDWARE_REVISIONS: &[&str] = &["A", "B", "C"];

/// An attribute that is constant for a device, parsed from `KEY=VALUE`.
#[derive(Debug, Clone, PartialEq)]
pub struct DeviceAttribute {
    pub(super) key: String,
    pub(super) value: String,
}

impl FromStr for DeviceAttribute {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        let client_names = ClientProfile::ALL.map(ClientProfile::name);
        let values = match key {
            HARDWARE_KEY => HARDWARE_REVISIONS,
            CLIENT_KEY => &client_names,
            _ => &[],
        };
        ensure!(
            values.contains(&value),
            "expected {HARDWARE_KEY}={} or {CLIENT_KEY}={}",
            HARDWARE_REVISIONS.join("|"),
            client_names.join("|"),
        );
        Ok(Self { key: key.to_owned(), value: value.to_owned() })
    }
}
