//! The status history of an action, in hawkBit's format.

use crate::domain::feedback::FeedbackDetails;
use crate::domain::ids::AttemptId;
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use crate::domain::validation::{MAX_DETAIL_LENGTH, truncate_text};

/// Maximum number of entries per action. The oldest entries are deleted, so feedback is never
/// rejected for exceeding the limit.
pub const MAX_ENTRIES: i64 = 1000;
pub const MAX_DETAILS: usize = 50;
/// Prefix of server-generated messages, which the device API omits.
pub const SERVER_PREFIX: &str = "Update Server: ";

string_enum! {
    #[derive(Default)]
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum StatusEntryType {
        #[default]
        Running = "running",
        WaitForConfirmation = "wait_for_confirmation",
        Retrieved = "retrieved",
        Download = "download",
        Downloaded = "downloaded",
        Warning = "warning",
        Finished = "finished",
        Error = "error",
        Canceling = "canceling",
        CancelRejected = "cancel_rejected",
        Canceled = "canceled",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct StatusEntry {
    /// The 1-based sequence number within the action.
    pub number: i64,
    pub entry_type: StatusEntryType,
    pub reported_at: Timestamp,
    /// For deployment feedback, the attempt whose failure cause is derived from this entry.
    pub attempt_id: Option<AttemptId>,
    pub feedback: FeedbackDetails,
}

impl StatusEntry {
    /// Returns the detail lines, followed by the lines that hawkBit appends to them.
    pub fn format_messages(&self) -> Vec<String> {
        let mut messages = self.feedback.messages.clone();
        messages
            .extend(self.feedback.code.map(|code| format!("Device reported status code: {code}")));
        if messages.is_empty() {
            messages.push(format!("{SERVER_PREFIX}The device sent no details."));
        }
        messages
    }
}

/// The tail of the status history, which allows appending without loading the stored entries.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StatusHistory {
    /// The sequence number of the newest entry.
    pub length: i64,
    pub newest_entry_type: StatusEntryType,
    /// Entries that are not stored yet. The first entry may replace the newest stored entry.
    pub unsaved_entries: Vec<StatusEntry>,
}

impl StatusHistory {
    pub(super) fn append_message(
        &mut self,
        entry_type: StatusEntryType,
        message: String,
        now: Timestamp,
    ) {
        self.append_entry(
            entry_type,
            None,
            FeedbackDetails { messages: vec![message], ..FeedbackDetails::default() },
            now,
        );
    }

    pub(super) fn append_server_message(
        &mut self,
        entry_type: StatusEntryType,
        message: &str,
        now: Timestamp,
    ) {
        self.append_message(entry_type, format!("{SERVER_PREFIX}{message}"), now);
    }

    /// Like [`Self::append_server_message`], but replaces the newest entry if it has `entry_type`.
    pub(super) fn upsert_server_message(
        &mut self,
        entry_type: StatusEntryType,
        message: &str,
        now: Timestamp,
    ) {
        if self.newest_entry_type == entry_type {
            self.unsaved_entries.pop();
            self.length -= 1;
        }
        self.append_server_message(entry_type, message, now);
    }

    /// Appends device feedback, truncated to its last [`MAX_DETAILS`] lines.
    pub(super) fn append_device_feedback(
        &mut self,
        entry_type: StatusEntryType,
        attempt_id: Option<AttemptId>,
        feedback: &FeedbackDetails,
        now: Timestamp,
    ) {
        let retained_lines =
            &feedback.messages[feedback.messages.len().saturating_sub(MAX_DETAILS)..];
        let messages =
            retained_lines.iter().map(|line| truncate_text(line, MAX_DETAIL_LENGTH)).collect();
        self.append_entry(entry_type, attempt_id, FeedbackDetails { messages, ..*feedback }, now);
    }

    fn append_entry(
        &mut self,
        entry_type: StatusEntryType,
        attempt_id: Option<AttemptId>,
        feedback: FeedbackDetails,
        now: Timestamp,
    ) {
        self.length += 1;
        self.newest_entry_type = entry_type;
        self.unsaved_entries.push(StatusEntry {
            number: self.length,
            entry_type,
            reported_at: now,
            attempt_id,
            feedback,
        });
    }
}
