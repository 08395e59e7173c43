//! Retry decisions: whether a failed attempt is retried, and after which delay.

pub mod backoff;
pub mod budget;
pub mod circuit_breaker;
pub mod derived_values;
pub mod failure_cause;
pub mod history;
pub mod matcher;
mod outage_detector;
pub mod policy;

use super::ids::{ActionId, PolicyId};
use super::string_enum::string_enum;
use super::time::{Duration, SECOND, Timestamp};
use failure_cause::Failure;
use history::{EndedAttempt, Outcome};
use policy::RetryPolicy;
use std::sync::Arc;

/// Maximum number of attempts per action, including automatic and manual retries.
pub const MAX_ATTEMPTS: usize = 250;

string_enum! {
    /// The level at which an action's retry policy was configured.
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum PolicySource {
        Action = "action",
        Rollout = "rollout",
        AutoAssignment = "autoAssignment",
        Tenant = "tenant",
    }
}

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum RetryState {
        Running = "running",
        Waiting = "waiting",
        Held = "held",
        Succeeded = "succeeded",
        Canceled = "canceled",
        Failed = "failed",
        Ineligible = "ineligible",
        Exhausted = "exhausted",
        Expired = "expired",
    }
}

string_enum! {
    pub enum Trigger {
        Automatic = "automatic",
        Manual = "manual",
    }
}

/// An immutable retry policy that multiple actions can reference.
#[derive(Debug, PartialEq)]
pub struct SharedPolicy {
    pub id: PolicyId,
    pub source: PolicySource,
    pub rules: RetryPolicy,
}

/// An action's retry policy, retry counters and attempt history.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Retries {
    pub policy: Option<Arc<SharedPolicy>>,
    /// The total number of automatic and manual retries.
    pub count: i32,
    /// The number of automatic retries under the current `policy`.
    pub automatic_count: i32,
    /// The start of the deadline period, if it differs from the action's creation time.
    pub deadline_start: Option<Timestamp>,
    /// The status code of the last failure that was retried.
    pub last_code: Option<i32>,
    /// The ended attempts. Empty until the first failure.
    pub history: Vec<EndedAttempt>,
}

impl Retries {
    pub fn rules(&self) -> Option<&RetryPolicy> {
        self.policy.as_ref().map(|policy| &policy.rules)
    }

    pub fn find_last_failure(&self) -> Option<&EndedAttempt> {
        self.history.iter().rfind(|attempt| attempt.cause.is_some())
    }

    /// Returns whether the policy's matcher allows a retry of `failure`, or true without a matcher.
    pub fn is_eligible(&self, failure: &Failure<'_>) -> bool {
        let matcher = self.rules().and_then(|rules| rules.status_code_matcher.as_ref());
        matcher.is_none_or(|matcher| matcher.allows_retry(failure))
    }

    /// Returns whether the policy and [`MAX_ATTEMPTS`] allow an automatic retry of the current
    /// attempt.
    pub fn has_remaining_automatic_retries(&self) -> bool {
        self.rules().is_some_and(|rules| self.automatic_count < rules.max_retries)
            && self.history.len() + 1 < MAX_ATTEMPTS
    }

    /// Returns the number of automatic retries that are left after the current or pending attempt.
    pub fn count_remaining_retries(&self) -> i32 {
        self.rules().map_or(0, |rules| rules.max_retries - self.automatic_count)
    }

    /// Returns the latest time at which an automatic retry may begin.
    pub fn compute_deadline(&self, created_at: Timestamp) -> Option<Timestamp> {
        let seconds = self.rules()?.deadline_seconds?;
        Some(self.deadline_start.unwrap_or(created_at) + seconds * SECOND)
    }

    /// Returns the delay before the next attempt, or the final [`Outcome`] if `failure` is not
    /// retried.
    pub fn decide_retry(
        &self,
        action_id: ActionId,
        created_at: Timestamp,
        failure: &Failure<'_>,
        now: Timestamp,
    ) -> Result<Duration, Outcome> {
        let rules = self.rules().ok_or(Outcome::Failed)?;
        if !self.is_eligible(failure) {
            return Err(Outcome::Ineligible);
        }
        if !self.has_remaining_automatic_retries() {
            return Err(Outcome::Exhausted);
        }
        let delay =
            rules.delay_policy.compute_delay(action_id, self.automatic_count.unsigned_abs() + 1);
        if self.compute_deadline(created_at).is_some_and(|deadline| now + delay > deadline) {
            return Err(Outcome::Expired);
        }
        Ok(delay)
    }
}
