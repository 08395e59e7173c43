//! A fleet of simulated devices. It uses only the public HTTP APIs and none of the server's
//! modules, so it runs against any hawkBit-compatible server.
//!
//! Describe the fleet in a [`Scenario`], then call [`Fleet::connect`] and [`Fleet::run_scenario`].
//! During the run, a [`FleetHandle`] returns the current [`SimulationReport`] and starts outages.

mod attributes;
pub mod bench;
mod client_profile;
mod device;
mod fault;
mod fault_injection;
mod fleet;
mod idle_detection;
mod provisioning;
mod report;
mod scenario;
mod stats;

pub use attributes::DeviceAttribute;
pub use client_profile::{ClientProfile, Failure};
pub use fault::Fault;
pub use fault_injection::FaultProfile;
pub use fleet::{Credentials, Fleet, FleetHandle};
pub use report::{SimulationReport, StopReason};
pub use scenario::{BadRelease, OfflineDevices, Scenario};
