//! Derives a [`BreakerEvent`] from the attempt before an action event and the action after it.

use crate::domain::action::state::{ActionState, TerminalState};
use crate::domain::action::{Action, ActionEvent};
use crate::domain::retry::circuit_breaker::{
    AttemptResult, BreakerEvent, ProbeRound, SequenceNumber,
};
use crate::domain::time::Timestamp;

pub struct AttemptSnapshot {
    begun_at: Option<Timestamp>,
    probe: Option<ProbeRound>,
    sequence: Option<SequenceNumber>,
    is_first_attempt: bool,
    is_feedback: bool,
}

impl AttemptSnapshot {
    /// Returns `None` unless `event` is a `Tick` or `Feedback` for the current attempt of `action`.
    pub fn from_action(action: &Action, event: ActionEvent<'_>) -> Option<Self> {
        let ActionState::Attempt(attempt) = &action.state else { return None };
        let is_feedback =
            matches!(event, ActionEvent::Feedback { id, .. } if id == action.attempt_id);
        let snapshot = Self {
            begun_at: attempt.begun_at,
            probe: attempt.probe,
            sequence: attempt.sequence,
            is_first_attempt: !action.has_failed(),
            is_feedback,
        };
        (is_feedback || matches!(event, ActionEvent::Tick(_))).then_some(snapshot)
    }

    pub fn derive_breaker_event(
        self,
        updated_action: &Action,
        now: Timestamp,
    ) -> Option<BreakerEvent> {
        let cause = match updated_action.state {
            ActionState::Attempt(_) => {
                return self.probe.filter(|_| self.is_feedback).map(BreakerEvent::ProbeActivity);
            }
            ActionState::Ended(TerminalState::Installed | TerminalState::Downloaded) => None,
            ActionState::Waiting(_) | ActionState::Ended(TerminalState::Error(_)) => {
                Some(updated_action.retries.find_last_failure()?.cause?)
            }
            _ => return None,
        };
        Some(BreakerEvent::Ended(AttemptResult {
            cause,
            begun_at: self.begun_at.unwrap_or(now),
            sequence: self.sequence,
            probe: self.probe,
            is_first_attempt: self.is_first_attempt,
            max_retries: updated_action.retries.rules().map_or(0, |rules| rules.max_retries),
        }))
    }
}
