//! Completion of attempts and actions, and scheduling of retries after a failure.

use super::state::{ActionState, CancellationState, PendingRetry, TerminalState};
use super::status_history::StatusEntryType;
use super::{Action, ActionEffect};
use crate::domain::retry::Trigger;
use crate::domain::retry::failure_cause::{AttemptMessages, Failure, FailureCause};
use crate::domain::retry::history::{EndedAttempt, Outcome};
use crate::domain::string_enum::StringEnum;
use crate::domain::time::{Duration, Timestamp, format_hms_duration};

impl Action {
    /// Fails the current attempt. `known_cause` overrides the cause and message that are derived
    /// from the device's feedback.
    pub(super) fn fail_attempt(
        &mut self,
        known_cause: Option<(FailureCause, &str)>,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        let ActionState::Attempt(attempt) = &mut self.state else { return None };
        let attempt = std::mem::take(attempt);
        let messages = attempt.messages.unwrap_or_else(|| {
            assert!(!attempt.has_feedback, "the messages of action {} are not loaded", self.id);
            AttemptMessages::default()
        });
        let mut failure = messages.classify_failure();
        if let Some((cause, message)) = known_cause {
            (failure.cause, failure.message) = (cause, Some(message));
        }
        let may_retry = !attempt.is_last && attempt.cancellation != CancellationState::Requested;
        let effect = self.record_failure(
            self.build_ended_attempt(Outcome::Failed, now),
            &failure,
            may_retry,
        );
        if let ActionState::Waiting(pending_retry) = &mut self.state {
            pending_retry.is_result_overdue =
                attempt.awaiting_reboot && failure.cause == FailureCause::Timeout;
        }
        Some(effect)
    }

    /// Adds `ended_attempt` to the history as a failure, and schedules a retry or ends the action.
    pub(super) fn record_failure(
        &mut self,
        ended_attempt: EndedAttempt,
        failure: &Failure<'_>,
        may_retry: bool,
    ) -> ActionEffect {
        let (attempt_number, now, cause) =
            (ended_attempt.attempt, ended_attempt.timestamp, failure.cause);
        let decision = if may_retry && !self.is_excluded() {
            self.retries.decide_retry(self.id, self.audit.created_at, failure, now)
        } else {
            Err(Outcome::Failed)
        };
        let ended_attempt = EndedAttempt {
            delay_millis: decision.ok(),
            outcome: decision.err().unwrap_or(Outcome::Retried),
            ..ended_attempt.with_failure(failure)
        };
        let index =
            self.retries.history.partition_point(|earlier| earlier.attempt < attempt_number);
        self.retries.history.insert(index, ended_attempt);
        let delay = match decision {
            Ok(delay) => delay,
            Err(outcome) => return self.set_terminal_state(TerminalState::Error(outcome)),
        };
        self.retries.automatic_count += 1;
        self.state = ActionState::Waiting(PendingRetry {
            until: now + delay,
            trigger: Trigger::Automatic,
            guarded: true,
            hold_reason: None,
            is_result_overdue: false,
            overridden_pause: None,
        });
        let message = format!(
            "Attempt {attempt_number} failed ({}). Automatic retry {} of {} follows in {}.",
            cause.as_str(),
            self.retries.automatic_count,
            self.retries.rules().map_or(0, |rules| rules.max_retries),
            format_hms_duration(delay),
        );
        self.status_history.append_server_message(StatusEntryType::Running, &message, now);
        self.record_retry(Trigger::Automatic, delay)
    }

    pub(super) fn record_retry(&mut self, trigger: Trigger, delay: Duration) -> ActionEffect {
        let failure = self.retries.find_last_failure();
        let cause =
            failure.and_then(|ended_attempt| ended_attempt.cause).unwrap_or(FailureCause::Unknown);
        let code = failure.and_then(|ended_attempt| ended_attempt.status_code);
        self.retries.count += 1;
        self.retries.last_code = code;
        ActionEffect::Retried { trigger, cause, code, delay }
    }

    /// Ends the action in `terminal_state`, for a reason other than a failed attempt.
    pub(super) fn end_action(
        &mut self,
        terminal_state: TerminalState,
        now: Timestamp,
    ) -> ActionEffect {
        if self.has_failed() && matches!(self.state, ActionState::Attempt(_)) {
            let status_code =
                self.last_status_code.filter(|_| terminal_state != TerminalState::Canceled);
            let ended_attempt = EndedAttempt {
                status_code,
                ..self.build_ended_attempt(terminal_state.outcome(), now)
            };
            self.retries.history.push(ended_attempt);
        }
        self.set_terminal_state(terminal_state)
    }

    /// Marks the attempt at `index` as succeeded and ends the action. The current attempt is
    /// recorded as canceled if the device has fetched it or sent feedback for it.
    pub(super) fn end_action_with_late_success(
        &mut self,
        index: usize,
        terminal_state: TerminalState,
        now: Timestamp,
    ) -> ActionEffect {
        if matches!(&self.state, ActionState::Attempt(attempt) if attempt.is_known_to_device()) {
            self.retries.history.push(self.build_ended_attempt(Outcome::Canceled, now));
        }
        self.retries.history[index].outcome = Outcome::Succeeded;
        self.set_terminal_state(terminal_state)
    }

    fn set_terminal_state(&mut self, terminal_state: TerminalState) -> ActionEffect {
        self.state = ActionState::Ended(terminal_state);
        ActionEffect::Ended { terminal_state, after_retry: self.retries.count > 0 }
    }

    fn build_ended_attempt(&self, outcome: Outcome, now: Timestamp) -> EndedAttempt {
        let attempt_number =
            self.retries.history.last().map_or(1, |ended_attempt| ended_attempt.attempt + 1);
        EndedAttempt::new(attempt_number, self.attempt_id, outcome, now)
    }
}
