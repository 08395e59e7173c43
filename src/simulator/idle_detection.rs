//! Detects when a fleet is idle.
//!
//! A device cannot determine whether its failure is final or a later rollout group includes it. The
//! fleet is therefore idle once it has processed an action, and every device has received no action
//! in a poll started at least `idle_timeout` after the last activity. A slow server delays the
//! detection but cannot cause a false positive.

use super::device::PollOutcome;
use std::collections::HashSet;
use std::time::Duration;
use tokio::time::Instant;

pub struct IdleDetector {
    idle_timeout: Duration,
    device_count: usize,
    last_activity_at: Option<Instant>,
    idle_devices: HashSet<u32>,
}

impl IdleDetector {
    pub fn new(idle_timeout: Duration, device_count: usize) -> Self {
        Self { idle_timeout, device_count, last_activity_at: None, idle_devices: HashSet::new() }
    }

    /// Stops waiting for a device that will not poll again. Call it before recording that device's
    /// last poll cycle.
    pub fn remove_device(&mut self) {
        self.device_count -= 1;
    }

    /// Records the `outcome` of a poll cycle that just ended. Returns whether the fleet is idle.
    pub fn record_poll_outcome(
        &mut self,
        device_number: u32,
        outcome: PollOutcome,
        started_at: Instant,
    ) -> bool {
        let is_timeout_elapsed =
            |activity_at| started_at.checked_duration_since(activity_at) >= Some(self.idle_timeout);
        match outcome {
            PollOutcome::Busy => {
                self.last_activity_at = Some(Instant::now());
                self.idle_devices = HashSet::new();
            }
            PollOutcome::Idle if self.last_activity_at.is_some_and(is_timeout_elapsed) => {
                self.idle_devices.insert(device_number);
            }
            PollOutcome::Idle | PollOutcome::TransientError => {}
        }
        self.idle_devices.len() == self.device_count
    }
}
