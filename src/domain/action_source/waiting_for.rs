//! What a running rollout currently waits for.

use super::{ActionSource, ActionSourceKind, SourceStatus};
use crate::domain::string_enum::string_enum;

string_enum! {
    pub enum WaitingFor {
        Retries = "retries",
        Successes = "successes",
        Verification = "verification",
        RampUp = "rampUp",
        Soak = "soak",
    }
}

impl ActionSource {
    /// Returns `None` unless this is a running rollout. All groups must be loaded.
    pub fn compute_waiting_for(&self) -> Option<WaitingFor> {
        if (self.kind, self.status) != (ActionSourceKind::Rollout, SourceStatus::Running) {
            return None;
        }
        let counts = &self.counts;
        let active_count = counts.count_unresolved_actions() - counts.scheduled;
        let first_attempt_count = active_count - counts.retrying;
        let awaits_verification =
            match self.find_next_group_index().and(self.find_last_started_group()) {
                Some(group) => {
                    group.counts.verifying > 0 && group.meets_success_threshold_once_verified()
                }
                None => counts.verifying > 0 && active_count == 0,
            };
        Some(if self.is_waiting_for_retries() {
            WaitingFor::Retries
        } else if self.compute_soak_end().is_some() {
            WaitingFor::Soak
        } else if self.is_ramp_up_full() && first_attempt_count > counts.concurrent {
            WaitingFor::RampUp
        } else if awaits_verification {
            WaitingFor::Verification
        } else if counts.retrying > 0 && first_attempt_count == 0 {
            WaitingFor::Retries
        } else {
            WaitingFor::Successes
        })
    }
}
