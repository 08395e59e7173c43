//! The counts that a tenant's overview displays.

use super::retry::failure_cause::FailureCause;
use super::retry::history::Outcome;
use diesel::Queryable;

#[derive(Debug, Clone, Queryable)]
pub struct EndedAttemptCount {
    /// The zero-based index of the time period, counted from `start`, in which the attempts ended.
    pub period_index: i64,
    pub outcome: Outcome,
    pub cause: Option<FailureCause>,
    pub code: Option<i32>,
    pub attempt_count: i64,
}
