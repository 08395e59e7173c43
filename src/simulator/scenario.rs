//! The configuration of a simulated fleet.

use super::attributes::DeviceAttribute;
use super::client_profile::ClientProfile;
use anyhow::{Result, ensure};
use std::time::Duration;

/// The upper bound on the durations of a scenario, which prevents overflow in time arithmetic.
const MAX_DURATION: Duration = Duration::from_secs(365 * 86_400);

#[derive(Debug, Clone)]
pub struct Scenario {
    pub tenant: String,
    /// The prefix of every controller id.
    pub prefix: String,
    pub device_count: u32,
    pub seed: u64,
    /// Each device uses one of these profiles, selected with equal probability.
    pub client_profiles: Vec<ClientProfile>,
    /// The percentage of devices that fail once or twice in each update and then succeed.
    pub transient_percent: f64,
    /// The percentage of devices that fail every attempt.
    pub permanent_percent: f64,
    pub bad_release: BadRelease,
    pub offline_devices: OfflineDevices,
    pub poll_interval: Duration,
    /// Whether a device uses the server's sleep interval instead of `poll_interval` after a poll.
    pub use_server_sleep_interval: bool,
    pub max_connections: usize,
    pub duration: Duration,
    /// If set, the run ends once the fleet has processed an action and then been idle this long.
    pub idle_timeout: Option<Duration>,
}

/// The faults that depend on the release. The default has none.
#[derive(Debug, Clone, Default)]
pub struct BadRelease {
    /// The software module version that has the faults. If `None`, every version has them.
    pub version: Option<String>,
    /// The percentage of devices that report a success and never poll again.
    pub brick_percent: f64,
    /// The percentage of devices that install the release and then boot their previous version.
    pub fallback_percent: f64,
    /// Every installation fails on the devices with this attribute.
    pub failing_attribute: Option<DeviceAttribute>,
}

impl BadRelease {
    pub(super) fn applies_to_version(&self, version: Option<&str>) -> bool {
        self.version.is_none() || self.version.as_deref() == version
    }

    fn validate(&self) -> Result<()> {
        validate_percentages(
            ("--brick", self.brick_percent),
            ("--fallback", self.fallback_percent),
        )?;
        let has_fault =
            self.brick_percent + self.fallback_percent > 0.0 || self.failing_attribute.is_some();
        ensure!(
            self.version.is_none() || has_fault,
            "--bad-version requires --fail-attribute, or a --brick or --fallback greater than 0"
        );
        ensure!(self.version.as_deref() != Some(""), "--bad-version must not be empty");
        Ok(())
    }
}

/// The devices that do not poll at the start of the run. The default has none.
#[derive(Debug, Clone, Copy, Default)]
pub struct OfflineDevices {
    pub percent: f64,
    /// The time after which the devices start to poll. If `None`, they never do.
    pub duration: Option<Duration>,
}

/// Validates the percentages of two disjoint sets of devices, each given with its option's name.
fn validate_percentages(
    (first_name, first): (&str, f64),
    (second_name, second): (&str, f64),
) -> Result<()> {
    ensure!(
        first >= 0.0 && second >= 0.0 && first + second <= 100.0,
        "{first_name} and {second_name} must be non-negative and sum to at most 100, but are {first} and {second}"
    );
    Ok(())
}

impl Scenario {
    /// Formats the controller id of device `number`, which starts at 1.
    pub fn format_controller_id(&self, number: u32) -> String {
        format!("{}{number:06}", self.prefix)
    }

    pub(super) fn validate(&self) -> Result<()> {
        // `tenant` and `prefix` are used unescaped in URL paths, and `prefix` also in a query.
        for (parameter, value) in [("tenant", &self.tenant), ("prefix", &self.prefix)] {
            let is_url_safe = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            ensure!(
                is_url_safe && value.starts_with(|c: char| c.is_ascii_alphanumeric()),
                "the {parameter} must start with a letter or digit, and contain only letters, digits, '-', '_' and '.', but is {value:?}"
            );
        }
        ensure!(self.device_count > 0, "--devices must be at least 1, not 0");
        ensure!(self.max_connections > 0, "--connections must be at least 1, not 0");
        ensure!(!self.client_profiles.is_empty(), "at least one client profile is required");
        validate_percentages(
            ("--transient", self.transient_percent),
            ("--permanent", self.permanent_percent),
        )?;
        self.bad_release.validate()?;
        let OfflineDevices { percent, duration } = self.offline_devices;
        ensure!((0.0..=100.0).contains(&percent), "--offline must be from 0 to 100, not {percent}");
        let durations = [("poll interval", self.poll_interval), ("duration", self.duration)];
        let offline_duration = duration.map(|duration| ("offline duration", duration));
        for (parameter, duration) in durations.into_iter().chain(offline_duration) {
            ensure!(
                !duration.is_zero() && duration <= MAX_DURATION,
                "the {parameter} must be greater than 0 and at most 365 days, not {duration:?}"
            );
        }
        Ok(())
    }
}
