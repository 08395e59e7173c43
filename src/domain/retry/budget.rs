//! Configuration of the retry budget and circuit breaker, which limit an action source's retries.

use super::derived_values::{DerivedValues, resolve_value};
use crate::domain::error::{DomainError, validate_range};
use crate::domain::string_enum::string_enum;
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

const MAX_OPEN_SECONDS: i64 = 86_400;

string_enum! {
    pub enum HoldReason {
        Budget = "budget",
        Breaker = "breaker",
        Pause = "pause",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RetryBudget {
    pub percent: i64,
    pub min_concurrent: i64,
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self { percent: 10, min_concurrent: 100 }
    }
}

impl RetryBudget {
    pub fn compute_slot_limit(&self, started_action_count: i64) -> i64 {
        self.min_concurrent.max(started_action_count * self.percent / 100)
    }

    pub fn validate_ranges(self) -> Result<Self, DomainError> {
        validate_range("retry.budget.percent", self.percent, 0..=100)?;
        validate_range("retry.budget.minConcurrent", self.min_concurrent, 1..=10_000_000)?;
        Ok(self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CircuitBreakerConfig {
    pub failure_percent: i64,
    pub window: i64,
    pub open_seconds: i64,
    pub probes: i64,
    pub max_hold_seconds: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CircuitBreakerInput {
    failure_percent: Option<i64>,
    window: Option<i64>,
    open_seconds: Option<i64>,
    probes: Option<i64>,
    max_hold_seconds: Option<i64>,
}

/// A circuit breaker's configuration, and which of its values are defaults. A default value adapts
/// to an outage, whereas an explicit value applies as written.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BreakerSettings {
    pub config: CircuitBreakerConfig,
    pub derived: DerivedValues,
}

impl CircuitBreakerInput {
    /// Applies the defaults. `previous` are the derived values that the request repeats, and
    /// `derived` receives those of the result.
    pub fn resolve_config(
        self,
        initial_delay_seconds: i64,
        previous: &DerivedValues,
        derived: &mut DerivedValues,
    ) -> Result<CircuitBreakerConfig, DomainError> {
        let validate = |name: &str, value: i64, max: i64| {
            validate_range(&format!("retry.circuitBreaker.{name}"), value, 1..=max)
        };
        let default_open_seconds = (10 * initial_delay_seconds).min(300);
        let open_seconds = resolve_value(
            self.open_seconds,
            previous.open_seconds,
            default_open_seconds,
            &mut derived.open_seconds,
        );
        let open_seconds = validate("openSeconds", open_seconds, MAX_OPEN_SECONDS)?;
        let window = resolve_value(self.window, previous.window, 50, &mut derived.window);
        let probes = resolve_value(self.probes, previous.probes, 3, &mut derived.probes);
        let max_hold_seconds = resolve_value(
            self.max_hold_seconds,
            previous.max_hold_seconds,
            12 * open_seconds,
            &mut derived.max_hold_seconds,
        );
        Ok(CircuitBreakerConfig {
            failure_percent: validate("failurePercent", self.failure_percent.unwrap_or(80), 100)?,
            window: validate("window", window, 1000)?,
            open_seconds,
            probes: validate("probes", probes, 1000)?,
            max_hold_seconds: validate("maxHoldSeconds", max_hold_seconds, 12 * MAX_OPEN_SECONDS)?,
        })
    }
}

/// A configuration object, `false` to disable the feature, or `true` for its default configuration.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum BoolOr<T> {
    Enabled(bool),
    Settings(T),
}

impl<T> Default for BoolOr<T> {
    fn default() -> Self {
        Self::Enabled(true)
    }
}

impl<T> BoolOr<T> {
    pub fn settings(&self) -> Option<&T> {
        match self {
            Self::Settings(settings) => Some(settings),
            Self::Enabled(_) => None,
        }
    }
}

impl<T: Default> BoolOr<T> {
    /// Replaces `true` with the default configuration.
    pub fn expand_defaults(self) -> Self {
        match self {
            Self::Enabled(true) => Self::Settings(T::default()),
            other => other,
        }
    }
}

// The derived implementation for an untagged enum would not report which field is invalid.
impl<'de, T: de::DeserializeOwned> Deserialize<'de> for BoolOr<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(input)? {
            serde_json::Value::Bool(enabled) => Ok(Self::Enabled(enabled)),
            settings => serde_path_to_error::deserialize(settings)
                .map(Self::Settings)
                .map_err(de::Error::custom),
        }
    }
}
