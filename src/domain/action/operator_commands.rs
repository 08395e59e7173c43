//! Handlers for operator commands: cancel, force and retry.

use super::spec::ActionType;
use super::state::{ActionState, Attempt, CancellationState, PendingRetry, TerminalState};
use super::status_history::StatusEntryType;
use super::{Action, ActionEffect, ApplyResult};
use crate::domain::audit::AuditStamp;
use crate::domain::error::{DomainError, ErrorKind, NotRetryable};
use crate::domain::retry::{MAX_ATTEMPTS, SharedPolicy, Trigger};
use crate::domain::string_enum::StringEnum;
use crate::domain::time::{Duration, Timestamp, format_hms_duration};
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct ManualRetry {
    pub delay: Duration,
    /// Whether the retry budget, circuit breaker and pause of the action source apply to the retry.
    pub guarded: bool,
    /// The start time of the action source's current pause, if this retry overrides that pause.
    pub overridden_pause: Option<Timestamp>,
    pub reason: Option<String>,
    /// Replaces the action's retry policy, and resets its automatic retry count and deadline.
    pub policy: Option<Arc<SharedPolicy>>,
}

impl NotRetryable {
    pub fn into_error(self) -> DomainError {
        DomainError::new(
            ErrorKind::NotRetryable(self),
            match self {
                Self::NotStarted => {
                    "The action has not started, so there is nothing to retry.".into()
                }
                Self::Succeeded => "The action succeeded, so there is nothing to retry.".into(),
                Self::Canceled => "The action was canceled. Assign the set again instead.".into(),
                Self::AttemptInProgress => "An attempt is in progress. Wait for its result.".into(),
                Self::OtherActionActive => {
                    "The target has another active action. Wait for it, or cancel it.".into()
                }
                Self::Superseded => {
                    "The target has a later installation. Assign the set again instead.".into()
                }
                Self::SetUnusable => {
                    "The action's set is deleted or invalid. Assign another.".into()
                }
                Self::RolloutStopped => {
                    "The action's rollout is stopped or deleted. Assign the set again instead."
                        .into()
                }
                Self::TooManyAttempts => {
                    format!(
                        "The action has reached the limit of {MAX_ATTEMPTS} attempts. Assign the set again instead."
                    )
                }
                Self::NotNewest => "The target has a newer action.".into(),
                Self::Excluded => "The target is excluded from the action's rollout. Assign the set directly instead.".into(),
            },
        )
    }
}

impl Action {
    pub(super) fn handle_cancel(&mut self, reason: &str, now: Timestamp) -> ApplyResult {
        if !self.is_active() || self.is_canceling() {
            let status = self.status().as_str();
            let hint = if self.is_active() {
                " Add force=true to cancel it without confirmation from the device."
            } else {
                ""
            };
            let message =
                format!("Action {} cannot be canceled: its status is {status}.{hint}", self.id);
            return Err(DomainError::new(ErrorKind::NotCancelable, message));
        }
        let cancellation = CancellationState::Requested;
        match &mut self.state {
            ActionState::Attempt(attempt) => attempt.cancellation = cancellation,
            ActionState::Unconfirmed => {
                self.state = ActionState::Attempt(Attempt { cancellation, ..Attempt::default() })
            }
            // No cancellation is sent: RAUC would not respond for an attempt id that has just
            // failed.
            _ => {
                self.status_history.append_server_message(StatusEntryType::Canceled, reason, now);
                return Ok(Some(self.end_action(TerminalState::Canceled, now)));
            }
        }
        self.status_history.append_server_message(StatusEntryType::Canceling, reason, now);
        Ok(None)
    }

    pub(super) fn handle_force_quit(&mut self, now: Timestamp) -> ApplyResult {
        if !self.is_canceling() {
            return Err(DomainError::new(
                ErrorKind::NotForceQuitable,
                format!(
                    "Action {} is not being canceled. Cancel it without force=true first.",
                    self.id
                ),
            ));
        }
        self.status_history.append_server_message(
            StatusEntryType::Canceled,
            "Canceled without confirmation from the device.",
            now,
        );
        Ok(Some(self.end_action(TerminalState::Canceled, now)))
    }

    pub(super) fn handle_withdraw(&mut self, reason: &str, now: Timestamp) -> ApplyResult {
        if self.state == ActionState::Scheduled {
            return Ok(Some(self.end_action(TerminalState::Canceled, now)));
        }
        let effect = if self.is_canceling() { None } else { self.handle_cancel(reason, now)? };
        Ok(effect.or(self.disable_retry()))
    }

    pub(super) fn handle_revoke(&mut self, reason: &str, now: Timestamp) -> ApplyResult {
        let effect = self.handle_withdraw(reason, now)?;
        if let ActionState::Attempt(attempt) = &mut self.state {
            attempt.is_revoked = true;
        }
        Ok(effect)
    }

    pub(super) fn disable_retry(&mut self) -> Option<ActionEffect> {
        if let ActionState::Attempt(attempt) = &mut self.state {
            attempt.is_last = true;
        }
        None
    }

    pub(super) fn handle_force(&mut self, now: Timestamp) -> ApplyResult {
        if self.has_ended() {
            return Ok(None);
        }
        let schedule = &self.spec.schedule;
        let was_optional = schedule.is_download_only()
            || schedule.deferral_deadline().is_some_and(|until| now < until);
        self.spec.schedule.action_type = ActionType::Forced;
        self.spec.schedule.force_time = None;
        if was_optional && self.current_attempt().is_some_and(Attempt::is_known_to_device) {
            self.restart_inactivity_timer(now);
        }
        Ok(None)
    }

    /// Returns an error if the action's state does not permit a manual retry.
    pub fn validate_retry(&self) -> Result<(), NotRetryable> {
        match self.state {
            _ if self.is_excluded() => Err(NotRetryable::Excluded),
            ActionState::Waiting(_) | ActionState::Ended(TerminalState::Error(_)) => Ok(()),
            ActionState::Scheduled | ActionState::Unconfirmed => Err(NotRetryable::NotStarted),
            ActionState::Ended(TerminalState::Installed | TerminalState::Downloaded) => {
                Err(NotRetryable::Succeeded)
            }
            ActionState::Ended(TerminalState::Canceled) => Err(NotRetryable::Canceled),
            ActionState::Attempt(_) if self.is_canceling() => Err(NotRetryable::Canceled),
            ActionState::Attempt(_) => Err(NotRetryable::AttemptInProgress),
        }
    }

    pub(super) fn handle_manual_retry(
        &mut self,
        request: &ManualRetry,
        stamp: AuditStamp<'_>,
    ) -> ApplyResult {
        self.validate_retry().map_err(NotRetryable::into_error)?;
        let effect = (!self.is_active()).then(|| self.record_retry(Trigger::Manual, request.delay));
        if let Some(policy) = &request.policy {
            self.retries.policy = Some(Arc::clone(policy));
            self.retries.automatic_count = 0;
            self.retries.deadline_start = Some(stamp.timestamp);
        }
        if let Some(ended_attempt) = self.retries.history.last_mut() {
            ended_attempt.retried_by = Some(stamp.username.to_owned());
            ended_attempt.retried_at = Some(stamp.timestamp);
            ended_attempt.reason.clone_from(&request.reason);
        }
        self.state = ActionState::Waiting(PendingRetry {
            until: stamp.timestamp + request.delay,
            trigger: Trigger::Manual,
            guarded: request.guarded,
            hold_reason: None,
            is_result_overdue: false,
            overridden_pause: request.overridden_pause,
        });
        let mut message = format!("Retry requested by user '{}'", stamp.username);
        if request.delay > Duration::ZERO {
            message += &format!(", to begin in {}", format_hms_duration(request.delay));
        }
        message += &request.reason.as_ref().map_or(".".to_owned(), |reason| format!(": {reason}"));
        self.status_history.append_server_message(
            StatusEntryType::Running,
            &message,
            stamp.timestamp,
        );
        Ok(effect)
    }
}
