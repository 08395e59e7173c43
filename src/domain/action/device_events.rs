//! Handlers for device events: fetch, download, feedback and confirmation.

use super::spec::HandlingType;
use super::state::{ActionState, CancellationState, FetchState, Status, TerminalState};
use super::status_history::StatusEntryType;
use super::{Action, ActionEffect, ApplyResult};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::feedback::{ActionFeedback, Execution, FeedbackDetails};
use crate::domain::ids::AttemptId;
use crate::domain::retry::failure_cause::{AttemptMessages, FailureCause};
use crate::domain::time::Timestamp;

pub fn build_not_offered_error(id: AttemptId, resource_name: &str) -> DomainError {
    DomainError::new(
        ErrorKind::NotFound,
        format!("Action {id} has no {resource_name} available; poll for the current action."),
    )
}

impl Action {
    pub(super) fn handle_fetch(&mut self, id: AttemptId, now: Timestamp) -> ApplyResult {
        let is_skip = self.compute_instructions(now).update == HandlingType::Skip;
        let attempt = self
            .find_current_attempt_mut(id)
            .filter(|attempt| {
                attempt.cancellation != CancellationState::Requested || attempt.awaiting_reboot
            })
            .ok_or_else(|| build_not_offered_error(id, "deployment"))?;
        let is_first_fetch = attempt.fetch_state == FetchState::Never;
        attempt.begun_at.get_or_insert(now);
        attempt.fetch_state =
            attempt.fetch_state.max(if is_skip { FetchState::Skip } else { FetchState::Install });
        if attempt.cancellation == CancellationState::Rejected {
            attempt.cancellation = CancellationState::None;
        }
        attempt.fetches_since_feedback = attempt.fetches_since_feedback.saturating_add(1);
        let message = match attempt.fetches_since_feedback {
            1 => "The device fetched the update.".to_owned(),
            fetch_count => {
                format!("The device fetched the update {fetch_count} times since its last report.")
            }
        };
        self.status_history.upsert_server_message(StatusEntryType::Retrieved, &message, now);
        if is_first_fetch {
            self.restart_inactivity_timer(now);
        }
        Ok(None)
    }

    pub(super) fn handle_download(
        &mut self,
        file_name: &str,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        if self.is_active() {
            self.status_history.append_server_message(
                StatusEntryType::Download,
                &format!("The device downloads {file_name}."),
                now,
            );
        }
        None
    }

    pub(super) fn handle_feedback(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        is_newest_action: bool,
        now: Timestamp,
    ) -> ApplyResult {
        if self.state == ActionState::Unconfirmed {
            return Err(build_not_offered_error(id, "deployment"));
        }
        let download_only = self.spec.schedule.is_download_only();
        let Some(attempt) = self.find_current_attempt_mut(id) else {
            return Ok(self.handle_late_feedback(id, feedback, is_newest_action, now));
        };
        let was_awaiting_reboot = attempt.awaiting_reboot;
        let concerns_earlier_attempt = feedback.is_start_up_failure() && !attempt.has_feedback;
        let is_canceling = attempt.cancellation == CancellationState::Requested;
        if !attempt.has_feedback {
            attempt.messages.get_or_insert_default();
        }
        attempt.has_feedback |= !feedback.is_skipped_update();
        attempt.has_progress |= feedback.indicates_progress();
        attempt.begun_at.get_or_insert(now);
        attempt.fetches_since_feedback = 0;
        attempt.awaiting_reboot |= feedback.is_awaiting_reboot();
        if let Some(messages) = &mut attempt.messages {
            messages.append_feedback(&feedback.details.messages, feedback.details.code);
        }
        self.last_status_code = feedback.details.code;
        self.restart_inactivity_timer(now);

        let (entry_type, terminal_state) = match feedback.execution {
            Execution::Closed if concerns_earlier_attempt => (StatusEntryType::Warning, None),
            Execution::Closed if feedback.is_failure() => {
                self.status_history.append_device_feedback(
                    StatusEntryType::Error,
                    Some(id),
                    &feedback.details,
                    now,
                );
                let is_fallback = was_awaiting_reboot && feedback.is_start_up_failure();
                let message = feedback.details.messages.last().filter(|_| is_fallback);
                return Ok(self.fail_attempt(
                    message.map(|line| (FailureCause::Fallback, line.as_str())),
                    now,
                ));
            }
            Execution::Closed | Execution::Downloaded if download_only => {
                (StatusEntryType::Downloaded, Some(TerminalState::Downloaded))
            }
            Execution::Closed if feedback.is_installation() => {
                (StatusEntryType::Finished, Some(TerminalState::Installed))
            }
            Execution::Closed | Execution::Downloaded if was_awaiting_reboot => {
                self.status_history.append_device_feedback(
                    StatusEntryType::Warning,
                    Some(id),
                    &feedback.details,
                    now,
                );
                return Ok(self.end_attempt_with_lost_result(&feedback.details, now));
            }
            Execution::Closed | Execution::Rejected => (StatusEntryType::Warning, None),
            Execution::Canceled => {
                (StatusEntryType::Canceled, is_canceling.then_some(TerminalState::Canceled))
            }
            Execution::Download => (StatusEntryType::Download, None),
            Execution::Downloaded => (StatusEntryType::Downloaded, None),
            Execution::Proceeding | Execution::Scheduled | Execution::Resumed => {
                (StatusEntryType::Running, None)
            }
        };
        self.status_history.append_device_feedback(entry_type, Some(id), &feedback.details, now);
        Ok(terminal_state.map(|terminal_state| self.end_action(terminal_state, now)))
    }

    /// Ends an attempt whose result is lost: after the reboot the device handled `update: skip` as
    /// a new deployment, so it has no record of the installation.
    fn end_attempt_with_lost_result(
        &mut self,
        details: &FeedbackDetails,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        const MESSAGE: &str = "The device installed the update, but its result is lost.";
        if self.is_canceling() {
            self.status_history.append_server_message(StatusEntryType::Canceled, MESSAGE, now);
            return Some(self.end_action(TerminalState::Canceled, now));
        }
        self.status_history.append_server_message(StatusEntryType::Error, MESSAGE, now);
        // The earlier messages describe a successful installation, so only `details` are matched.
        if let ActionState::Attempt(attempt) = &mut self.state {
            let messages =
                AttemptMessages { details: details.messages.clone(), last_code: details.code };
            attempt.messages = Some(messages);
        }
        self.fail_attempt(Some((FailureCause::Unknown, MESSAGE)), now)
    }

    pub(super) fn handle_earlier_result(
        &mut self,
        details: &FeedbackDetails,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        self.status_history.append_device_feedback(StatusEntryType::Warning, None, details, now);
        self.status_history.append_server_message(
            StatusEntryType::Warning,
            "That report belongs to an earlier attempt.",
            now,
        );
        None
    }

    pub(super) fn handle_cancel_fetch(&mut self, id: AttemptId, now: Timestamp) -> ApplyResult {
        if id != self.attempt_id || !matches!(self.status(), Status::Canceling | Status::Canceled) {
            return Err(build_not_offered_error(id, "cancellation"));
        }
        if self.is_active() {
            self.status_history.upsert_server_message(
                StatusEntryType::Retrieved,
                "The device fetched the cancellation.",
                now,
            );
        }
        Ok(None)
    }

    pub(super) fn handle_cancel_feedback(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        now: Timestamp,
    ) -> ApplyResult {
        let reject_not_canceling = || {
            Err(DomainError::new(
                ErrorKind::NotCancelable,
                format!("Action {id} is not being canceled."),
            ))
        };
        if self.state == ActionState::Unconfirmed {
            return reject_not_canceling();
        }
        // Late or duplicate feedback also gets HTTP 200, or the client would resend it
        // indefinitely.
        let Some(attempt) = self.find_current_attempt_mut(id) else { return Ok(None) };
        match attempt.cancellation {
            CancellationState::None => return reject_not_canceling(),
            CancellationState::Rejected => return Ok(None),
            CancellationState::Requested => {}
        }
        let entry_type = match feedback.execution {
            Execution::Closed if feedback.is_failure() => StatusEntryType::Error,
            Execution::Rejected => StatusEntryType::CancelRejected,
            Execution::Closed | Execution::Canceled => StatusEntryType::Canceled,
            _ => StatusEntryType::Running,
        };
        let is_rejected =
            matches!(entry_type, StatusEntryType::Error | StatusEntryType::CancelRejected);
        let is_canceled = entry_type == StatusEntryType::Canceled
            || (is_rejected && attempt.is_revoked && !attempt.has_begun());
        if is_rejected {
            attempt.cancellation = CancellationState::Rejected;
        }
        self.restart_inactivity_timer(now);
        self.status_history.append_device_feedback(entry_type, None, &feedback.details, now);
        Ok(is_canceled.then(|| self.end_action(TerminalState::Canceled, now)))
    }

    pub(super) fn handle_confirmation(
        &mut self,
        confirmed: bool,
        details: &FeedbackDetails,
        now: Timestamp,
    ) -> ApplyResult {
        match self.state {
            ActionState::Unconfirmed => {}
            ActionState::Ended(_) => {
                return Err(DomainError::new(
                    ErrorKind::ActionEnded,
                    format!("Action {} has ended.", self.id),
                ));
            }
            _ => return Err(build_not_offered_error(self.attempt_id, "confirmation")),
        }
        let entry_type =
            if confirmed { StatusEntryType::Running } else { StatusEntryType::WaitForConfirmation };
        self.status_history.append_device_feedback(entry_type, None, details, now);
        self.last_status_code = details.code;
        if confirmed {
            self.state = ActionState::new_attempt();
        }
        Ok(None)
    }

    pub(super) fn handle_auto_confirmation(&mut self, now: Timestamp) -> Option<ActionEffect> {
        if self.state == ActionState::Unconfirmed {
            self.status_history.append_server_message(
                StatusEntryType::Running,
                "Confirmed, because auto-confirmation is on.",
                now,
            );
            self.state = ActionState::new_attempt();
        }
        None
    }
}
