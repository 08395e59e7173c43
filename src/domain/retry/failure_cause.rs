//! Classification of an attempt's failure cause from the device's feedback messages.

use crate::domain::feedback::FeedbackDetails;
use crate::domain::string_enum::string_enum;
use regex::{Regex, RegexSet, RegexSetBuilder};
use std::sync::LazyLock;

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum FailureCause {
        Network = "network",
        /// HTTP 408, 429 or 5xx.
        Server = "server",
        /// Any other HTTP 4xx.
        Request = "request",
        NoSpace = "no_space",
        Corrupt = "corrupt",
        Signature = "signature",
        Incompatible = "incompatible",
        Install = "install",
        /// The device installed the set and then reverted to its previous set.
        Fallback = "fallback",
        Timeout = "timeout",
        Unknown = "unknown",
    }
}

/// Marks the start of an attempt. SWUpdate replays errors of earlier attempts before this line.
const ATTEMPT_START_MARKER: &str = "Software Update started !";

macro_rules! http_status_pattern {
    ($code:literal) => {
        concat!(r"(?:HTTP error code|HTTP request failed:|HTTP response code) (", $code, r")\b")
    };
}

/// Case-insensitive patterns in priority order: the first pattern that matches any line applies.
///
/// Rejections of the bundle come first, because they are valid even after download errors. Download
/// failures come next, because an incomplete download also appears corrupt. Generic messages that
/// follow almost any installer failure come last.
const CAUSE_PATTERNS: &[(FailureCause, &str)] = &[
    (FailureCause::Signature, "signature verification failed"),
    (FailureCause::Signature, "Authentication of all signatures failed"),
    (FailureCause::Signature, "failed to verify signer name"),
    (FailureCause::Incompatible, "SW not compatible with hardware"),
    (FailureCause::Incompatible, "No (downgrading|reinstalling) allowed"),
    (FailureCause::Incompatible, "(Compatible|Version) mismatch"),
    (FailureCause::NoSpace, "Not enough free space"),
    (FailureCause::NoSpace, "No space left on device"),
    (FailureCause::NoSpace, "exceeds available space"),
    (FailureCause::NoSpace, "does not fit to slot size"),
    (FailureCause::Install, "execute (pre|post)install scripts failed"),
    (FailureCause::Install, "(Pre|Post)-install handler error"),
    (FailureCause::Install, "Install-check hook failed"),
    (FailureCause::Install, "Bundle rejected"),
    (FailureCause::Server, http_status_pattern!("408|429|5[0-9][0-9]")),
    (FailureCause::Request, http_status_pattern!("4[0-9][0-9]")),
    (FailureCause::Network, "too many failed download attempts"),
    // Any curl error code except 23, which means that the installer stopped reading.
    (
        FailureCause::Network,
        r"Channel (get operation failed|operation returned error) \((2[^3]|[^2]|2\))",
    ),
    (FailureCause::Network, r"Lost connection\. Retrying after"),
    (FailureCause::Network, "Download failed: "),
    (FailureCause::Network, "server not responding"),
    (FailureCause::Network, "Failed to download URL"),
    (FailureCause::Corrupt, "hash mismatch"),
    (FailureCause::Corrupt, "Checksum (does not match|WRONG)"),
    (FailureCause::Corrupt, "CPIO (Header corrupted|Format not recognized|file corrupted)"),
    (FailureCause::Corrupt, "Invalid (checksum: |bundle format)"),
    (FailureCause::Corrupt, "Size mismatch"),
    (FailureCause::Install, "Error (streaming|copying extracted file)"),
    (FailureCause::Install, "Failed updating slot"),
    (FailureCause::Install, "Installation failed !"),
];

static CAUSE_REGEX_SET: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSetBuilder::new(CAUSE_PATTERNS.iter().map(|(_, pattern)| pattern))
        .case_insensitive(true)
        .build()
        .expect("CAUSE_PATTERNS contains only valid regular expressions")
});

static HTTP_STATUS_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!("(?i)", http_status_pattern!("[45][0-9][0-9]")))
        .expect("the pattern is valid")
});

/// The feedback messages and the latest status code that the device has sent for an attempt.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttemptMessages {
    pub details: Vec<String>,
    pub last_code: Option<i32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Failure<'a> {
    pub cause: FailureCause,
    pub code: Option<i32>,
    /// The line that determined `cause`, or the last line if no pattern matched.
    pub message: Option<&'a str>,
    /// The feedback lines that belong to the failed attempt.
    pub details: &'a [String],
}

impl<'a> Failure<'a> {
    pub fn from_fallback(feedback: &'a FeedbackDetails) -> Self {
        let FeedbackDetails { code, messages, .. } = feedback;
        let message = messages.last().map(String::as_str);
        Self { cause: FailureCause::Fallback, code: *code, message, details: messages }
    }
}

impl AttemptMessages {
    pub fn append_feedback(&mut self, details: &[String], code: Option<i32>) {
        self.details.extend_from_slice(details);
        self.last_code = code.or(self.last_code);
    }

    /// Returns the lines from the last `ATTEMPT_START_MARKER` on, or all lines if there is no
    /// marker.
    pub fn find_attempt_lines(&self) -> &[String] {
        let start_index = self.details.iter().rposition(|line| line.contains(ATTEMPT_START_MARKER));
        &self.details[start_index.unwrap_or(0)..]
    }

    pub fn classify_failure(&self) -> Failure<'_> {
        let details = self.find_attempt_lines();
        let iter_newest_first = || details.iter().rev().map(String::as_str);
        let best_match = iter_newest_first()
            .filter_map(|line| Some((CAUSE_REGEX_SET.matches(line).iter().next()?, line)))
            .min_by_key(|(pattern_index, _)| *pattern_index);
        let message = best_match.map(|(_, line)| line).or_else(|| iter_newest_first().next());
        let find_http_status = || {
            let mut lines = message.into_iter().chain(iter_newest_first());
            lines.find_map(|line| HTTP_STATUS_REGEX.captures(line)?[1].parse().ok())
        };
        Failure {
            cause: best_match.map_or(FailureCause::Unknown, |(pattern_index, _)| {
                CAUSE_PATTERNS[pattern_index].0
            }),
            code: self.last_code.or_else(find_http_status),
            message,
            details,
        }
    }
}

#[cfg(test)]
mod tests;
