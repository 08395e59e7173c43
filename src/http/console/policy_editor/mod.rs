//! The retry policy editor, shared by assignments, rollouts, auto-assignments and the settings.

mod inputs;
mod preview;

use super::form::Form;
use super::status_badges::get_cause_label;
use super::widgets::{Cell, DetailRows, format_duration};
use crate::domain::retry::backoff::BackoffType;
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::matcher::{FailureMatcher, MatchMode};
use crate::domain::retry::policy::RetryPolicy;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::SECOND;
use askama::Template;
use askama::filters::HtmlSafe;

pub use inputs::{parse_policy, parse_policy_json, populate_form};
pub use preview::register_routes;

/// Omits the causes with which a retry of the same release would fail again.
const DEFAULT_PRESET: &str = "retry.maxRetries=3&retry.statusCodeMatcher.mode=denylist\
    &retry.statusCodeMatcher.causes=signature&retry.statusCodeMatcher.causes=incompatible\
    &retry.statusCodeMatcher.causes=fallback";

/// The name, description and URL-encoded input values of each preset. Applying a preset clears
/// all other policy inputs.
const PRESETS: [(&str, &str, &str); 4] = [
    (
        "Standard",
        "3 retries within a few minutes, unless the device rejects the release or falls back",
        DEFAULT_PRESET,
    ),
    (
        "Unreliable networks",
        "10 retries over hours, only for transient failures",
        "retry.maxRetries=10&retry.delayPolicy.initialDelaySeconds=60&retry.delayPolicy.maxDelaySeconds=3600\
         &retry.statusCodeMatcher.mode=allowlist&retry.statusCodeMatcher.causes=network&retry.statusCodeMatcher.causes=server\
         &retry.statusCodeMatcher.causes=corrupt&retry.statusCodeMatcher.causes=timeout&retry.attemptTimeoutSeconds=7200",
    ),
    (
        "Minimize flash wear",
        "2 retries with long delays, never for a bundle that the device rejects",
        "retry.maxRetries=2&retry.delayPolicy.initialDelaySeconds=600&retry.delayPolicy.maxDelaySeconds=3600\
         &retry.delayPolicy.jitter=equal&retry.statusCodeMatcher.mode=denylist&retry.statusCodeMatcher.causes=signature\
         &retry.statusCodeMatcher.causes=incompatible&retry.statusCodeMatcher.causes=no_space&retry.statusCodeMatcher.causes=install\
         &retry.statusCodeMatcher.causes=fallback",
    ),
    ("No retries", "Every failure is final", "retry.maxRetries=0"),
];

/// The kind of entity whose retry policy is being edited.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PolicyScope {
    Assignment,
    NewSource,
    /// An existing action source. A source with a custom policy cannot revert to the default.
    ExistingSource,
    Tenant,
}

#[derive(Template)]
#[template(path = "partials/policy_editor.html")]
pub struct PolicyEditor<'a> {
    form: &'a Form,
    scope: PolicyScope,
}

impl HtmlSafe for PolicyEditor<'_> {}

impl PolicyEditor<'_> {
    /// Returns the placeholder of the input for `key` in `RetryPolicy::derived`.
    fn format_derived_placeholder(&self, key: &str) -> String {
        let value = self.form.get_text(&format!("retry.derived.{key}"));
        value.map_or("Automatic".into(), |value| format!("Automatic ({value})"))
    }
}

impl PolicyScope {
    pub fn build_editor(self, form: &Form) -> PolicyEditor<'_> {
        PolicyEditor { form, scope: self }
    }
}

pub fn build_policy_rows(policy: Option<&RetryPolicy>) -> DetailRows {
    let Some(policy) = policy.filter(|policy| policy.max_retries > 0) else {
        return vec![("Automatic retries", Cell::Text("None".into()))];
    };
    let (delay, format_seconds) =
        (policy.delay_policy, |format_seconds: i64| format_duration(format_seconds * SECOND));
    let backoff_text = match delay.backoff_type {
        BackoffType::Fixed => String::new(),
        BackoffType::Exponential => {
            format!(
                ", ×{} each time up to {}",
                delay.multiplier,
                format_seconds(delay.max_delay_seconds)
            )
        }
    };
    let breaker = policy.circuit_breaker.map(|breaker| match breaker {
        BoolOr::Enabled(_) => "Off".to_owned(),
        BoolOr::Settings(breaker) if policy.derived.window.is_some() => {
            format!(
                "Opens when {}% of the recent attempts fail because of an outage, and probes after {}",
                breaker.failure_percent,
                format_seconds(breaker.open_seconds)
            )
        }
        BoolOr::Settings(breaker) => {
            format!(
                "Opens for {} when {}% of {} attempts fail",
                format_seconds(breaker.open_seconds),
                breaker.failure_percent,
                breaker.window
            )
        }
    });
    let budget = policy.budget.map(|budget| {
        format!("{}% of started actions, at least {}", budget.percent, budget.min_concurrent)
    });
    vec![
        ("Automatic retries", Cell::Text(format!("Up to {}", policy.max_retries))),
        (
            "Delay",
            Cell::Text(format!(
                "{}{backoff_text}; jitter: {}",
                format_seconds(delay.initial_delay_seconds),
                delay.jitter.as_str()
            )),
        ),
        (
            "Retried",
            Cell::Text(
                policy
                    .status_code_matcher
                    .as_ref()
                    .map_or("Every failure".into(), describe_matcher),
            ),
        ),
        (
            "Attempt timeout",
            Cell::from_optional_text(policy.attempt_timeout_seconds.map(format_seconds)),
        ),
        ("Deadline", Cell::from_optional_text(policy.deadline_seconds.map(format_seconds))),
        ("Budget", Cell::from_optional_text(budget)),
        ("Circuit breaker", Cell::from_optional_text(breaker)),
    ]
}

fn describe_matcher(matcher: &FailureMatcher) -> String {
    let causes = matcher.causes.iter().map(|cause| get_cause_label(cause).to_lowercase());
    let codes = Some(inputs::format_status_codes(matcher))
        .filter(|codes| !codes.is_empty())
        .map(|codes| format!("code {codes}"));
    let criteria: Vec<String> = causes
        .chain(codes)
        .chain(matcher.messages.iter().map(|text| format!("“{text}”")))
        .collect();
    match matcher.mode {
        _ if criteria.is_empty() => "Every failure".into(),
        MatchMode::Allowlist => format!("Only {}", criteria.join(", ")),
        MatchMode::Denylist => format!("All except {}", criteria.join(", ")),
    }
}
