//! The ways in which a simulated update fails.

use serde::Serialize;

/// The cause of a failed attempt. The names match the failure causes that Harrier classifies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Network,
    Server,
    /// The server rejected the download. Never injected: only a real HTTP response causes it.
    Request,
    Corrupt,
    NoSpace,
    Signature,
    Incompatible,
    Install,
}

impl Fault {
    pub(super) const OUTAGE: &[Self] = &[Self::Network, Self::Server];
    pub(super) const TRANSIENT: &[Self] = &[Self::Network, Self::Server, Self::Corrupt];
    pub(super) const PERMANENT: &[Self] =
        &[Self::NoSpace, Self::Signature, Self::Incompatible, Self::Install];

    /// Whether the fault occurs before the download is complete.
    pub(super) fn is_download_fault(self) -> bool {
        !matches!(self, Self::Signature | Self::Incompatible | Self::Install)
    }
}
