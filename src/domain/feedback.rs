//! The feedback that a device sends for an attempt.

use super::string_enum::string_enum;
use super::time::Timestamp;

string_enum! {
    pub enum Execution {
        Closed = "closed",
        Proceeding = "proceeding",
        Scheduled = "scheduled",
        Resumed = "resumed",
        Download = "download",
        Downloaded = "downloaded",
        Rejected = "rejected",
        Canceled = "canceled",
    }
}

string_enum! {
    pub enum FinishedResult {
        Success = "success",
        Failure = "failure",
        /// Treated as `failure`.
        Error = "error",
        None = "none",
    }
}

/// The status code, messages and timestamp that every feedback type can contain.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FeedbackDetails {
    pub code: Option<i32>,
    pub messages: Vec<String>,
    /// The time according to the device's clock. It is displayed but never used for ordering.
    pub timestamp: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ActionFeedback {
    pub execution: Execution,
    pub finished: FinishedResult,
    pub details: FeedbackDetails,
}

impl ActionFeedback {
    pub fn is_failure(&self) -> bool {
        self.execution == Execution::Closed
            && matches!(self.finished, FinishedResult::Failure | FinishedResult::Error)
    }

    pub fn is_success(&self) -> bool {
        self.execution == Execution::Closed && !self.is_failure()
    }

    /// Returns whether this is a success other than a response to `update: skip`.
    pub fn is_installation(&self) -> bool {
        self.is_success() && !self.is_skipped_update()
    }

    /// Returns whether the device has completed the attempt, or has completed its download and
    /// awaits the instruction to install.
    pub fn is_final(&self) -> bool {
        matches!(self.execution, Execution::Closed | Execution::Downloaded)
    }

    /// Returns whether this is one of the three messages that SWUpdate sends after a restart. It
    /// concerns the installation before the restart, but is sent for the currently offered id.
    pub fn is_start_up_feedback(&self) -> bool {
        self.is_start_up_success()
            || self.is_start_up_failure()
            || self.has_only_message("Update Installed, Testing Pending.")
    }

    /// Returns whether this feedback indicates progress on the attempt that it was sent for.
    pub fn indicates_progress(&self) -> bool {
        !self.is_start_up_feedback() && !self.is_skipped_update()
    }

    pub fn is_start_up_success(&self) -> bool {
        self.is_success() && self.has_only_message("Update Installed.")
    }

    pub fn is_start_up_failure(&self) -> bool {
        self.is_failure() && self.has_only_message("Update Failed.")
    }

    /// Returns whether this is the success that SWUpdate or hawkBit's Java SDK sends for
    /// `update: skip`.
    pub fn is_skipped_update(&self) -> bool {
        self.has_message("Skipped Update.") || self.has_message("Update (download-only) completed.")
    }

    /// Returns whether the image is written. SWUpdate then sends no feedback until it is restarted.
    pub fn is_awaiting_reboot(&self) -> bool {
        self.has_message("All Chunks Installed.")
    }

    fn has_only_message(&self, message: &str) -> bool {
        self.details.messages.len() == 1 && self.has_message(message)
    }

    fn has_message(&self, message: &str) -> bool {
        self.details.messages.iter().any(|line| line.trim() == message)
    }
}
