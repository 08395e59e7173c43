//! The lifecycle state of an action, from which hawkBit's `status` and Harrier's `retry.state` are
//! derived.
//!
//! The state of an active action is stored as JSON, so changing a serialized field name requires a
//! migration.

use crate::domain::retry::budget::HoldReason;
use crate::domain::retry::circuit_breaker::{ProbeRound, SequenceNumber};
use crate::domain::retry::failure_cause::AttemptMessages;
use crate::domain::retry::history::Outcome;
use crate::domain::retry::{RetryState, Trigger};
use crate::domain::serialization::is_default;
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};

string_enum! {
    #[schema(as = ActionStatus)]
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum Status {
        Scheduled = "scheduled",
        WaitForConfirmation = "wait_for_confirmation",
        Running = "running",
        Retrieved = "retrieved",
        Canceling = "canceling",
        Finished = "finished",
        Downloaded = "downloaded",
        Error = "error",
        Canceled = "canceled",
    }
}

impl Status {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Downloaded | Self::Error | Self::Canceled)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionState {
    /// The action's rollout group has not started.
    Scheduled,
    Unconfirmed,
    Attempt(Attempt),
    Waiting(PendingRetry),
    #[serde(skip)]
    Ended(TerminalState),
}

/// An attempt that is offered to the device or in progress.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "served")]
    pub fetch_state: FetchState,
    #[serde(skip_serializing_if = "is_default")]
    pub cancellation: CancellationState,
    /// Whether retries are disabled because the action was replaced or withdrawn, even if the
    /// device rejects the cancellation.
    #[serde(skip_serializing_if = "is_default")]
    pub is_last: bool,
    /// Whether the rollout or set was withdrawn. If so, the attempt must not begin even if the
    /// device rejects the cancellation.
    #[serde(skip_serializing_if = "is_default")]
    pub is_revoked: bool,
    /// The time of the device's first fetch or feedback, including under `update: skip`.
    #[serde(skip_serializing_if = "is_default")]
    pub begun_at: Option<Timestamp>,
    /// The time of the last device activity. Set while the attempt holds a retry budget slot.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "place_heard_at")]
    pub budget_slot_renewed_at: Option<Timestamp>,
    /// Whether the guards of the action source have admitted the attempt, and reserved its slots.
    #[serde(skip_serializing_if = "is_default")]
    pub is_admitted: bool,
    /// The attempt's position among those that its circuit breaker has seen.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence: Option<SequenceNumber>,
    /// The probe round, if an open circuit breaker admitted this attempt as a probe.
    #[serde(skip_serializing_if = "is_default")]
    pub probe: Option<ProbeRound>,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "reported")]
    pub has_feedback: bool,
    /// Whether the device has sent feedback other than SWUpdate's start-up feedback.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "progressed")]
    pub has_progress: bool,
    /// Whether the device has written the image and will report the result after a reboot.
    #[serde(skip_serializing_if = "is_default")]
    pub awaiting_reboot: bool,
    /// See [`PendingRetry::overridden_pause`].
    #[serde(skip_serializing_if = "is_default")]
    pub overridden_pause: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "fetches_since_report")]
    pub fetches_since_feedback: u32,
    /// Set only if the retry policy has an attempt timeout.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "silence")]
    pub inactivity_timer: Option<InactivityTimer>,
    /// Persisted in the status history, so `None` until loaded. The caller must load them before
    /// applying a failure or a timeout to an attempt with `has_feedback`.
    #[serde(skip)]
    pub messages: Option<AttemptMessages>,
}

impl Attempt {
    /// Returns whether the device has fetched this attempt or sent feedback for it.
    pub fn is_known_to_device(&self) -> bool {
        self.begun_at.is_some()
    }

    /// Returns whether the device may have started to install this attempt.
    pub fn has_begun(&self) -> bool {
        self.awaiting_reboot
            || self.fetch_state == FetchState::Install
            || (self.fetch_state == FetchState::Never && self.has_progress)
    }
}

/// The most permissive `update` instruction that any fetch of an attempt has returned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FetchState {
    #[default]
    Never,
    Skip,
    Install,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancellationState {
    #[default]
    None,
    Requested,
    /// The device rejected the cancellation and has not fetched the attempt since.
    Rejected,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct InactivityTimer {
    pub since: Timestamp,
    /// The earliest time at which the attempt can time out.
    pub check_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PendingRetry {
    pub until: Timestamp,
    pub trigger: Trigger,
    /// Whether the retry budget, circuit breaker and pause of the action source apply.
    pub guarded: bool,
    /// The reason why the retry was held at the latest poll, if it was held.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "held_by")]
    pub hold_reason: Option<HoldReason>,
    /// Whether the previous attempt timed out during the reboot and its result is still
    /// outstanding.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_result_overdue: bool,
    /// The start time of the pause during which an operator requested this retry as unguarded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overridden_pause: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TerminalState {
    Installed,
    Downloaded,
    Canceled,
    /// A final failure, with the outcome `Failed`, `Ineligible`, `Exhausted` or `Expired`.
    Error(Outcome),
}

impl TerminalState {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Installed | Self::Downloaded => Outcome::Succeeded,
            Self::Canceled => Outcome::Canceled,
            Self::Error(outcome) => outcome,
        }
    }
}

impl ActionState {
    pub fn new_attempt() -> Self {
        Self::Attempt(Attempt::default())
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Scheduled => Status::Scheduled,
            Self::Unconfirmed => Status::WaitForConfirmation,
            Self::Attempt(attempt) => match attempt.cancellation {
                CancellationState::Requested => Status::Canceling,
                CancellationState::None if attempt.fetch_state != FetchState::Never => {
                    Status::Retrieved
                }
                _ => Status::Running,
            },
            Self::Waiting(_) => Status::Running,
            Self::Ended(TerminalState::Installed) => Status::Finished,
            Self::Ended(TerminalState::Downloaded) => Status::Downloaded,
            Self::Ended(TerminalState::Canceled) => Status::Canceled,
            Self::Ended(TerminalState::Error(_)) => Status::Error,
        }
    }

    pub fn retry_state(&self) -> RetryState {
        match self {
            Self::Scheduled | Self::Unconfirmed | Self::Attempt(_) => RetryState::Running,
            Self::Waiting(PendingRetry { hold_reason: Some(_), .. }) => RetryState::Held,
            Self::Waiting(_) => RetryState::Waiting,
            Self::Ended(terminal_state) => match terminal_state.outcome() {
                Outcome::Succeeded => RetryState::Succeeded,
                Outcome::Canceled => RetryState::Canceled,
                Outcome::Ineligible => RetryState::Ineligible,
                Outcome::Exhausted => RetryState::Exhausted,
                Outcome::Expired => RetryState::Expired,
                Outcome::Failed | Outcome::Retried => RetryState::Failed,
            },
        }
    }

    /// Returns the `Ended` state for which [`Self::status`] is `status` and [`Self::retry_state`]
    /// is `retry_state`.
    pub fn from_terminal_status(status: Status, retry_state: Option<RetryState>) -> Self {
        Self::Ended(match (status, retry_state) {
            (Status::Finished, _) => TerminalState::Installed,
            (Status::Downloaded, _) => TerminalState::Downloaded,
            (Status::Canceled, _) => TerminalState::Canceled,
            (_, Some(RetryState::Ineligible)) => TerminalState::Error(Outcome::Ineligible),
            (_, Some(RetryState::Exhausted)) => TerminalState::Error(Outcome::Exhausted),
            (_, Some(RetryState::Expired)) => TerminalState::Error(Outcome::Expired),
            _ => TerminalState::Error(Outcome::Failed),
        })
    }
}
