//! The feedback that each client type sends for an attempt, with the real clients' messages.

use super::fault::Fault;
use crate::client::ddi::Feedback;

const SWUPDATE_RESTART_FAILURE: &str = "Update Failed.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ClientProfile {
    /// Sends a status code with each result
    Generic,
    /// No status code; the cause is in the log lines, and a failed installation is reported twice
    Swupdate,
    /// No status code; one line per message, and a failed installation's cause precedes the result
    Rauc,
}

/// The result of an attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum AttemptOutcome {
    Installed,
    /// The device reports a success and never polls again.
    Bricked,
    /// The installation completes, but the device boots its previous version.
    Fallback,
    /// The deployment had `download: skip` or `update: skip`.
    Skipped,
    Failed(Failure),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Failure {
    pub fault: Fault,
    /// Included in the feedback only if `fault` is `Server` or `Request`.
    pub http_status: u16,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, http_status: 503 }
    }
}

impl Failure {
    /// Returns the status code and the message that a generic client reports.
    pub fn to_code_and_message(self) -> (u16, String) {
        let Self { fault, http_status } = self;
        let (code, text) = match fault {
            Fault::Server | Fault::Request => {
                (http_status, &*format!("HTTP error code {http_status}"))
            }
            Fault::Network => (901, "Failed to download URL: connection reset"),
            Fault::Corrupt => (902, "SHA-256 hash mismatch"),
            Fault::NoSpace => (903, "No space left on device"),
            Fault::Signature => (904, "Signature verification failed"),
            Fault::Incompatible => (905, "SW not compatible with hardware"),
            Fault::Install => (906, "Installation failed !"),
        };
        (code, text.to_owned())
    }
}

impl ClientProfile {
    pub(super) const ALL: [Self; 3] = [Self::Generic, Self::Swupdate, Self::Rauc];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Swupdate => "swupdate",
            Self::Rauc => "rauc",
        }
    }

    /// Builds the first feedback of an attempt, which is sent before the download.
    pub(super) fn build_start_feedback(self) -> Feedback {
        Feedback::new_proceeding([match self {
            Self::Generic => "Update started.",
            Self::Swupdate => "Installing Update Chunk Artifacts.",
            Self::Rauc => "Start downloading.",
        }])
    }

    /// Builds the remaining feedback messages of an attempt with `outcome`, in sending order.
    pub(super) fn build_result_feedback(self, outcome: AttemptOutcome) -> Vec<Feedback> {
        match self {
            Self::Generic => build_generic_feedback(outcome),
            Self::Swupdate => build_swupdate_feedback(outcome),
            Self::Rauc => build_rauc_feedback(outcome),
        }
    }

    /// Builds the feedback that is repeated after a restart, if any. SWUpdate records a failed
    /// installation in the bootloader, and after a restart reports it to the action offered then.
    pub(super) fn build_restart_feedback(self, last_outcome: AttemptOutcome) -> Option<Feedback> {
        let is_install_failure =
            matches!(last_outcome, AttemptOutcome::Failed(Failure { fault: Fault::Install, .. }));
        (self == Self::Swupdate && is_install_failure)
            .then(|| Feedback::new_failure([SWUPDATE_RESTART_FAILURE]))
    }
}

fn build_generic_feedback(outcome: AttemptOutcome) -> Vec<Feedback> {
    let success = Feedback::new_success(["Update installed."]).with_code(200);
    match outcome {
        AttemptOutcome::Installed | AttemptOutcome::Bricked => vec![success],
        AttemptOutcome::Fallback => {
            vec![success, Feedback::new_failure(["Booted the previous version."]).with_code(907)]
        }
        AttemptOutcome::Skipped => vec![Feedback::new_downloaded(["Update downloaded."])],
        AttemptOutcome::Failed(failure) => {
            let (code, text) = failure.to_code_and_message();
            vec![Feedback::new_failure([text.as_str()]).with_code(code)]
        }
    }
}

fn build_swupdate_feedback(outcome: AttemptOutcome) -> Vec<Feedback> {
    let build_log_feedback = |lines: &[&str]| {
        let start = ["ERROR : Cannot read stored update state.", "Software Update started !"];
        Feedback::new_proceeding(start.iter().chain(lines).copied())
    };
    let Failure { fault, http_status } = match outcome {
        AttemptOutcome::Installed | AttemptOutcome::Bricked | AttemptOutcome::Fallback => {
            let restart_result = match outcome {
                AttemptOutcome::Fallback => Feedback::new_failure([SWUPDATE_RESTART_FAILURE]),
                _ => Feedback::new_success(["Update Installed."]),
            };
            return vec![
                build_log_feedback(&["Installation in progress"]),
                Feedback::new_proceeding(["All Chunks Installed."]),
                restart_result,
            ];
        }
        AttemptOutcome::Skipped => return vec![Feedback::new_success(["Skipped Update."])],
        AttemptOutcome::Failed(failure) => failure,
    };
    // SWUpdate also logs secondary errors, which the failure classifier must ignore.
    const CPIO_HEADER_ERROR: &str = "ERROR : CPIO Header corrupted, cannot be parsed";
    const IPC_WRITE_ERROR: &str = "ERROR : Writing into SWUpdate IPC stream failed.";
    let (cause, secondary_error) = match fault {
        Fault::Server | Fault::Request => (
            &*format!("Channel operation returned HTTP error code {http_status}."),
            CPIO_HEADER_ERROR,
        ),
        Fault::Network => (
            "Channel get operation aborted because of too many failed download attempts (1).",
            CPIO_HEADER_ERROR,
        ),
        Fault::Corrupt => ("HASH mismatch : 4b946083 <--> f1181d66", IPC_WRITE_ERROR),
        Fault::NoSpace => ("Not enough free space to extract payload.bin", IPC_WRITE_ERROR),
        Fault::Signature => ("Signature verification failed", "ERROR : Compatible SW not found"),
        Fault::Incompatible => ("SW not compatible with hardware", IPC_WRITE_ERROR),
        Fault::Install => ("execute preinstall scripts failed", "Installation failed !"),
    };
    vec![
        build_log_feedback(&[&format!("ERROR : {cause}"), secondary_error]),
        Feedback::new_failure(["No suitable .swu image found"]),
    ]
}

fn build_rauc_feedback(outcome: AttemptOutcome) -> Vec<Feedback> {
    const CHECKSUM_OK_MESSAGE: &str = "File checksum OK.";
    let Failure { fault, http_status } = match outcome {
        // RAUC reports before the reboot, and sends no feedback after a fallback.
        AttemptOutcome::Installed | AttemptOutcome::Bricked | AttemptOutcome::Fallback => {
            let result = Feedback::new_success(["Software bundle installed successfully."]);
            return vec![Feedback::new_proceeding([CHECKSUM_OK_MESSAGE]), result];
        }
        AttemptOutcome::Skipped => return vec![Feedback::new_downloaded([CHECKSUM_OK_MESSAGE])],
        AttemptOutcome::Failed(failure) => failure,
    };
    let cause = match fault {
        Fault::Server | Fault::Request => {
            &format!("Download failed: HTTP request failed: {http_status}")
        }
        Fault::Network => "Download failed: Timeout was reached",
        Fault::Corrupt => "Invalid checksum: 21dc87a0 expected af36f3aa",
        Fault::NoSpace => "File size 3072000 exceeds available space 90112",
        Fault::Signature => "LastError: signature verification failed",
        Fault::Incompatible => "LastError: Compatible mismatch",
        Fault::Install => "LastError: Pre-install handler error",
    };
    if fault.is_download_fault() {
        return vec![Feedback::new_failure([cause])];
    }
    vec![
        Feedback::new_proceeding([CHECKSUM_OK_MESSAGE]),
        Feedback::new_proceeding([cause]),
        Feedback::new_failure(["Failed to install software bundle."]),
    ]
}
