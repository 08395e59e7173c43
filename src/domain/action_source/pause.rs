//! Pauses of action sources.
//!
//! [`Pause`] is stored as JSON, so changing a serialized field name requires a migration.

use super::{ActionSource, SourceStatus};
use crate::domain::safety::FailureResponse;
use crate::domain::serialization::is_default;
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};

string_enum! {
    pub enum PauseReason {
        Operator = "operator",
        /// A group's failures exceeded its `errorCondition`.
        ErrorThreshold = "errorThreshold",
        /// A group can no longer meet its `successCondition`.
        SuccessThreshold = "successThreshold",
        /// A group met its `successCondition`, and its `successAction` is `PAUSE`.
        SuccessAction = "successAction",
        /// The failures exceeded `safety.failureRate`.
        FailureRate = "failureRate",
        /// Devices that have stopped polling exceed the failure rate, or keep a group from its
        /// success condition. The pause ends when they return.
        Silence = "silence",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub reason: PauseReason,
    /// The start time, which also identifies the pause.
    #[serde(rename = "at")]
    pub started_at: Timestamp,
    /// Whether the scheduler must roll the action source back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_rollback_due: bool,
    /// Whether a rollback was tried during this pause, so that later failures do not repeat it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_rollback_done: bool,
}

impl ActionSource {
    pub fn current_pause(&self) -> Option<Pause> {
        self.pause.filter(|_| self.status == SourceStatus::Paused)
    }

    pub fn pause_reason(&self) -> Option<PauseReason> {
        self.current_pause().map(|pause| pause.reason)
    }

    /// Pauses the action source for `reason`. If it is already paused, the original reason is
    /// retained, unless that pause would end by itself.
    pub fn pause_with_reason(&mut self, reason: PauseReason, now: Timestamp) {
        let pause = match self.current_pause() {
            None => {
                Pause { reason, started_at: now, is_rollback_due: false, is_rollback_done: false }
            }
            Some(pause) if pause.reason == PauseReason::Silence => Pause { reason, ..pause },
            Some(pause) => pause,
        };
        (self.status, self.pause) = (SourceStatus::Paused, Some(pause));
    }

    /// Pauses the action source because of failures. `is_reported` tells whether the failures that
    /// devices reported are sufficient, in which case `onFailure` applies.
    pub(super) fn pause_for_failures(
        &mut self,
        reason: PauseReason,
        is_reported: bool,
        now: Timestamp,
    ) {
        self.pause_with_reason(reason, now);
        let rolls_back = is_reported
            && self
                .safety
                .settings()
                .is_some_and(|safety| safety.on_failure == FailureResponse::Rollback);
        if let Some(pause) =
            self.pause.as_mut().filter(|pause| rolls_back && !pause.is_rollback_done)
            && !matches!(pause.reason, PauseReason::Operator | PauseReason::SuccessAction)
        {
            pause.is_rollback_due = true;
            self.schedule_evaluation(now);
        }
    }

    /// Ends the pause without acknowledging failures, and returns its reason.
    pub(super) fn end_pause(&mut self, now: Timestamp) -> Option<PauseReason> {
        self.status = SourceStatus::Running;
        self.schedule_evaluation(now);
        // Targets that changed during the pause were skipped, so a full scan is required.
        self.schedule_full_scan(now);
        self.pause.take().map(|pause| pause.reason)
    }
}
