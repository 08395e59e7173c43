//! The matcher that selects which failures a retry policy retries.

use super::failure_cause::{Failure, FailureCause};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::string_enum::string_enum;
use crate::domain::validation;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_ENTRIES: usize = 100;

string_enum! {
    pub enum MatchMode {
        /// Retries only the failures that match.
        Allowlist = "allowlist",
        /// Retries only the failures that do not match.
        Denylist = "denylist",
    }
}

/// A failure matches if it matches any of `codes`, `ranges`, `causes` or `messages`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FailureMatcher {
    pub mode: MatchMode,
    #[serde(default)]
    pub codes: Vec<i32>,
    /// Inclusive `[low, high]` ranges of status codes.
    #[serde(default)]
    pub ranges: Vec<[i32; 2]>,
    #[serde(default)]
    pub causes: Vec<FailureCause>,
    /// Substrings to find in the attempt's feedback `details`, case-insensitively.
    #[serde(default)]
    pub messages: Vec<String>,
}

impl FailureMatcher {
    pub fn allows_retry(&self, failure: &Failure<'_>) -> bool {
        self.matches_failure(failure) == (self.mode == MatchMode::Allowlist)
    }

    fn matches_failure(&self, failure: &Failure<'_>) -> bool {
        failure.code.is_some_and(|code| self.matches_code(code))
            || self.causes.contains(&failure.cause)
            || self.matches_message(failure.details)
    }

    fn matches_code(&self, code: i32) -> bool {
        self.codes.contains(&code)
            || self.ranges.iter().any(|&[low, high]| (low..=high).contains(&code))
    }

    fn matches_message(&self, details: &[String]) -> bool {
        let substrings: Vec<String> =
            self.messages.iter().map(|substring| substring.to_lowercase()).collect();
        !substrings.is_empty()
            && details
                .iter()
                .map(|line| line.to_lowercase())
                .any(|line| substrings.iter().any(|substring| line.contains(substring)))
    }

    pub fn validate(&self) -> Result<(), DomainError> {
        let create_error = |field: &str, predicate: String| {
            Err(DomainError::invalid_field(field, predicate)
                .with_parent_field("retry.statusCodeMatcher"))
        };
        let lists = [
            ("codes", self.codes.len()),
            ("ranges", self.ranges.len()),
            ("causes", self.causes.len()),
            ("messages", self.messages.len()),
        ];
        if let Some((name, length)) = lists.iter().find(|(_, length)| *length > MAX_ENTRIES) {
            return create_error(name, format!("has {length} entries; the limit is {MAX_ENTRIES}"));
        }
        if self.mode == MatchMode::Allowlist && lists.iter().all(|(_, length)| *length == 0) {
            let message = "retry.statusCodeMatcher is an empty allowlist; \
                           specify codes, ranges, causes or messages.";
            return Err(DomainError::new(ErrorKind::Invalid, message)
                .with_field("retry.statusCodeMatcher.mode"));
        }
        if let Some([low, high]) = self.ranges.iter().find(|[low, high]| low > high) {
            return create_error(
                "ranges",
                format!("has [{low}, {high}]; put the lower code first"),
            );
        }
        self.messages.iter().try_for_each(|message| {
            validation::validate_required_text(
                "retry.statusCodeMatcher.messages",
                message,
                validation::MAX_DESCRIPTION_LENGTH,
            )
        })
    }
}

#[cfg(test)]
mod tests;
