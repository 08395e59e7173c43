//! The history of an action's ended attempts.

use super::failure_cause::{Failure, FailureCause};
use crate::domain::ids::AttemptId;
use crate::domain::string_enum::string_enum;
use crate::domain::time::{Duration, Timestamp};
use crate::domain::validation::{MAX_DETAIL_LENGTH, truncate_text};
use serde::Serialize;
use utoipa::ToSchema;

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum Outcome {
        Retried = "retried",
        Succeeded = "succeeded",
        Canceled = "canceled",
        Failed = "failed",
        Ineligible = "ineligible",
        Exhausted = "exhausted",
        Expired = "expired",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndedAttempt {
    /// The 1-based attempt number.
    pub attempt: i32,
    pub device_action_id: AttemptId,
    pub timestamp: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code: Option<i32>,
    /// The failure cause. Present if the attempt failed, even if a late success then changed
    /// `outcome`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<FailureCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_millis: Option<Duration>,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl EndedAttempt {
    pub fn with_failure(self, failure: &Failure<'_>) -> Self {
        let message = failure.message.map(|line| truncate_text(line, MAX_DETAIL_LENGTH));
        Self { status_code: failure.code, cause: Some(failure.cause), message, ..self }
    }

    pub fn new(attempt: i32, id: AttemptId, outcome: Outcome, timestamp: Timestamp) -> Self {
        Self {
            attempt,
            device_action_id: id,
            timestamp,
            status_code: None,
            cause: None,
            message: None,
            delay_millis: None,
            outcome,
            retried_by: None,
            retried_at: None,
            reason: None,
        }
    }

    pub fn has_timed_out(&self) -> bool {
        self.cause == Some(FailureCause::Timeout)
    }
}
