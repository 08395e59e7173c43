//! Conversion between the editor's inputs and a retry policy. An empty input selects the default.

use super::{DEFAULT_PRESET, PolicyScope};
use crate::domain::error::DomainError;
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::matcher::FailureMatcher;
use crate::domain::retry::policy::{PolicyInput, RetryPolicy};
use crate::http::body::deserialize_value;
use crate::http::console::form::Form;
use serde_json::{Number, Value, json};
use url::form_urlencoded;

const CODES_INPUT: &str = "retry.statusCodeMatcher.codes";
const MESSAGES_INPUT: &str = "retry.statusCodeMatcher.messages";

/// Parses the retry policy in `form`. Returns `None` unless the input `policy` is `own`.
pub fn parse_policy(form: &Form, scope: PolicyScope) -> Result<Option<PolicyInput>, DomainError> {
    parse_policy_json(form, scope)?.map(deserialize_value).transpose()
}

pub fn parse_policy_json(form: &Form, scope: PolicyScope) -> Result<Option<Value>, DomainError> {
    if !form.has_value("policy", "own") {
        return Ok(None);
    }
    let mut delay =
        form.parse_integers("retry.delayPolicy", &["initialDelaySeconds", "maxDelaySeconds"])?;
    delay["type"] = json!(form.get_text("retry.delayPolicy.type"));
    delay["jitter"] = json!(form.get_text("retry.delayPolicy.jitter"));
    delay["multiplier"] =
        json!(form.parse_optional_value::<Number>("retry.delayPolicy.multiplier")?);
    let mut policy = form.parse_integers("retry", &["attemptTimeoutSeconds", "deadlineSeconds"])?;
    policy["maxRetries"] = json!(form.parse_required_value::<i32>("retry.maxRetries")?);
    policy["delayPolicy"] = delay;
    if let Some(mode) = form.get_text("retry.statusCodeMatcher.mode") {
        let (codes, ranges) = parse_status_codes(form.get_value(CODES_INPUT))?;
        let messages: Vec<&str> = form
            .get_value(MESSAGES_INPUT)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        let causes = form.get_values("retry.statusCodeMatcher.causes");
        policy["statusCodeMatcher"] = json!({"mode": mode, "causes": causes, "codes": codes, "ranges": ranges, "messages": messages});
    }
    if scope != PolicyScope::Assignment {
        policy["budget"] = form.parse_integers("retry.budget", &["percent", "minConcurrent"])?;
        policy["circuitBreaker"] = if form.is_checked("retry.noBreaker") {
            json!(false)
        } else {
            form.parse_integers(
                "retry.circuitBreaker",
                &["failurePercent", "window", "openSeconds", "probes", "maxHoldSeconds"],
            )?
        };
    }
    Ok(Some(policy))
}

/// Parses `text`, such as `408, 500-599, -12..-1`, into status codes and inclusive ranges.
fn parse_status_codes(text: &str) -> Result<(Vec<i32>, Vec<[i32; 2]>), DomainError> {
    let (mut codes, mut ranges) = (Vec::new(), Vec::new());
    let text = text.replace(" - ", "..").replace('–', "..");
    for token in text.split([',', ';', ' ']).filter(|token| !token.is_empty()) {
        let dash_bounds = token
            .match_indices('-')
            .find(|(index, _)| *index > 0)
            .map(|(index, _)| (&token[..index], &token[index + 1..]));
        let range = token
            .split_once("..")
            .or(dash_bounds)
            .and_then(|(low, high)| Some([low.parse().ok()?, high.parse().ok()?]));
        match (token.parse(), range) {
            (Ok(code), _) => codes.push(code),
            (_, Some(range)) => ranges.push(range),
            _ => {
                return Err(DomainError::invalid_field(
                    CODES_INPUT,
                    format!(
                        "must be a list of codes and ranges, such as 408, 500-599; {token:?} is neither a code nor a range"
                    ),
                ));
            }
        }
    }
    Ok((codes, ranges))
}

pub fn format_status_codes(matcher: &FailureMatcher) -> String {
    let ranges = matcher
        .ranges
        .iter()
        .map(|[low, high]| format!("{low}{}{high}", if *low < 0 { ".." } else { "-" }));
    matcher.codes.iter().map(i32::to_string).chain(ranges).collect::<Vec<_>>().join(", ")
}

/// Sets the editor's initial inputs in `form` from `policy`, or from the default preset if it is
/// `None`. The input of a derived value stays empty, so that saving does not make it explicit.
pub fn populate_form(mut form: Form, policy: Option<&RetryPolicy>) -> Form {
    let Some(policy) = policy else {
        for (name, value) in form_urlencoded::parse(DEFAULT_PRESET.as_bytes()) {
            form.insert_json(&name, &json!(value));
        }
        return form;
    };
    form.insert_json("retry", &json!(policy));
    let derived = policy.derived;
    for (name, derived_value) in [
        ("retry.delayPolicy.maxDelaySeconds", derived.max_delay_seconds),
        ("retry.circuitBreaker.window", derived.window),
        ("retry.circuitBreaker.openSeconds", derived.open_seconds),
        ("retry.circuitBreaker.probes", derived.probes),
        ("retry.circuitBreaker.maxHoldSeconds", derived.max_hold_seconds),
    ] {
        if derived_value.is_some() {
            form = form.with_value(name, "");
        }
    }
    if let Some(matcher) = &policy.status_code_matcher {
        form = form
            .with_value(CODES_INPUT, format_status_codes(matcher))
            .with_value(MESSAGES_INPUT, matcher.messages.join("\n"));
    }
    form.with_value("policy", "own")
        .with_value("retry.noBreaker", policy.circuit_breaker == Some(BoolOr::Enabled(false)))
}
