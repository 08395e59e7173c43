//! The status badges and labels that the console displays.

use super::form::build_url;
use super::widgets::{Badge, ChartSegment, Icon, ProgressBar};
use crate::domain::action::Action;
use crate::domain::action::safety_state::Omission;
use crate::domain::action::state::Status;
use crate::domain::action::verification::Verification;
use crate::domain::action_source::counts::ActionCounts;
use crate::domain::action_source::pause::PauseReason;
use crate::domain::action_source::rollout_group::GroupStatus;
use crate::domain::action_source::{ActionSource, SourceStatus};
use crate::domain::retry::circuit_breaker::CircuitState;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::string_enum::{StringEnum, string_enum};
use crate::domain::update_status::UpdateStatus;

string_enum! {
    /// The status that the console displays for an action. The variants are mutually exclusive.
    pub enum ActionDisplayStatus {
        Succeeded = "succeeded",
        Healed = "healed",
        Updating = "updating",
        Waiting = "waiting",
        Held = "held",
        Failed = "failed",
        Canceled = "canceled",
        Scheduled = "scheduled",
    }
}

impl ActionDisplayStatus {
    fn count_actions(self, counts: &ActionCounts) -> i64 {
        match self {
            Self::Succeeded => counts.finished - counts.finished_after_retry,
            Self::Healed => counts.finished_after_retry,
            Self::Updating => counts.running - counts.waiting - counts.count_held_actions(),
            Self::Waiting => counts.waiting,
            Self::Held => counts.count_held_actions(),
            Self::Failed => counts.error,
            Self::Canceled => counts.canceled,
            Self::Scheduled => counts.scheduled,
        }
    }

    /// Returns the FIQL query that matches the actions with this status.
    pub fn as_fiql(self) -> &'static str {
        match self {
            Self::Succeeded => "status=in=(finished,downloaded);hadRetries==false",
            Self::Healed => "status=in=(finished,downloaded);hadRetries==true",
            Self::Updating => "active==true;retryState=out=(waiting,held)",
            Self::Waiting => "retryState==waiting",
            Self::Held => "retryState==held",
            Self::Failed => "status==error",
            Self::Canceled => "status==canceled",
            Self::Scheduled => "status==scheduled",
        }
    }

    /// Builds a progress bar from `counts`. The query parameter `facet_name=id` filters the action
    /// list to the counted actions.
    pub fn build_progress_bar(counts: &ActionCounts, facet_name: &str, id: i64) -> ProgressBar {
        let build_segment = |display_status: &Self| ChartSegment {
            badge: display_status.to_badge(),
            count: display_status.count_actions(counts),
            href: build_url("actions", &[(facet_name, &id), ("state", &display_status.as_str())]),
        };
        ProgressBar(Self::ALL.iter().map(build_segment).collect())
    }
}

pub trait ToBadge {
    fn to_badge(&self) -> Badge;
}

macro_rules! impl_to_badge {
    ($($type:ident { $($($variant:ident)|+ => $tone:ident $icon:ident $label:literal,)* })*) => {$(
        impl ToBadge for $type {
            fn to_badge(&self) -> Badge {
                match self {
                    $($(Self::$variant)|+ => Badge { tone: stringify!($tone), icon: Icon::$icon, label: $label },)*
                }
            }
        }
    )*};
}

impl_to_badge! {
    ActionDisplayStatus {
        Succeeded => good Check "Succeeded",
        Healed => healed Healed "Healed",
        Updating => busy Working "Updating",
        Waiting => waiting Clock "Waiting",
        Held => held Pause "Held",
        Failed => bad Cross "Failed",
        Canceled => off Stopped "Canceled",
        Scheduled => idle Dashed "Scheduled",
    }
    UpdateStatus {
        InSync => good Check "In sync",
        Pending => busy Working "Pending",
        Error => bad Cross "Error",
        Registered => off Target "Registered",
        Unknown => idle Dashed "Never seen",
    }
    SourceStatus {
        Creating | Ready => idle Dashed "Ready",
        WaitingForApproval => waiting Clock "Needs approval",
        ApprovalDenied => bad Cross "Denied",
        Starting => busy Working "Starting",
        Running => busy Working "Running",
        Paused => held Pause "Paused",
        Finished => good Check "Finished",
        Stopping => off Stopped "Stopping",
        Stopped => off Stopped "Stopped",
        Deleting => off Stopped "Deleting",
        Deleted => off Stopped "Deleted",
    }
    PauseReason {
        Operator => held Pause "Paused",
        SuccessAction => held Pause "Paused as planned",
        ErrorThreshold => bad Pause "Paused: error threshold",
        SuccessThreshold => bad Pause "Paused: success threshold",
        FailureRate => bad Pause "Paused: failure rate",
        Silence => bad Pause "Paused: silent devices",
    }
    Verification {
        Verified => good Check "Verified",
        Pending => busy Clock "Pending",
        Silent => bad Warning "Silent",
        Fallback => bad Cross "Fell back",
    }
    Omission {
        Straggler => idle Dashed "Straggler",
        Excluded => off Stopped "Excluded",
    }
    GroupStatus {
        Ready => idle Dashed "Ready",
        Scheduled => idle Dashed "Scheduled",
        Running => busy Working "Running",
        Finished => good Check "Finished",
        Error => bad Cross "Threshold exceeded",
    }
    CircuitState {
        Closed => good Check "Closed",
        Open => bad Warning "Open",
        Probing => waiting Clock "Probing",
    }
    Outcome {
        Retried => waiting Clock "Failed, retried",
        Succeeded => good Check "Succeeded",
        Canceled => off Stopped "Canceled",
        Failed => bad Cross "Failed",
        Ineligible => bad Cross "Failed, not retryable",
        Exhausted => bad Cross "Failed, no retries left",
        Expired => bad Cross "Failed, past the deadline",
    }
}

impl ToBadge for ActionSource {
    fn to_badge(&self) -> Badge {
        self.pause_reason().map_or(self.status.to_badge(), |reason| reason.to_badge())
    }
}

impl ToBadge for Action {
    fn to_badge(&self) -> Badge {
        let counts = ActionCounts::from_action(self);
        let display_status = ActionDisplayStatus::ALL
            .iter()
            .find(|display_status| display_status.count_actions(&counts) > 0);
        let badge = display_status.unwrap_or(&ActionDisplayStatus::Scheduled).to_badge();
        let label = match self.status() {
            Status::Canceling => "Canceling",
            Status::WaitForConfirmation => "Unconfirmed",
            Status::Downloaded => "Downloaded",
            _ if display_status == Some(&ActionDisplayStatus::Updating) && self.has_failed() => {
                "Retrying"
            }
            _ => badge.label,
        };
        Badge { label, ..badge }
    }
}

pub fn get_cause_label(cause: &FailureCause) -> &'static str {
    match cause {
        FailureCause::Network => "Network",
        FailureCause::Server => "Server error",
        FailureCause::Request => "Request refused",
        FailureCause::NoSpace => "No space",
        FailureCause::Corrupt => "Corrupt download",
        FailureCause::Signature => "Bad signature",
        FailureCause::Incompatible => "Incompatible",
        FailureCause::Install => "Install failed",
        FailureCause::Fallback => "Fell back",
        FailureCause::Timeout => "Timed out",
        FailureCause::Unknown => "Unknown",
    }
}
