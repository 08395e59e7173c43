//! Fault injection. A device's faults are a pure function of the seed and the device number.

use super::attributes::{CLIENT_KEY, DeviceAttribute, HARDWARE_KEY, HARDWARE_REVISIONS};
use super::client_profile::{AttemptOutcome, ClientProfile};
use super::fault::Fault;
use super::scenario::Scenario;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FaultProfile {
    pub client_profile: ClientProfile,
    /// The fault that this device reports during an outage.
    pub outage_fault: Fault,
    /// The offset of the device's first poll, as a fraction of the poll interval from 0 to 1.
    pub poll_offset: f32,
    fault_mode: FaultMode,
    hardware_revision: &'static str,
    /// The outcome of a bad release whose installation completes.
    pub(super) bad_release_outcome: AttemptOutcome,
    pub(super) starts_offline: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum FaultMode {
    None,
    Transient { fault: Fault, max_count: u8 },
    Permanent(Fault),
}

impl FaultProfile {
    pub fn from_scenario(scenario: &Scenario, number: u32) -> Self {
        let hasher = Sha256::new_with_prefix(scenario.seed.to_le_bytes());
        let mut rng = Xoshiro256PlusPlus::from_seed(
            hasher.chain_update(number.to_le_bytes()).finalize().into(),
        );
        // Always generate every random value, so that the options do not affect each other.
        let mut next_random = || rng.random::<f64>();
        let percentile = 100.0 * next_random();
        let fault_sample = next_random();
        let fails_twice = next_random() < 0.5;
        // The two ranges start at opposite ends, so raising either percentage only adds devices.
        let fault_mode = if percentile < scenario.permanent_percent {
            FaultMode::Permanent(select_element(Fault::PERMANENT, fault_sample))
        } else if percentile >= 100.0 - scenario.transient_percent {
            FaultMode::Transient {
                fault: select_element(Fault::TRANSIENT, fault_sample),
                max_count: 1 + u8::from(fails_twice),
            }
        } else {
            FaultMode::None
        };
        Self {
            client_profile: select_element(&scenario.client_profiles, next_random()),
            outage_fault: select_element(Fault::OUTAGE, next_random()),
            poll_offset: next_random() as f32,
            fault_mode,
            hardware_revision: select_element(HARDWARE_REVISIONS, next_random()),
            bad_release_outcome: match 100.0 * next_random() {
                percentile if percentile < scenario.bad_release.brick_percent => {
                    AttemptOutcome::Bricked
                }
                percentile if percentile >= 100.0 - scenario.bad_release.fallback_percent => {
                    AttemptOutcome::Fallback
                }
                _ => AttemptOutcome::Installed,
            },
            starts_offline: 100.0 * next_random() < scenario.offline_devices.percent,
        }
    }

    /// Returns the keys and values of the attributes that never change.
    pub(super) fn list_constant_attributes(&self) -> [(&'static str, &'static str); 2] {
        [(CLIENT_KEY, self.client_profile.name()), (HARDWARE_KEY, self.hardware_revision)]
    }

    pub(super) fn has_attribute(&self, attribute: &DeviceAttribute) -> bool {
        self.list_constant_attributes()
            .iter()
            .any(|(key, value)| attribute.key == *key && attribute.value == *value)
    }

    /// Returns the next fault, given that `fault_count` faults were injected in the current update.
    pub fn get_next_fault(&self, fault_count: u8) -> Option<Fault> {
        match self.fault_mode {
            FaultMode::None => None,
            FaultMode::Transient { fault, max_count } => (fault_count < max_count).then_some(fault),
            FaultMode::Permanent(fault) => Some(fault),
        }
    }
}

/// Selects an element of `choices` by `sample`, which must be in the range `0.0..1.0`.
fn select_element<T: Copy>(choices: &[T], sample: f64) -> T {
    choices[(sample * choices.len() as f64) as usize]
}
