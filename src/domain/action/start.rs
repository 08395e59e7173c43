//! Event handlers that start an action or a retry attempt.

use super::state::{ActionState, Attempt, TerminalState};
use super::status_history::StatusEntryType;
use super::{Action, ActionEffect};
use crate::domain::ids::AttemptId;
use crate::domain::retry::SharedPolicy;
use crate::domain::retry::budget::HoldReason;
use crate::domain::retry::circuit_breaker::{ProbeRound, SequenceNumber};
use crate::domain::safety::ActionLimits;
use crate::domain::time::Timestamp;
use std::sync::Arc;

/// The permission to start an attempt.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Permit {
    /// Whether the guards have reserved slots for the attempt, so that they do not check it again.
    pub reserves_slots: bool,
    pub holds_budget_slot: bool,
    pub probe: Option<ProbeRound>,
    pub sequence: Option<SequenceNumber>,
    pub limits: Option<Arc<ActionLimits>>,
}

impl Action {
    pub(super) fn handle_start(
        &mut self,
        policy: Option<&Arc<SharedPolicy>>,
        confirmed: bool,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        if self.state == ActionState::Scheduled {
            self.state =
                if confirmed { ActionState::new_attempt() } else { ActionState::Unconfirmed };
            self.retries.policy = policy.cloned();
            self.retries.deadline_start = (now != self.audit.created_at).then_some(now);
            self.log_assignment(
                if confirmed {
                    StatusEntryType::Running
                } else {
                    StatusEntryType::WaitForConfirmation
                },
                now,
            );
        }
        None
    }

    pub(super) fn handle_offline_installation(&mut self, now: Timestamp) -> Option<ActionEffect> {
        self.log_assignment(StatusEntryType::Finished, now);
        Some(self.end_action(TerminalState::Installed, now))
    }

    pub(super) fn handle_already_installed(&mut self, now: Timestamp) -> Option<ActionEffect> {
        self.status_history.append_server_message(
            StatusEntryType::Finished,
            "The target already has this set.",
            now,
        );
        let download_only = self.spec.schedule.is_download_only();
        Some(self.end_action(
            if download_only { TerminalState::Downloaded } else { TerminalState::Installed },
            now,
        ))
    }

    pub(super) fn handle_skip(&mut self, reason: &str, now: Timestamp) -> Option<ActionEffect> {
        self.status_history.append_server_message(StatusEntryType::Canceled, reason, now);
        Some(self.end_action(TerminalState::Canceled, now))
    }

    pub(super) fn handle_retry_offer(&mut self, id: AttemptId) -> Option<ActionEffect> {
        if let ActionState::Waiting(pending_retry) = self.state {
            self.attempt_id = id;
            self.state = ActionState::Attempt(Attempt {
                overridden_pause: pending_retry.overridden_pause,
                ..Attempt::default()
            });
        }
        None
    }

    pub(super) fn handle_admission(
        &mut self,
        permit: &Permit,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        let ActionState::Attempt(attempt) = &mut self.state else { return None };
        attempt.sequence = attempt.sequence.or(permit.sequence);
        self.safety.limits.clone_from(&permit.limits);
        if permit.reserves_slots {
            attempt.is_admitted = true;
            attempt.probe = permit.probe;
            attempt.budget_slot_renewed_at =
                permit.holds_budget_slot.then_some(now).or(attempt.budget_slot_renewed_at);
            (self.safety.slot_timer, self.safety.is_slot_expired) = (None, false);
        }
        None
    }

    pub(super) fn handle_retry_hold(
        &mut self,
        hold_reason: Option<HoldReason>,
    ) -> Option<ActionEffect> {
        if let ActionState::Waiting(pending_retry) = &mut self.state {
            pending_retry.hold_reason = hold_reason;
        }
        None
    }

    fn log_assignment(&mut self, entry_type: StatusEntryType, now: Timestamp) {
        self.status_history.append_message(
            entry_type,
            format!("Assignment initiated by user '{}'", self.audit.created_by),
            now,
        );
    }
}
