//! The aggregate of a target and its actions, with the rules that span multiple actions.

mod action_sources;
mod assignment;
mod breaker_signal;
mod cancellation;
mod deletion;
mod events;
mod feedback;
mod import;
mod installation;
mod loaded_actions;
mod manual_retry;
mod polls;
mod verification;

use super::action::state::{ActionState, TerminalState};
use super::action::{Action, ActionEffect, ActionEvent};
use super::audit::AuditStamp;
use super::error::{DomainError, ErrorKind};
use super::ids::{ActionId, DistributionSetId};
use super::retry::history::Outcome;
use super::time::Timestamp;
use super::update_status::UpdateStatus;
use breaker_signal::AttemptSnapshot;
use events::ActionSnapshot;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

pub use assignment::MAX_ACTIONS_PER_TARGET;
pub use events::{GuardEvent, TargetEvent};
pub use import::ImportedTargetState;
pub use installation::{InstallRecord, Installation, UnreportedAttempt};
pub use loaded_actions::EndedActions;

/// The sequence that generates both action ids and attempt ids.
pub trait IdGenerator {
    type Error: From<DomainError>;

    fn generate_id(&mut self) -> Result<i64, Self::Error>;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AutoConfirm {
    pub initiator: Option<String>,
    pub remark: Option<String>,
    pub activated_at: Timestamp,
}

/// The target fields that actions modify.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TargetState {
    pub status: UpdateStatus,
    pub assigned_set: Option<DistributionSetId>,
    pub installed: Option<Installation>,
    /// Whether an attempt ended without a result from the device, so `installed` may be incorrect.
    pub installed_uncertain: bool,
    pub install_record: InstallRecord,
    pub request_attributes: bool,
    pub auto_confirm: Option<AutoConfirm>,
    pub newest_action: Option<ActionId>,
    pub action_count: i32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TargetAggregate {
    pub state: TargetState,
    /// All actions that have not ended, and at least the `ended_actions`, oldest first.
    pub actions: Vec<Action>,
    /// The ended actions that `actions` is known to contain.
    pub ended_actions: EndedActions,
    /// The events that were emitted and have not been consumed.
    pub events: Vec<TargetEvent>,
}

impl TargetAggregate {
    /// Returns the action to offer: an action that awaits a reboot, else the highest weight, then
    /// the lowest id. An action is blocked by an older migration step that is being retried, and by
    /// an older action that is already installing the same set.
    fn find_current_action(&self) -> Option<&Action> {
        let is_blocked = |action: &Action| {
            self.iter_active_actions().filter(|older| older.id < action.id).any(|older| {
                (older.spec.migration_step && older.has_failed() && !older.is_canceling())
                    || older.is_executing_spec(&action.spec)
            })
        };
        let ready_actions = self.iter_active_actions().filter(|action| !is_blocked(action));
        ready_actions.max_by_key(|action| {
            (action.is_awaiting_reboot(), action.spec.weight, Reverse(action.id))
        })
    }

    /// Applies `event` to action `id`, and propagates the effect to the target and its other
    /// actions.
    pub fn apply_event(
        &mut self,
        id: ActionId,
        event: ActionEvent<'_>,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let matching_action = self.actions.iter_mut().find(|action| action.id == id);
        let action = matching_action.ok_or_else(|| DomainError::not_found("Action", id))?;
        let blocks_newer_actions = action.spec.migration_step && !action.is_canceling();
        let (before, attempt) =
            (ActionSnapshot::from_action(action), AttemptSnapshot::from_action(action, event));
        let (had_started, was_withdrawn) =
            (action.state != ActionState::Scheduled, action.is_withdrawn());
        let begun_attempt = UnreportedAttempt::from_begun_action(action, event);
        let effect = action.apply_event(event, stamp)?;
        let breaker_event =
            attempt.and_then(|attempt| attempt.derive_breaker_event(action, stamp.timestamp));
        let unreported = begun_attempt.filter(|_| action.current_attempt().is_none());
        before.emit_events(action, breaker_event, &mut self.events);
        if let Some(attempt) = unreported {
            self.state.record_unreported_attempt(attempt);
        }

        if matches!(event, ActionEvent::Download(_)) {
            self.state.install_record.start_up_success_up_to = None;
        }

        let Some(effect) = effect else {
            self.update_verification_flag();
            return Ok(());
        };
        self.events.push(TargetEvent::Effect(effect));
        if let ActionEffect::Ended { terminal_state, .. } = effect {
            if matches!(event, ActionEvent::AlreadyInstalled) {
                self.state.status = UpdateStatus::InSync;
                self.state.assigned_set = Some(self.get_action(id)?.spec.set);
            // An action that never started does not change the target state.
            } else if had_started || terminal_state.outcome() == Outcome::Succeeded {
                match terminal_state {
                    TerminalState::Error(_) if blocks_newer_actions => {
                        self.cancel_subsequent_actions(id, stamp)?
                    }
                    TerminalState::Installed | TerminalState::Downloaded => {
                        self.finish_satisfied_actions(id, stamp)?
                    }
                    _ => {}
                }
                if terminal_state == TerminalState::Installed {
                    self.verify_replaced_installation(id, stamp)?;
                }
                self.update_target_status(id, terminal_state, stamp.timestamp)?;
                if terminal_state == TerminalState::Installed {
                    self.state.install_record.is_installed_action_withdrawn = was_withdrawn;
                }
                self.finish_redundant_action(stamp)?;
            }
        }
        self.update_pending_status();
        self.update_verification_flag();
        Ok(())
    }

    /// Sets `auto_confirm`. Enabling it confirms every action that is waiting for confirmation.
    pub fn set_auto_confirm(
        &mut self,
        auto_confirm: Option<AutoConfirm>,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        if auto_confirm.is_some() {
            if self.state.auto_confirm.is_some() {
                return Err(DomainError::new(
                    ErrorKind::AutoConfirmActive,
                    "Auto-confirmation is already enabled.",
                ));
            }
            for id in self.list_open_action_ids(|action| action.state == ActionState::Unconfirmed) {
                self.apply_event(id, ActionEvent::AutoConfirm, stamp)?;
            }
        }
        self.state.auto_confirm = auto_confirm;
        Ok(())
    }

    /// Finishes the unstarted actions that are satisfied by the successful action `succeeded_id`.
    fn finish_satisfied_actions(
        &mut self,
        succeeded_id: ActionId,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let succeeded_spec = self.get_action(succeeded_id)?.spec.clone();
        for id in self.list_open_action_ids(|action| {
            succeeded_spec.satisfies_spec(&action.spec) && is_first_attempt_pending(action)
        }) {
            self.apply_event(id, ActionEvent::AlreadyInstalled, stamp)?;
        }
        Ok(())
    }

    /// Cancels the actions that are newer than the permanently failed migration step `step_id`.
    fn cancel_subsequent_actions(
        &mut self,
        step_id: ActionId,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let reason = format!("The required migration step, action {step_id}, failed.");
        for id in self.list_open_action_ids(|action| action.id > step_id) {
            self.apply_event(id, ActionEvent::Withdraw(&reason), stamp)?;
            if matches!(&self.get_action(id)?.state, ActionState::Attempt(attempt) if !attempt.is_known_to_device())
            {
                self.apply_event(id, ActionEvent::ForceQuit, stamp)?;
            }
        }
        Ok(())
    }

    /// Updates the target for the `terminal_state` of action `id`, ignoring other active actions.
    fn update_target_status(
        &mut self,
        id: ActionId,
        terminal_state: TerminalState,
        now: Timestamp,
    ) -> Result<(), DomainError> {
        let action = self.get_action(id)?;
        let (set, attempt_id) = (action.spec.set, Some(action.attempt_id));
        let state = &mut self.state;
        if terminal_state == TerminalState::Installed {
            state.record_installation(Installation {
                set,
                action: id,
                attempt_id,
                installed_at: now,
            });
        }
        state.request_attributes |=
            matches!(terminal_state, TerminalState::Installed | TerminalState::Downloaded);
        (state.status, state.assigned_set) = match terminal_state {
            TerminalState::Installed | TerminalState::Downloaded => {
                (UpdateStatus::InSync, Some(set))
            }
            TerminalState::Canceled => {
                (UpdateStatus::InSync, state.installed.map(|installed| installed.set))
            }
            TerminalState::Error(_) => (UpdateStatus::Error, None),
        };
        Ok(())
    }

    /// While any action is active, sets the status to `Pending` and `assigned_set` to the set that
    /// will be installed last.
    fn update_pending_status(&mut self) {
        let last_action =
            self.iter_active_actions().max_by_key(|action| (!action.is_canceling(), action.id));
        let Some(last_action) = last_action else { return };
        let is_superseded = last_action.is_canceling()
            && self.state.newest_action > Some(last_action.id)
            && self.state.assigned_set.is_some_and(|set| self.has_installed(set));
        if !is_superseded {
            self.state.assigned_set = Some(last_action.spec.set);
        }
        self.state.status = UpdateStatus::Pending;
    }
}

/// Returns whether `action` is active and its first attempt has neither begun nor been canceled.
fn is_first_attempt_pending(action: &Action) -> bool {
    action.is_active() && !action.has_begun() && !action.is_canceling() && !action.has_failed()
}

#[cfg(test)]
mod tests;
