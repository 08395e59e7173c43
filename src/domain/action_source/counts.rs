//! Action counts by state for an action source or rollout group. They are updated incrementally, so
//! progress never requires a scan of the actions.

use crate::domain::action::Action;
use crate::domain::action::safety_state::FailureKind;
use crate::domain::action::state::{ActionState, TerminalState};
use crate::domain::action::verification::Verification;
use crate::domain::retry::budget::HoldReason;
use crate::domain::serialization::is_default;
use serde::{Deserialize, Serialize};
use std::ops::{AddAssign, Sub};
use utoipa::ToSchema;

macro_rules! define_action_counts {
    ($($(#[$doc:meta])* $field:ident),* $(,)?) => {
        /// Action counts by state. Stored as JSON, so changing a serialized field name requires a
        /// migration.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct ActionCounts {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: i64),*
        }

        impl AddAssign for ActionCounts {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }

        impl Sub for ActionCounts {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self { $($field: self.$field - other.$field),* }
            }
        }
    };
}

define_action_counts! {
    scheduled,
    /// Actions with any active status.
    running,
    finished,
    error,
    canceled,
    /// Subset of `canceled`: actions that were replaced or skipped while scheduled.
    replaced,
    /// Subset of `running`: canceling actions whose attempt the device never fetched.
    canceling_unfetched,
    /// Subset of the unresolved actions: those with a failed attempt.
    retrying,
    /// Subset of `retrying`: actions that timed out during the reboot and still await the result.
    overdue,
    waiting,
    held_by_budget,
    held_by_breaker,
    held_by_pause,
    /// Subset of `retrying`: actions that hold a retry budget slot.
    in_flight,
    /// Subset of `finished`: actions that required a retry.
    #[serde(rename = "healed")]
    finished_after_retry,
    /// Attempts that hold a `maxConcurrent` slot.
    concurrent,
    /// Subsets of the status counts. An excluded action is in none of the counts below, and in none
    /// that a threshold uses.
    excluded_running,
    excluded_finished,
    excluded_error,
    excluded_canceled,
    /// Subset of `running`, excluding `canceling_unfetched`.
    stragglers,
    /// Actions by their `verification`.
    verifying,
    verified,
    silent,
    fallbacks,
    /// Subset of `silent` and of `running`.
    silent_running,
    /// Subset of `silent_running`: actions that would otherwise be `overdue`.
    silent_overdue,
    /// Actions that are admitted or have begun.
    begun,
    /// Subset of `begun`: undecided actions that released their ramp-up slot.
    begun_released,
    /// Subset of `begun`: successes that are verified or need no verification.
    begun_verified,
    /// Subsets of `begun`: the actions that count toward the failure rate, by kind.
    failing_reported,
    failing_timed_out,
    failing_silent,
}

/// The number of actions with each `verification`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct VerificationCounts {
    pub pending: i64,
    pub verified: i64,
    pub silent: i64,
    pub fallback: i64,
}

/// hawkBit's `totalTargetsPerStatus`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct TargetsPerStatus {
    notstarted: i64,
    scheduled: i64,
    running: i64,
    finished: i64,
    error: i64,
    cancelled: i64,
}

impl ActionCounts {
    pub fn compute_targets_per_status(&self, total_targets: i64) -> TargetsPerStatus {
        let Self { scheduled, running, finished, error, canceled: cancelled, .. } = *self;
        let notstarted = total_targets - self.count_all_actions();
        TargetsPerStatus { notstarted, scheduled, running, finished, error, cancelled }
    }

    pub fn to_verification_counts(self) -> VerificationCounts {
        let Self { verifying: pending, verified, silent, fallbacks: fallback, .. } = self;
        VerificationCounts { pending, verified, silent, fallback }
    }

    pub fn from_action(action: &Action) -> Self {
        let mut counts = Self::default();
        *match action.state {
            ActionState::Scheduled => &mut counts.scheduled,
            ActionState::Ended(TerminalState::Installed | TerminalState::Downloaded) => {
                &mut counts.finished
            }
            ActionState::Ended(TerminalState::Error(_)) => &mut counts.error,
            ActionState::Ended(TerminalState::Canceled) => &mut counts.canceled,
            _ => &mut counts.running,
        } = 1;
        // A started action has at least two history entries: its start and its cancellation.
        counts.replaced = counts.canceled * i64::from(action.status_history.length <= 1);
        counts.concurrent = i64::from(action.occupies_device() && !action.safety.is_slot_expired);
        if action.is_excluded() {
            (counts.excluded_running, counts.excluded_finished) = (counts.running, counts.finished);
            (counts.excluded_error, counts.excluded_canceled) = (counts.error, counts.canceled);
        } else {
            counts.set_threshold_counts(action);
            counts.set_failure_rate_counts(action);
        }
        counts.finished_after_retry = counts.finished * i64::from(action.retries.count > 0);
        match &action.state {
            ActionState::Attempt(attempt) => {
                counts.in_flight = i64::from(attempt.budget_slot_renewed_at.is_some())
            }
            ActionState::Waiting(pending_retry) => match pending_retry.hold_reason {
                None => counts.waiting = 1,
                Some(HoldReason::Budget) => counts.held_by_budget = 1,
                Some(HoldReason::Breaker) => counts.held_by_breaker = 1,
                Some(HoldReason::Pause) => counts.held_by_pause = 1,
            },
            _ => {}
        }
        counts
    }

    fn set_threshold_counts(&mut self, action: &Action) {
        let is_unfetched =
            action.current_attempt().is_some_and(|attempt| !attempt.is_known_to_device());
        self.canceling_unfetched = i64::from(action.is_canceling() && is_unfetched);
        match action.verification() {
            Some(Verification::Pending) => self.verifying = 1,
            Some(Verification::Verified) => self.verified = 1,
            Some(Verification::Silent) if self.canceling_unfetched == 0 => self.silent = 1,
            Some(Verification::Fallback) => self.fallbacks = 1,
            Some(Verification::Silent) | None => {}
        }
        self.silent_running = self.silent * self.running;
        self.stragglers = self.count_unresolved_actions() * i64::from(action.is_straggler());
        self.retrying = self.count_unresolved_actions() * i64::from(action.has_failed());
        if matches!(action.state, ActionState::Waiting(retry) if retry.is_result_overdue) {
            (self.overdue, self.silent_overdue) = (1 - self.silent, self.silent);
        }
    }

    fn set_failure_rate_counts(&mut self, action: &Action) {
        self.begun = i64::from(action.counts_as_begun());
        self.begun_released = i64::from(action.has_released_ramp_up_slot());
        self.begun_verified = self.begun * self.count_successes();
        match action.find_rate_failure() {
            Some((FailureKind::Reported, _)) => self.failing_reported = 1,
            Some((FailureKind::Timeout, _)) => self.failing_timed_out = 1,
            Some((FailureKind::Silence, _)) => self.failing_silent = 1,
            None => {}
        }
    }

    pub fn count_excluded_actions(&self) -> i64 {
        self.excluded_running
            + self.excluded_finished
            + self.excluded_error
            + self.excluded_canceled
    }

    /// Returns the number of actions that count toward a success condition.
    pub fn count_successes(&self) -> i64 {
        self.finished
            - self.excluded_finished
            - self.verifying
            - (self.silent - self.silent_running)
    }

    /// Returns the number of actions that count toward the failure rate.
    pub fn count_rate_failures(&self) -> i64 {
        self.failing_reported + self.failing_timed_out + self.failing_silent
    }

    /// For a difference of counts, returns whether a failure appeared or changed its kind.
    pub fn has_new_rate_failure(&self) -> bool {
        self.failing_reported > 0 || self.failing_timed_out > 0 || self.failing_silent > 0
    }

    pub fn count_held_actions(&self) -> i64 {
        self.held_by_budget + self.held_by_breaker + self.held_by_pause
    }

    /// Returns the number of actions that have not ended.
    pub fn count_open_actions(&self) -> i64 {
        self.scheduled + self.running
    }

    /// Returns the number of open actions that a rollout group waits for.
    pub fn count_unresolved_actions(&self) -> i64 {
        self.count_open_actions()
            - self.canceling_unfetched
            - self.excluded_running
            - self.stragglers
            - self.silent_running
    }

    /// Returns the number of actions that count toward the error threshold.
    pub fn count_failures(&self) -> i64 {
        self.error - self.excluded_error + self.overdue + self.silent_overdue
    }

    pub fn count_started_actions(&self) -> i64 {
        self.count_all_actions() - self.scheduled - self.replaced
    }

    pub fn count_all_actions(&self) -> i64 {
        self.scheduled + self.running + self.finished + self.error + self.canceled
    }
}
