//! The editor of `safety`, shared by rollouts, auto-assignments and the settings. An empty input
//! selects the default.

use super::form::Form;
use super::widgets::{Cell, DetailRows, format_duration, format_number, format_quantity};
use crate::domain::error::DomainError;
use crate::domain::retry::budget::BoolOr;
use crate::domain::safety::{FailureResponse, Safety};
use crate::domain::time::SECOND;
use crate::http::body::deserialize_value;
use askama::Template;
use askama::filters::HtmlSafe;
use serde_json::{Number, Value, json};

#[derive(Template)]
#[template(path = "partials/safety_editor.html")]
pub struct SafetyEditor<'a> {
    form: &'a Form,
    is_expanded: bool,
}

impl HtmlSafe for SafetyEditor<'_> {}

impl<'a> SafetyEditor<'a> {
    pub fn new(form: &'a Form) -> Self {
        Self { form, is_expanded: form.has_error_in("safety.") }
    }

    pub fn expand_details(self) -> Self {
        Self { is_expanded: true, ..self }
    }
}

/// Sets the editor's initial inputs. `requested` must not have its derived values filled in, or
/// saving the form would make them explicit.
pub fn populate_form(mut form: Form, requested: &BoolOr<Safety>) -> Form {
    let safety = requested.settings().cloned().unwrap_or_default();
    form.insert_json("safety", &json!(safety));
    form.with_value("safety", *requested != BoolOr::Enabled(false))
        .with_value("safety.rampUp", safety.ramp_up != BoolOr::Enabled(false))
        .with_value("safety.failureRate", safety.failure_rate != BoolOr::Enabled(false))
        .with_value("safety.verification", safety.verification != BoolOr::Enabled(false))
}

/// Parses and validates the editor's inputs.
pub fn parse_safety(form: &Form) -> Result<BoolOr<Safety>, DomainError> {
    if !form.is_checked("safety") {
        return Ok(BoolOr::Enabled(false));
    }
    let mut safety = form.parse_integers(
        "safety",
        &["soakSeconds", "maxConcurrent", "maxStartsPerMinute", "stragglerSeconds"],
    )?;
    let parse_rule = |path: &str, keys: &[&str]| {
        if form.is_checked(path) { form.parse_integers(path, keys) } else { Ok(json!(false)) }
    };
    safety["rampUp"] = parse_rule("safety.rampUp", &["initial", "factor"])?;
    safety["failureRate"] = parse_rule("safety.failureRate", &["minFailures"])?;
    safety["verification"] =
        parse_rule("safety.verification", &["afterSeconds", "timeoutSeconds"])?;
    if let Value::Object(rate) = &mut safety["failureRate"]
        && let Some(percent) = form.parse_optional_value::<Number>("safety.failureRate.percent")?
    {
        rate.insert("percent".into(), percent.into());
    }
    if let Value::Object(verification) = &mut safety["verification"] {
        let attribute = form.get_text("safety.verification.versionAttribute");
        verification.insert("versionAttribute".into(), json!(attribute));
    }
    if let Some(response) = form.get_text("safety.onFailure") {
        safety["onFailure"] = json!(response);
    }
    BoolOr::Settings(deserialize_value::<Safety>(safety)?).normalize()
}

/// Describes `safety`, whose derived values must be filled in.
pub fn build_safety_rows(safety: Option<&Safety>) -> DetailRows {
    let Some(safety) = safety else { return vec![("Safety", Cell::Text("Off".into()))] };
    let format_seconds = |seconds: i64| format_duration(seconds * SECOND);
    let build_rule_cell = |text: Option<String>| Cell::Text(text.unwrap_or("Off".into()));
    let ramp_up = safety.ramp_up.settings().map(|ramp_up| {
        format!(
            "{} first, then ×{} per step",
            format_quantity(ramp_up.initial, "target"),
            ramp_up.factor
        )
    });
    let failure_rate = safety.failure_rate.settings().map(|rate| {
        format!(
            "Up to {}%, judged from {}",
            rate.percent,
            format_quantity(rate.min_failures, "failure")
        )
    });
    let verification = safety.verification.settings();
    let verification_text = verification.map(|settings| {
        format!("A poll at least {} after the success", format_seconds(settings.after_seconds))
    });
    let timeout = verification.and_then(|settings| settings.timeout_seconds);
    let attribute = verification.and_then(|settings| settings.version_attribute.clone());
    let failure_response = match safety.on_failure {
        FailureResponse::Pause => "Pause",
        FailureResponse::Rollback => "Roll back",
    };
    vec![
        ("Ramp-up", build_rule_cell(ramp_up)),
        ("Failure rate", build_rule_cell(failure_rate)),
        ("Verification", build_rule_cell(verification_text)),
        ("Silent after", Cell::from_optional_text(timeout.map(format_seconds))),
        ("Version attribute", attribute.map_or(Cell::Empty, Cell::Verbatim)),
        ("Soak", Cell::from_optional_text(safety.soak_seconds.map(format_seconds))),
        ("Concurrent updates", Cell::from_optional_text(safety.max_concurrent.map(format_number))),
        (
            "Starts per minute",
            Cell::from_optional_text(safety.max_starts_per_minute.map(format_number)),
        ),
        ("Straggler after", Cell::from_optional_text(safety.straggler_seconds.map(format_seconds))),
        ("On failure", Cell::Text(failure_response.into())),
    ]
}
