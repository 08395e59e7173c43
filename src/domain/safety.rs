//! The `safety` settings of a rollout or auto-assignment, which contain a bad release.
//!
//! They are stored as JSON, so changing a serialized field name requires a migration.

use super::error::{DomainError, validate_range};
use super::retry::budget::BoolOr;
use super::string_enum::string_enum;
use super::time::{Duration, SECOND};
use super::validation;
use serde::{Deserialize, Serialize, Serializer};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

const MAX_SECONDS: i64 = 365 * 86_400;
const MAX_TARGET_COUNT: i64 = 10_000_000;
const MAX_ATTRIBUTE_KEY_LENGTH: usize = 128;
const MIN_DEFAULT_TIMEOUT_SECONDS: i64 = 900;
const MIN_DEFAULT_STRAGGLER_SECONDS: i64 = 3600;
/// The number of polls that a device can miss before it counts as silent or as a straggler.
pub const POLLS_PER_TIMEOUT: i64 = 3;
/// The 95th percentile of the standard normal distribution.
const Z_SCORE: f64 = 1.644_853_626_951_472_2;

string_enum! {
    #[derive(Default)]
    pub enum FailureResponse {
        #[default]
        Pause = "pause",
        /// Also rolls back, if reported failures or fallbacks caused the pause.
        Rollback = "rollback",
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Safety {
    pub ramp_up: BoolOr<RampUp>,
    pub failure_rate: BoolOr<FailureRate>,
    pub verification: BoolOr<VerificationSettings>,
    /// The minimum time between a group's success condition and the start of the next group.
    pub soak_seconds: Option<i64>,
    /// The maximum number of attempts in progress, including retries.
    pub max_concurrent: Option<i64>,
    /// The maximum number of attempts that are admitted in any 60 seconds.
    pub max_starts_per_minute: Option<i64>,
    /// The time after which the rollout stops waiting for an offline target or an undecided
    /// attempt. Defaults to 3600, or to three polling intervals if that is longer.
    pub straggler_seconds: Option<i64>,
    pub on_failure: FailureResponse,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RampUp {
    /// The number of targets that may begin before any result is known.
    pub initial: i64,
    /// The factor by which each step multiplies the limit.
    pub factor: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct FailureRate {
    #[serde(serialize_with = "serialize_percent")]
    pub percent: f64,
    pub min_failures: i64,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct VerificationSettings {
    /// The time after a success from which a poll verifies it.
    pub after_seconds: i64,
    /// The time without a sign of life after which a device is silent. Defaults to 900, or to three
    /// polling intervals if that is longer.
    pub timeout_seconds: Option<i64>,
    /// The target attribute in which the device must report the set's version.
    pub version_attribute: Option<String>,
}

impl Default for RampUp {
    fn default() -> Self {
        Self { initial: 20, factor: 5 }
    }
}

impl Default for FailureRate {
    fn default() -> Self {
        Self { percent: 10.0, min_failures: 10 }
    }
}

impl Default for VerificationSettings {
    fn default() -> Self {
        Self { after_seconds: 60, timeout_seconds: None, version_attribute: None }
    }
}

/// Writes a whole number without a fraction, so that a response equals the request.
fn serialize_percent<S: Serializer>(percent: &f64, output: S) -> Result<S::Ok, S::Error> {
    if percent.fract() == 0.0 {
        output.serialize_i64(*percent as i64)
    } else {
        output.serialize_f64(*percent)
    }
}

impl RampUp {
    /// Returns the successive limits, up to the first that admits all of `target_count` targets.
    pub fn list_limits(self, target_count: i64) -> Vec<i64> {
        let multiply = |limit: &i64| (*limit < target_count).then(|| limit * self.factor);
        std::iter::successors(Some(self.initial), multiply).collect()
    }
}

impl FailureRate {
    /// Returns whether `failure_count` reaches `min_failures`, and the one-sided 95% Wilson lower
    /// bound of its share of `begun_count` is over `percent`.
    pub fn is_exceeded(self, failure_count: i64, begun_count: i64) -> bool {
        if failure_count < self.min_failures {
            return false;
        }
        let (failures, total) = (failure_count as f64, begun_count.max(failure_count) as f64);
        let z_squared = Z_SCORE * Z_SCORE;
        let margin = Z_SCORE * (failures * (total - failures) / total + z_squared / 4.0).sqrt();
        100.0 * (failures + z_squared / 2.0 - margin) / (total + z_squared) > self.percent
    }
}

impl BoolOr<Safety> {
    /// Validates the settings, and replaces each `true` with the defaults that it stands for.
    pub fn normalize(self) -> Result<Self, DomainError> {
        let Self::Settings(safety) = self.expand_defaults() else {
            return Ok(Self::Enabled(false));
        };
        let safety = Safety {
            ramp_up: safety.ramp_up.expand_defaults(),
            failure_rate: safety.failure_rate.expand_defaults(),
            verification: safety.verification.expand_defaults(),
            ..safety
        };
        safety.validate().map_err(|error| error.with_parent_field("safety"))?;
        Ok(Self::Settings(safety))
    }
}

impl Safety {
    fn validate(&self) -> Result<(), DomainError> {
        let (ramp_up, failure_rate, verification) =
            (self.ramp_up.settings(), self.failure_rate.settings(), self.verification.settings());
        let integers = [
            ("rampUp.initial", ramp_up.map(|ramp_up| ramp_up.initial), 1..=MAX_TARGET_COUNT),
            ("rampUp.factor", ramp_up.map(|ramp_up| ramp_up.factor), 2..=1000),
            (
                "failureRate.minFailures",
                failure_rate.map(|rate| rate.min_failures),
                1..=MAX_TARGET_COUNT,
            ),
            (
                "verification.afterSeconds",
                verification.map(|settings| settings.after_seconds),
                0..=MAX_SECONDS,
            ),
            (
                "verification.timeoutSeconds",
                verification.and_then(|settings| settings.timeout_seconds),
                1..=MAX_SECONDS,
            ),
            ("soakSeconds", self.soak_seconds, 0..=MAX_SECONDS),
            ("maxConcurrent", self.max_concurrent, 1..=MAX_TARGET_COUNT),
            ("maxStartsPerMinute", self.max_starts_per_minute, 1..=MAX_TARGET_COUNT),
            ("stragglerSeconds", self.straggler_seconds, 1..=MAX_SECONDS),
        ];
        for (field, value, range) in integers {
            value.map(|value| validate_range(field, value, range)).transpose()?;
        }
        if let Some(rate) = failure_rate {
            validate_range("failureRate.percent", rate.percent, 0.0..=100.0)?;
        }
        let attribute = verification.and_then(|settings| settings.version_attribute.as_deref());
        attribute.map_or(Ok(()), |key| {
            validation::validate_required_text(
                "verification.versionAttribute",
                key,
                MAX_ATTRIBUTE_KEY_LENGTH,
            )
        })
    }

    pub fn compute_straggler_timeout(&self, polling_interval: Duration) -> Duration {
        let default = derive_seconds(MIN_DEFAULT_STRAGGLER_SECONDS, polling_interval);
        self.straggler_seconds.unwrap_or(default) * SECOND
    }

    /// Returns the settings with the values that are derived from `polling_interval` filled in.
    pub fn fill_derived_values(&self, polling_interval: Duration) -> Self {
        let mut safety = self.clone();
        for (value, minimum) in safety.iter_derivable_values() {
            value.get_or_insert(derive_seconds(minimum, polling_interval));
        }
        safety
    }

    /// Unsets each value that `previous` derived from `polling_interval` and that is unchanged, so
    /// that sending a response back does not make it explicit.
    pub fn retain_derived_values(&mut self, mut previous: Self, polling_interval: Duration) {
        for ((value, minimum), (previous_value, _)) in
            self.iter_derivable_values().zip(previous.iter_derivable_values())
        {
            let derived = derive_seconds(minimum, polling_interval);
            value.take_if(|seconds| previous_value.is_none() && *seconds == derived);
        }
    }

    /// Returns the values whose default depends on the polling interval, each with the minimum of
    /// that default.
    fn iter_derivable_values(&mut self) -> impl Iterator<Item = (&mut Option<i64>, i64)> {
        let timeout = match &mut self.verification {
            BoolOr::Settings(settings) => {
                Some((&mut settings.timeout_seconds, MIN_DEFAULT_TIMEOUT_SECONDS))
            }
            BoolOr::Enabled(_) => None,
        };
        std::iter::once((&mut self.straggler_seconds, MIN_DEFAULT_STRAGGLER_SECONDS)).chain(timeout)
    }

    /// Returns the settings that apply to a single action for the set with `set_version`.
    pub fn build_action_limits(
        &self,
        polling_interval: Duration,
        set_version: &str,
    ) -> ActionLimits {
        let default_timeout = derive_seconds(MIN_DEFAULT_TIMEOUT_SECONDS, polling_interval);
        let verification = self.verification.settings().map(|settings| VerificationRule {
            delay: settings.after_seconds * SECOND,
            timeout: settings.timeout_seconds.unwrap_or(default_timeout) * SECOND,
            version: settings
                .version_attribute
                .clone()
                .map(|attribute| ExpectedVersion { attribute, value: set_version.to_owned() }),
        });
        ActionLimits {
            slot_timeout: self.compute_straggler_timeout(polling_interval),
            verification,
        }
    }
}

fn derive_seconds(minimum: i64, polling_interval: Duration) -> i64 {
    minimum.max((POLLS_PER_TIMEOUT * polling_interval).as_secs_ceil())
}

/// The part of [`Safety`] that is stored with an action, so that its timers need no action source.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActionLimits {
    /// The time after which an undecided attempt releases its ramp-up and concurrency slots.
    pub slot_timeout: Duration,
    pub verification: Option<VerificationRule>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VerificationRule {
    pub delay: Duration,
    pub timeout: Duration,
    pub version: Option<ExpectedVersion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedVersion {
    pub attribute: String,
    pub value: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::{HOUR, MINUTE};

    #[test]
    fn failure_rate_requires_min_failures_and_wilson_lower_bound_over_percent() {
        let rate = FailureRate::default();

        // Each pair is the smallest failure count that exceeds the default rate.
        for (failure_count, begun_count) in [(10, 20), (15, 100), (62, 500), (10_157, 100_000)] {
            assert!(rate.is_exceeded(failure_count, begun_count), "{failure_count}/{begun_count}");
            assert!(!rate.is_exceeded(failure_count - 1, begun_count), "{begun_count}");
        }
    }

    #[test]
    fn unchanged_derived_value_follows_polling_interval_after_round_trip() {
        let stored =
            Safety { verification: BoolOr::Settings(Default::default()), ..Safety::default() };
        let mut edited =
            Safety { straggler_seconds: Some(7200), ..stored.fill_derived_values(5 * MINUTE) };

        edited.retain_derived_values(stored, 5 * MINUTE);

        let limits = edited.build_action_limits(HOUR, "1");
        assert_eq!(limits.slot_timeout, 2 * HOUR);
        assert_eq!(limits.verification.unwrap().timeout, 3 * HOUR);
    }

    #[test]
    fn ramp_up_limits_end_with_first_limit_that_covers_the_fleet() {
        assert_eq!(RampUp::default().list_limits(500), [20, 100, 500]);
        assert_eq!(RampUp::default().list_limits(3), [20]);
    }
}
