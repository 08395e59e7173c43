//! Feedback for attempts that have ended: late successes, duplicates and fallbacks.

use super::state::{ActionState, Attempt, PendingRetry, TerminalState};
use super::status_history::StatusEntryType;
use super::{Action, ActionEffect};
use crate::domain::feedback::{ActionFeedback, FeedbackDetails};
use crate::domain::ids::AttemptId;
use crate::domain::retry::Trigger;
use crate::domain::retry::failure_cause::{Failure, FailureCause};
use crate::domain::retry::history::{EndedAttempt, Outcome};
use crate::domain::time::Timestamp;

impl Action {
    pub(super) fn handle_late_feedback(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        is_newest_action: bool,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        let history = self.list_ended_attempts();
        if let Some(index) =
            history.iter().position(|ended_attempt| ended_attempt.device_action_id == id)
        {
            let ended_attempt = &history[index];
            let is_duplicate = match (ended_attempt.outcome, ended_attempt.cause) {
                (Outcome::Succeeded, _) => feedback.is_success(),
                (_, Some(FailureCause::Fallback)) => feedback.is_final(),
                (_, cause) => {
                    feedback.is_failure() && cause.is_some() && !ended_attempt.has_timed_out()
                }
            };
            if is_duplicate {
                return None;
            }
            let is_later_attempt_known = index + 1 < history.len()
                || self.current_attempt().is_some_and(Attempt::is_known_to_device);
            let has_final_result = history.iter().any(|ended_attempt| {
                ended_attempt.outcome == Outcome::Succeeded
                    || ended_attempt.cause == Some(FailureCause::Fallback)
            });
            let can_accept_success = (self.is_active() && !is_later_attempt_known)
                || (ended_attempt.has_timed_out() && is_newest_action && !has_final_result);
            if can_accept_success
                && let Some(effect) = self.accept_late_success(index, feedback, now)
            {
                return Some(effect);
            }
        }
        self.status_history.append_device_feedback(
            StatusEntryType::Warning,
            Some(id),
            &feedback.details,
            now,
        );
        None
    }

    /// Replaces the failure that the server assumed for attempt `id` with the result in `feedback`.
    pub(super) fn handle_late_result(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        is_fallback: bool,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        if let ActionState::Waiting(pending_retry) = &mut self.state {
            pending_retry.is_result_overdue &= !feedback.is_final();
        }
        let is_failed = |ended_attempt: &EndedAttempt| {
            ended_attempt.device_action_id == id && ended_attempt.cause.is_some()
        };
        let index = self.retries.history.iter().position(is_failed);
        if let Some(effect) = index.and_then(|index| self.accept_late_success(index, feedback, now))
        {
            return Some(effect);
        }
        let entry_type =
            if is_fallback { StatusEntryType::Error } else { StatusEntryType::Warning };
        self.status_history.append_device_feedback(entry_type, Some(id), &feedback.details, now);

        let failure = Failure::from_fallback(&feedback.details);
        let is_ineligible = !self.retries.is_eligible(&failure)
            && matches!(
                self.state,
                ActionState::Waiting(PendingRetry { trigger: Trigger::Automatic, .. })
            );
        let ended_attempt = &mut self.retries.history[index.filter(|_| is_fallback)?];
        *ended_attempt = ended_attempt.clone().with_failure(&failure);
        if !is_ineligible {
            return None;
        }
        (ended_attempt.outcome, ended_attempt.delay_millis) = (Outcome::Ineligible, None);
        Some(self.end_action(TerminalState::Error(Outcome::Ineligible), now))
    }

    /// Changes the outcome of the succeeded attempt to a failure with the cause `Fallback`.
    pub(super) fn handle_fallback(
        &mut self,
        details: &FeedbackDetails,
        may_retry: bool,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        let mut history = self.list_ended_attempts();
        let index =
            history.iter().position(|ended_attempt| ended_attempt.outcome == Outcome::Succeeded)?;
        let succeeded_attempt = history.remove(index);
        self.retries.history = history;
        self.status_history.append_device_feedback(
            StatusEntryType::Error,
            Some(succeeded_attempt.device_action_id),
            details,
            now,
        );
        self.last_status_code = details.code;
        let ended_attempt = EndedAttempt { timestamp: now, ..succeeded_attempt };
        Some(self.record_failure(ended_attempt, &Failure::from_fallback(details), may_retry))
    }

    /// Returns the id of the attempt that installed the set, if the action's status is `finished`.
    pub fn find_installing_attempt(&self) -> Option<AttemptId> {
        let mut attempts = self.list_ended_attempts().into_iter();
        let succeeded_attempt =
            attempts.find(|ended_attempt| ended_attempt.outcome == Outcome::Succeeded)?;
        (self.state == ActionState::Ended(TerminalState::Installed))
            .then_some(succeeded_attempt.device_action_id)
    }

    /// Ends the action with the attempt at `index` as succeeded. Returns `None` if `feedback` does
    /// not report a success for this action type.
    fn accept_late_success(
        &mut self,
        index: usize,
        feedback: &ActionFeedback,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        let (entry_type, terminal_state) = if self.spec.schedule.is_download_only() {
            feedback
                .is_success()
                .then_some((StatusEntryType::Downloaded, TerminalState::Downloaded))?
        } else {
            feedback
                .is_installation()
                .then_some((StatusEntryType::Finished, TerminalState::Installed))?
        };
        let id = self.retries.history[index].device_action_id;
        self.status_history.append_device_feedback(entry_type, Some(id), &feedback.details, now);
        self.last_status_code = feedback.details.code;
        Some(self.end_action_with_late_success(index, terminal_state, now))
    }
}
