//! The state that an action has for the `safety` of its action source: whether its target has begun,
//! holds a slot, is silent, or is left out of the thresholds.
//!
//! It is stored as JSON, so changing a serialized field name requires a migration.

use super::state::{ActionState, InactivityTimer, TerminalState};
use super::verification::PendingVerification;
use super::{Action, ActionEffect, ActionEvent, DeviceActivity};
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::safety::ActionLimits;
use crate::domain::serialization::is_default;
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::sync::Arc;

string_enum! {
    /// The reason why an action counts toward no threshold.
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum Omission {
        /// The device is offline and has not begun. It is still updated when it returns.
        Straggler = "straggler",
        Excluded = "excluded",
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SafetyState {
    /// The action source's settings at the time of the latest admission.
    pub limits: Option<Arc<ActionLimits>>,
    /// Whether any attempt of the action has begun.
    #[serde(skip_serializing_if = "is_default")]
    pub has_begun: bool,
    pub(super) slot_timer: Option<InactivityTimer>,
    /// Whether the action has been undecided for so long that it released its slots.
    #[serde(skip_serializing_if = "is_default")]
    pub is_slot_expired: bool,
    pub(super) silence_timer: Option<InactivityTimer>,
    pub silent_since: Option<Timestamp>,
    /// Set from a successful installation until it is verified.
    pub(super) pending_verification: Option<PendingVerification>,
    /// Whether the device has reported the set's version since the installation.
    #[serde(skip_serializing_if = "is_default")]
    pub is_version_seen: bool,
    pub omission: Option<Omission>,
}

/// The reason why an action counts toward the failure rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureKind {
    Reported,
    Timeout,
    Silence,
}

impl Action {
    pub fn is_excluded(&self) -> bool {
        self.safety.omission == Some(Omission::Excluded)
    }

    pub fn is_straggler(&self) -> bool {
        self.safety.omission == Some(Omission::Straggler)
    }

    /// Like [`Self::has_begun`], but also true for a download-only attempt that was fetched.
    pub fn is_attempt_in_progress(&self) -> bool {
        let is_fetched = self.current_attempt().is_some_and(|attempt| attempt.is_known_to_device());
        self.has_begun() || (self.spec.schedule.is_download_only() && is_fetched)
    }

    /// Returns whether the current attempt is admitted or in progress.
    pub fn occupies_device(&self) -> bool {
        let is_admitted = self.current_attempt().is_some_and(|attempt| attempt.is_admitted);
        (is_admitted && !self.is_canceling())
            || (self.safety.has_begun && self.is_attempt_in_progress())
    }

    /// Returns whether the action is in the denominator of the ramp-up and the failure rate.
    pub fn counts_as_begun(&self) -> bool {
        (self.safety.has_begun || self.occupies_device())
            && !self.is_excluded()
            && self.state != ActionState::Ended(TerminalState::Canceled)
    }

    /// Returns whether the action has begun, and has neither a verdict nor a slot.
    pub fn has_released_ramp_up_slot(&self) -> bool {
        self.safety.is_slot_expired && self.counts_as_begun() && self.find_rate_failure().is_none()
    }

    /// Returns why and since when the action counts toward the failure rate. A failure that the
    /// infrastructure caused counts only if it is final.
    pub fn find_rate_failure(&self) -> Option<(FailureKind, Timestamp)> {
        if !self.counts_as_begun() {
            return None;
        }
        let is_error = matches!(self.state, ActionState::Ended(TerminalState::Error(_)));
        let failures = self.retries.history.iter().filter(|_| is_error || self.is_active());
        let mut counted_failures = failures.filter(|attempt| {
            !matches!(attempt.cause, None | Some(FailureCause::Network | FailureCause::Server))
        });
        let first_failure = counted_failures
            .clone()
            .next()
            .or(self.retries.find_last_failure().filter(|_| is_error));
        let Some(failure) = first_failure else {
            return self.safety.silent_since.map(|since| (FailureKind::Silence, since));
        };
        let is_timeout =
            failure.has_timed_out() && counted_failures.all(|attempt| attempt.has_timed_out());
        Some((
            if is_timeout { FailureKind::Timeout } else { FailureKind::Reported },
            failure.timestamp,
        ))
    }

    /// Derives the safety state after `event` had `effect`.
    pub(super) fn update_safety_state(
        &mut self,
        event: ActionEvent<'_>,
        effect: Option<ActionEffect>,
        now: Timestamp,
    ) {
        if self.origin.is_none() {
            return;
        }
        let success = match (effect, event) {
            (_, ActionEvent::AlreadyInstalled) => None,
            (Some(ActionEffect::Ended { terminal_state, .. }), _) => {
                matches!(terminal_state, TerminalState::Installed | TerminalState::Downloaded)
                    .then_some(terminal_state)
            }
            _ => None,
        };
        self.safety.has_begun |=
            success.is_some() || self.has_failed() || self.is_attempt_in_progress();
        self.update_verification(event, success == Some(TerminalState::Installed), now);
        if self.is_straggler() && (event.is_sign_of_life() || !self.is_active()) {
            self.safety.omission = None;
        }
        self.safety.is_slot_expired &= self.is_active();
        let holds_slot = self.is_active()
            && !self.safety.is_slot_expired
            && (self.safety.has_begun || self.occupies_device());
        self.safety.slot_timer = self.safety.limits.as_ref().filter(|_| holds_slot).map(|limits| {
            self.safety
                .slot_timer
                .unwrap_or(InactivityTimer { since: now, check_at: now + limits.slot_timeout })
        });
    }

    /// Releases the slots of an action that is undecided after the slot timeout. Time outside the
    /// maintenance window does not count, or the whole fleet would be admitted before it opens.
    pub(super) fn check_slot_timeout(&mut self, activity: &DeviceActivity<'_>, now: Timestamp) {
        let (Some(timer), Some(limits)) = (self.safety.slot_timer, &self.safety.limits) else {
            return;
        };
        if now < timer.check_at {
            return;
        }
        let timeout = activity.extend_by_outages(timer.since, limits.slot_timeout);
        match self.add_installable_time(timer.since, timeout).filter(|expires_at| now < *expires_at)
        {
            Some(check_at) => self.safety.slot_timer = Some(InactivityTimer { check_at, ..timer }),
            None => self.release_slots(),
        }
    }

    /// Handles a device that has not polled for `stragglerSeconds`.
    pub(super) fn handle_offline_device(&mut self) -> Option<ActionEffect> {
        if !(self.safety.has_begun || self.has_failed() || self.is_attempt_in_progress()) {
            self.safety.omission.get_or_insert(Omission::Straggler);
        } else if self.safety.limits.is_none() {
            // The attempt began before `safety` was enabled, so it has no slot timer.
            self.release_slots();
        }
        None
    }

    /// An attempt that is not in progress must then be admitted again.
    fn release_slots(&mut self) {
        self.safety.is_slot_expired = true;
        if let ActionState::Attempt(attempt) = &mut self.state {
            attempt.is_admitted = false;
        }
    }
}
