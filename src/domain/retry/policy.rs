//! Retry policies: the request format, and the validated stored format with all defaults applied.

use super::PolicySource;
use super::backoff::{BackoffType, DelayPolicy, Jitter};
use super::budget::{
    BoolOr, BreakerSettings, CircuitBreakerConfig, CircuitBreakerInput, RetryBudget,
};
use super::derived_values::{DerivedValues, resolve_value};
use super::matcher::FailureMatcher;
use crate::domain::error::{DomainError, validate_range};
use crate::domain::serialization::is_default;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAX_DELAY_SECONDS: i64 = 7 * 86_400;
const MAX_LIMIT_SECONDS: i64 = 365 * 86_400;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryPolicy {
    /// Maximum number of automatic retries after the first attempt.
    pub max_retries: i32,
    pub delay_policy: DelayPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code_matcher: Option<FailureMatcher>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt_timeout_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<RetryBudget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub circuit_breaker: Option<BoolOr<CircuitBreakerConfig>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub derived: DerivedValues,
}

impl RetryPolicy {
    /// Returns the circuit breaker's settings, or `None` if it is disabled. The policy of a single
    /// action has no `circuit_breaker`, and gets the defaults.
    pub fn resolve_breaker_settings(&self) -> Option<BreakerSettings> {
        let mut derived = self.derived;
        let config = match self.circuit_breaker {
            Some(breaker) => *breaker.settings()?,
            None => CircuitBreakerInput::default()
                .resolve_config(
                    self.delay_policy.initial_delay_seconds,
                    &self.derived,
                    &mut derived,
                )
                .ok()?,
        };
        Some(BreakerSettings { config, derived })
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyInput {
    #[schema(minimum = 0, maximum = 100)]
    max_retries: i32,
    delay_policy: Option<DelayInput>,
    status_code_matcher: Option<FailureMatcher>,
    attempt_timeout_seconds: Option<i64>,
    deadline_seconds: Option<i64>,
    /// The retry budget. Rejected in a direct assignment or a manual retry.
    budget: Option<RetryBudget>,
    /// The circuit breaker. Rejected in a direct assignment or a manual retry.
    circuit_breaker: Option<BoolOr<CircuitBreakerInput>>,
    /// As in a response. A value that still equals its entry here is derived again.
    derived: Option<DerivedValues>,
    /// Ignored, so that the policy from a rollout response is accepted in a request.
    #[serde(rename = "source")]
    _source: Option<PolicySource>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct DelayInput {
    #[serde(rename = "type")]
    backoff_type: Option<BackoffType>,
    initial_delay_seconds: Option<i64>,
    max_delay_seconds: Option<i64>,
    multiplier: Option<f64>,
    jitter: Option<Jitter>,
}

impl PolicyInput {
    pub fn into_action_policy(self) -> Result<RetryPolicy, DomainError> {
        let rejected_field = match (&self.budget, &self.circuit_breaker) {
            (None, None) => {
                let (policy, derived) = (self.into_source_policy()?, DerivedValues::default());
                return Ok(RetryPolicy { budget: None, circuit_breaker: None, derived, ..policy });
            }
            (Some(_), _) => "budget",
            (None, Some(_)) => "circuitBreaker",
        };
        let predicate =
            "applies only to rollouts and auto-assignments, not to a single action; remove it";
        Err(DomainError::invalid_field(rejected_field, predicate).with_parent_field("retry"))
    }

    pub fn into_source_policy(self) -> Result<RetryPolicy, DomainError> {
        let validate_limit = |field: &str, seconds: Option<i64>| {
            seconds.map(|seconds| validate_range(field, seconds, 1..=MAX_LIMIT_SECONDS)).transpose()
        };
        let (previous, mut derived) = (self.derived.unwrap_or_default(), DerivedValues::default());
        let delay_policy =
            self.delay_policy.unwrap_or_default().resolve_policy(&previous, &mut derived)?;
        let mut resolve_breaker = |input: CircuitBreakerInput| {
            input
                .resolve_config(delay_policy.initial_delay_seconds, &previous, &mut derived)
                .map(BoolOr::Settings)
        };
        let circuit_breaker = match self.circuit_breaker {
            Some(BoolOr::Enabled(false)) => BoolOr::Enabled(false),
            Some(BoolOr::Settings(input)) => resolve_breaker(input)?,
            Some(BoolOr::Enabled(true)) | None => resolve_breaker(CircuitBreakerInput::default())?,
        };
        self.status_code_matcher.as_ref().map_or(Ok(()), FailureMatcher::validate)?;
        Ok(RetryPolicy {
            max_retries: validate_range("retry.maxRetries", self.max_retries, 0..=100)?,
            delay_policy,
            status_code_matcher: self.status_code_matcher,
            attempt_timeout_seconds: validate_limit(
                "retry.attemptTimeoutSeconds",
                self.attempt_timeout_seconds,
            )?,
            deadline_seconds: validate_limit("retry.deadlineSeconds", self.deadline_seconds)?,
            budget: Some(self.budget.unwrap_or_default().validate_ranges()?),
            circuit_breaker: Some(circuit_breaker),
            derived,
        })
    }
}

impl DelayInput {
    fn resolve_policy(
        self,
        previous: &DerivedValues,
        derived: &mut DerivedValues,
    ) -> Result<DelayPolicy, DomainError> {
        let initial_seconds = validate_range(
            "retry.delayPolicy.initialDelaySeconds",
            self.initial_delay_seconds.unwrap_or(30),
            1..=MAX_DELAY_SECONDS,
        )?;
        Ok(DelayPolicy {
            backoff_type: self.backoff_type.unwrap_or(BackoffType::Exponential),
            initial_delay_seconds: initial_seconds,
            max_delay_seconds: validate_range(
                "retry.delayPolicy.maxDelaySeconds",
                resolve_value(
                    self.max_delay_seconds,
                    previous.max_delay_seconds,
                    initial_seconds.max(900),
                    &mut derived.max_delay_seconds,
                ),
                initial_seconds..=MAX_DELAY_SECONDS,
            )?,
            multiplier: validate_range(
                "retry.delayPolicy.multiplier",
                self.multiplier.unwrap_or(2.0),
                1.0..=100.0,
            )?,
            jitter: self.jitter.unwrap_or(Jitter::Full),
        })
    }
}
