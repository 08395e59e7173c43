//! The failure rate, which pauses an action source whose begun targets fail or go silent.

use super::counts::ActionCounts;
use super::pause::PauseReason;
use super::{ActionSource, SourceDelta, SourceStatus};
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};

/// The failures that `resume` has acknowledged. They leave the numerator and the denominator.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Acknowledgement {
    at: Timestamp,
    failures: RateFailures,
}

/// Failure counts by kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct RateFailures {
    reported: i64,
    timed_out: i64,
    silent: i64,
}

impl RateFailures {
    fn from_counts(counts: &ActionCounts) -> Self {
        Self {
            reported: counts.failing_reported,
            timed_out: counts.failing_timed_out,
            silent: counts.failing_silent,
        }
    }

    fn combine(self, other: Self, operation: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            reported: operation(self.reported, other.reported),
            timed_out: operation(self.timed_out, other.timed_out),
            silent: operation(self.silent, other.silent),
        }
    }

    fn total(self) -> i64 {
        self.reported + self.timed_out + self.silent
    }
}

impl ActionSource {
    pub(super) fn acknowledge_rate_failures(&mut self, now: Timestamp) {
        if self.counts.count_rate_failures() > 0 {
            self.safety.acknowledgement =
                Acknowledgement { at: now, failures: RateFailures::from_counts(&self.counts) };
        }
    }

    pub(super) fn count_acknowledged_rate_failures(&self) -> i64 {
        self.safety.acknowledgement.failures.total()
    }

    /// Removes an acknowledged failure that `delta` resolves, so that it cannot hide a new one.
    pub(super) fn update_acknowledgement(&mut self, delta: &SourceDelta) {
        let Acknowledgement { at, failures } = &mut self.safety.acknowledgement;
        if delta.failing_since.is_some_and(|since| since <= *at) {
            let change = RateFailures::from_counts(&delta.count_delta);
            // A silent device whose attempt times out is the same failure.
            failures.timed_out += change.timed_out.max(0);
            *failures = failures.combine(change, |count, change| (count + change.min(0)).max(0));
        }
        *failures = failures.combine(RateFailures::from_counts(&self.counts), i64::min);
    }

    /// Returns whether the unacknowledged failures that `select` sums up exceed the failure rate.
    fn exceeds_failure_rate(&self, select: fn(RateFailures) -> i64) -> bool {
        let acknowledged = self.safety.acknowledgement.failures;
        let failures = RateFailures::from_counts(&self.counts)
            .combine(acknowledged, |count, acknowledged| count - acknowledged);
        let rate = self.safety.settings().and_then(|safety| safety.failure_rate.settings());
        rate.is_some_and(|rate| {
            rate.is_exceeded(select(failures), self.counts.begun - acknowledged.total())
        })
    }

    pub(super) fn is_failure_rate_exceeded(&self) -> bool {
        self.exceeds_failure_rate(RateFailures::total)
    }

    /// Runs in the transaction that records the failure, so no later poll is offered the set.
    pub(super) fn pause_if_failure_rate_exceeded(&mut self, now: Timestamp) {
        let can_pause = match self.status {
            SourceStatus::Starting | SourceStatus::Running | SourceStatus::Paused => true,
            SourceStatus::Finished => self.has_actions_to_hold(),
            _ => false,
        };
        if !can_pause || !self.is_failure_rate_exceeded() {
            return;
        }
        let reason = if self.exceeds_failure_rate(|failures| failures.reported + failures.timed_out)
        {
            PauseReason::FailureRate
        } else {
            PauseReason::Silence
        };
        self.pause_for_failures(
            reason,
            self.exceeds_failure_rate(|failures| failures.reported),
            now,
        );
    }

    /// All groups must be loaded.
    pub(super) fn resume_if_silence_ended(&mut self, now: Timestamp) {
        if self.pause_reason() == Some(PauseReason::Silence)
            && !self.is_failure_rate_exceeded()
            && !self.is_blocked_by_absent_devices()
        {
            self.end_pause(now);
            self.raise_ramp_up_limit();
        }
    }
}
