//! Rollout groups and their success and error thresholds.
//!
//! [`GroupDefinition`] and [`DynamicGroupTemplate`] are stored as JSON, so changing a serialized
//! field name requires a migration.

use super::SourceDelta;
use super::counts::ActionCounts;
use crate::domain::ids::{GroupId, SourceId};
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};

/// The approximate number of targets per chunk. A group's targets are stored and assigned in
/// chunks.
pub const CHUNK_SIZE: usize = 500;
pub const MAX_GROUPS: usize = 500;
/// Maximum group count including dynamic groups. A dynamic rollout finishes with its last group.
pub const MAX_TOTAL_GROUPS: usize = 10_000;

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum GroupStatus {
        Ready = "ready",
        Scheduled = "scheduled",
        Running = "running",
        Finished = "finished",
        Error = "error",
    }
}

string_enum! {
    pub enum SuccessAction {
        NextGroup = "NEXTGROUP",
        Pause = "PAUSE",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct GroupConditions {
    pub success_percent: i64,
    pub on_success: SuccessAction,
    /// The rollout pauses when the failure percentage exceeds this value.
    pub error_percent: i64,
}

impl Default for GroupConditions {
    fn default() -> Self {
        Self { success_percent: 50, on_success: SuccessAction::NextGroup, error_percent: 50 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupDefinition {
    pub name: String,
    pub description: Option<String>,
    /// A FIQL query that targets must match in addition to the rollout's query.
    pub query: Option<String>,
    pub size: GroupSize,
    #[serde(rename = "rules")]
    pub conditions: GroupConditions,
    pub confirmation_required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupSize {
    /// A percentage of all targets that match the same query.
    Percent(f64),
    /// The maximum target count of a dynamic group, which adds targets as they start to match.
    Capacity(i64),
}

/// The template from which a dynamic rollout creates additional groups.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DynamicGroupTemplate {
    pub name_suffix: String,
    pub capacity: i64,
    #[serde(rename = "rules")]
    pub conditions: GroupConditions,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RolloutGroup {
    pub id: GroupId,
    pub definition: GroupDefinition,
    pub status: GroupStatus,
    pub total_targets: i64,
    pub counts: ActionCounts,
    /// The number of failures that `resume` has acknowledged, which both thresholds exclude.
    pub acknowledged_failures: i64,
    pub acknowledged_at: Timestamp,
    pub chunk_count: i32,
    /// The number of chunks whose actions have been created.
    pub scheduled_chunk_count: i32,
    /// The number of chunks whose actions have been started.
    pub started_chunk_count: i32,
}

impl RolloutGroup {
    /// Creates an empty group. `group_number` is 1-based.
    pub fn new(rollout_id: SourceId, group_number: usize, definition: GroupDefinition) -> Self {
        Self {
            id: GroupId::new(rollout_id, group_number),
            definition,
            status: GroupStatus::Ready,
            total_targets: 0,
            counts: ActionCounts::default(),
            acknowledged_failures: 0,
            acknowledged_at: Timestamp::EPOCH,
            chunk_count: 0,
            scheduled_chunk_count: 0,
            started_chunk_count: 0,
        }
    }

    /// Adds a chunk of `target_count` targets and returns its 0-based index.
    pub fn add_chunk(&mut self, target_count: usize) -> i32 {
        self.total_targets += target_count as i64;
        self.chunk_count += 1;
        self.chunk_count - 1
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.status, GroupStatus::Ready | GroupStatus::Scheduled)
    }

    /// Returns the number of targets that can still be added to the group.
    pub fn remaining_capacity(&self) -> i64 {
        match (self.definition.size, self.status) {
            (_, GroupStatus::Finished | GroupStatus::Error) | (GroupSize::Percent(_), _) => 0,
            (GroupSize::Capacity(capacity), _) => capacity - self.total_targets,
        }
    }

    pub(super) fn apply_delta(&mut self, delta: &SourceDelta) {
        self.counts += delta.count_delta;
        // Retrying or deleting an acknowledged failure decrements `acknowledged_failures`.
        let was_acknowledged =
            delta.failed_at.is_some_and(|failed_at| failed_at <= self.acknowledged_at);
        let acknowledged_delta =
            if was_acknowledged { delta.count_delta.count_failures().min(0) } else { 0 };
        self.acknowledged_failures = (self.acknowledged_failures + acknowledged_delta)
            .min(self.counts.count_failures())
            .max(0);
    }

    pub(super) fn acknowledge_failures(&mut self, now: Timestamp) {
        if self.counts.count_failures() > 0 {
            (self.acknowledged_failures, self.acknowledged_at) =
                (self.counts.count_failures(), now);
        }
    }

    /// Returns the denominator of the error threshold: existing and future actions, minus
    /// `acknowledged_failures`, stragglers and excluded actions.
    fn count_expected_actions(&self) -> i64 {
        let is_scheduled = self.scheduled_chunk_count == self.chunk_count;
        let action_count =
            if is_scheduled { self.counts.count_all_actions() } else { self.total_targets };
        let omitted_count = self.counts.stragglers + self.counts.count_excluded_actions();
        action_count + self.remaining_capacity() - self.acknowledged_failures - omitted_count
    }

    fn exceeds_error_threshold(&self, failure_count: i64) -> bool {
        (failure_count - self.acknowledged_failures) * 100
            > self.definition.conditions.error_percent * self.count_expected_actions()
    }

    /// `restored_count` is the number of acknowledged failures to add back to the denominator.
    fn meets_success_threshold(&self, success_count: i64, restored_count: i64) -> bool {
        let canceled_count =
            self.counts.canceled - self.counts.excluded_canceled + self.counts.canceling_unfetched;
        let total = self.count_expected_actions() - canceled_count + restored_count;
        success_count * 100 >= self.definition.conditions.success_percent * total
    }

    pub(super) fn has_failed(&self) -> bool {
        self.exceeds_error_threshold(self.counts.count_failures())
    }

    /// Like [`Self::has_failed`], without the attempts that timed out.
    pub(super) fn has_failed_by_reports(&self) -> bool {
        self.exceeds_error_threshold(self.counts.count_failures() - self.counts.failing_timed_out)
    }

    /// Returns whether the running group would exceed its error threshold if all its retries
    /// failed.
    pub fn can_fail_after_retries(&self) -> bool {
        self.status == GroupStatus::Running
            && self.exceeds_error_threshold(
                self.counts.count_failures() - self.counts.overdue + self.counts.retrying,
            )
    }

    /// Returns whether the group has retrying actions other than those with an overdue result.
    pub(super) fn has_retries(&self) -> bool {
        self.counts.retrying > self.counts.overdue
    }

    pub(super) fn has_ended(&self) -> bool {
        self.counts.count_unresolved_actions() + self.counts.verifying + self.remaining_capacity()
            == 0
    }

    pub(super) fn has_reached_success_threshold(&self) -> bool {
        self.remaining_capacity() == 0
            && self.meets_success_threshold(self.counts.count_successes(), 0)
    }

    pub(super) fn meets_success_threshold_once_verified(&self) -> bool {
        self.meets_success_threshold(self.counts.count_successes() + self.counts.verifying, 0)
    }

    /// Returns whether reported failures alone put the success threshold out of reach.
    pub(super) fn misses_success_threshold_by_reports(&self) -> bool {
        self.counts.failing_reported > 0
            && !self.can_reach_success_threshold(self.counts.silent + self.counts.failing_timed_out)
    }

    /// `returning_count` is the number of unresponsive devices that are assumed to succeed.
    pub(super) fn can_reach_success_threshold(&self, returning_count: i64) -> bool {
        let possible_count = self.counts.count_successes()
            + self.counts.verifying
            + returning_count
            + self.counts.count_unresolved_actions()
            + self.remaining_capacity();
        let restored_count = self.counts.overdue.min(self.acknowledged_failures);
        self.meets_success_threshold(possible_count, restored_count)
    }
}
