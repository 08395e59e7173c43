//! Feedback request bodies. `id`, `time` and `progress` are ignored, as client formats differ.

use crate::domain::feedback::{ActionFeedback, Execution, FeedbackDetails, FinishedResult};
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use std::sync::LazyLock;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
pub struct Feedback {
    status: FeedbackStatus,
    timestamp: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
struct FeedbackStatus {
    execution: Execution,
    result: FeedbackResult,
    code: Option<i32>,
    /// The last 50 messages are stored, each truncated to 512 characters.
    details: Option<Vec<Option<String>>>,
}

#[derive(Deserialize, ToSchema)]
struct FeedbackResult {
    finished: FinishedResult,
}

fn flatten_details(details: Option<Vec<Option<String>>>) -> Vec<String> {
    details.into_iter().flatten().flatten().collect()
}

impl From<Feedback> for ActionFeedback {
    fn from(Feedback { status, timestamp }: Feedback) -> Self {
        let details = FeedbackDetails {
            code: status.code,
            messages: flatten_details(status.details),
            timestamp,
        };
        Self { execution: status.execution, finished: status.result.finished, details }
    }
}

string_enum! {
    enum Confirmation {
        Confirmed = "confirmed",
        Denied = "denied",
    }
}

#[derive(Deserialize, ToSchema)]
pub struct ConfirmationFeedback {
    confirmation: Confirmation,
    code: Option<i32>,
    details: Option<Vec<Option<String>>>,
}

impl ConfirmationFeedback {
    /// Returns whether the action is confirmed, and the feedback's code and messages.
    pub fn into_parts(self) -> (bool, FeedbackDetails) {
        let details = FeedbackDetails {
            code: self.code,
            messages: flatten_details(self.details),
            timestamp: None,
        };
        (self.confirmation == Confirmation::Confirmed, details)
    }
}

/// Parses a `body` in SWUpdate's feedback format whose `details` strings are not JSON-escaped.
///
/// SWUpdate inserts error text into its final feedback unescaped, so a quote in a script's output
/// makes the JSON invalid. Rejecting that feedback would leave the action running indefinitely.
pub fn parse_unescaped_feedback(body: &str) -> Option<Value> {
    static BODY_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)^(\{.*?"details"\s*:\s*\[)\s*"(.*)"\s*\]\s*\}\s*\}\s*$"#)
            .expect("the pattern is valid")
    });
    static SEPARATOR_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""\s*,\s*""#).expect("the pattern is valid"));
    let captures = BODY_PATTERN.captures(body)?;
    let mut feedback: Value = serde_json::from_str(&format!("{}]}}}}", &captures[1])).ok()?;
    *feedback.pointer_mut("/status/details")? = SEPARATOR_PATTERN.split(&captures[2]).collect();
    Some(feedback)
}
