//! The state machine of an action, which deploys one distribution set to one target.
//!
//! All state transitions go through [`Action::apply_event`].

mod completion;
mod device_events;
mod import;
mod late_feedback;
mod operator_commands;
pub mod safety_state;
pub mod spec;
mod start;
pub mod state;
pub mod status_history;
mod timeouts;
pub mod verification;

use super::audit::{AuditFields, AuditStamp};
use super::error::DomainError;
use super::feedback::{ActionFeedback, FeedbackDetails};
use super::ids::{ActionId, AttemptId, GroupId, SourceId};
use super::retry::budget::HoldReason;
use super::retry::failure_cause::FailureCause;
use super::retry::history::{EndedAttempt, Outcome};
use super::retry::{Retries, RetryState, SharedPolicy, Trigger};
use super::time::{Duration, Timestamp};
use safety_state::{Omission, SafetyState};
use spec::{ActionSpec, DeploymentInstructions};
use state::{ActionState, Attempt, Status, TerminalState};
use status_history::StatusHistory;
use std::sync::Arc;

pub(super) use device_events::build_not_offered_error;
pub use import::ImportedAction;
pub use operator_commands::ManualRetry;
pub use start::Permit;
pub use timeouts::DeviceActivity;

#[derive(Debug, Clone, PartialEq)]
pub struct Action {
    pub id: ActionId,
    pub spec: ActionSpec,
    pub origin: Option<ActionOrigin>,
    pub state: ActionState,
    /// The id of the latest attempt.
    pub attempt_id: AttemptId,
    pub last_status_code: Option<i32>,
    pub retries: Retries,
    pub safety: SafetyState,
    pub status_history: StatusHistory,
    pub audit: AuditFields,
}

#[derive(Debug, Clone, Copy)]
pub enum ActionEvent<'a> {
    /// Starts a scheduled action with the retry `policy` that is currently in effect.
    Start {
        policy: Option<&'a Arc<SharedPolicy>>,
        confirmed: bool,
    },
    /// Finishes the action without an installation, because the target already has the set.
    AlreadyInstalled,
    /// Cancels a scheduled action with the given reason.
    Skip(&'a str),
    InstalledOffline,
    /// The device requests `deploymentBase` for the given attempt.
    Fetch(AttemptId),
    /// The device starts to download the artifact with the given file name.
    Download(&'a str),
    Feedback {
        id: AttemptId,
        feedback: &'a ActionFeedback,
        is_newest_action: bool,
    },
    /// Feedback for an attempt that began and then ended without a result from the device.
    LateResult {
        id: AttemptId,
        feedback: &'a ActionFeedback,
        is_fallback: bool,
    },
    /// Start-up feedback that was sent for the current attempt but belongs to an earlier attempt.
    EarlierResult(&'a FeedbackDetails),
    /// The device reverted to its previous set after this action succeeded.
    Fallback {
        details: &'a FeedbackDetails,
        may_retry: bool,
    },
    FetchCancel(AttemptId),
    CancelFeedback(AttemptId, &'a ActionFeedback),
    Confirm {
        confirmed: bool,
        details: &'a FeedbackDetails,
    },
    AutoConfirm,
    /// Offers the pending retry to the device under the given new attempt id.
    OfferRetry(AttemptId),
    /// The guards let the current attempt start.
    Admit(&'a Permit),
    /// The pending retry is due, but is held for the given reason, or by a limit of `safety`.
    HoldRetry(Option<HoldReason>),
    /// The device polls, after it was absent or while its installation awaits verification.
    Poll,
    /// The device reports its attributes after the installation.
    Attributes {
        has_expected_version: bool,
    },
    /// The device has installed a later action, which verifies this one.
    LaterInstallation,
    /// The device has not polled for `stragglerSeconds`.
    Offline,
    /// Leaves the action out of all thresholds, and disables its retries.
    Exclude,
    /// Evaluates the timeouts and the retry deadline.
    Tick(DeviceActivity<'a>),
    /// Requests cancellation from the device, with the given reason.
    Cancel(&'a str),
    /// Completes a cancellation without confirmation from the device.
    ForceQuit,
    /// Cancels with the given reason, and disables retries even if the device rejects the
    /// cancellation.
    Withdraw(&'a str),
    /// Like `Withdraw`, but an attempt that has not begun ends even if the device rejects the
    /// cancellation.
    Revoke(&'a str),
    /// Disables retries of the current attempt.
    DisableRetry,
    Force,
    Retry(&'a ManualRetry),
}

impl ActionEvent<'_> {
    fn is_sign_of_life(&self) -> bool {
        use ActionEvent::*;
        matches!(
            self,
            Poll | Admit(_)
                | Fetch(_)
                | Download(_)
                | Feedback { .. }
                | LateResult { .. }
                | EarlierResult(_)
                | Fallback { .. }
                | FetchCancel(_)
                | CancelFeedback(..)
        )
    }

    /// Returns whether the event counts as a modification only if it has an effect.
    fn is_passive(&self) -> bool {
        matches!(self, Self::Tick(_) | Self::Admit(_) | Self::Poll | Self::Offline)
    }
}

/// A result of an [`ActionEvent`] that the target state and the metrics depend on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ActionEffect {
    /// `retryCount` was incremented after a failure with `cause` and the status code `code`.
    Retried {
        trigger: Trigger,
        cause: FailureCause,
        code: Option<i32>,
        delay: Duration,
    },
    Ended {
        terminal_state: TerminalState,
        after_retry: bool,
    },
    /// The device reverted to its previous set.
    Fallback,
    /// The device has shown no sign of life within the verification timeout.
    Silence,
}

/// The action source and rollout group that created an action. A direct assignment has no origin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ActionOrigin {
    pub source: SourceId,
    pub group: Option<GroupId>,
}

type ApplyResult = Result<Option<ActionEffect>, DomainError>;

impl Action {
    /// Creates an action in the `Scheduled` state, which is the initial state of every action.
    pub fn new_scheduled(
        id: ActionId,
        spec: ActionSpec,
        origin: Option<ActionOrigin>,
        stamp: AuditStamp<'_>,
    ) -> Self {
        Self {
            id,
            spec,
            origin,
            state: ActionState::Scheduled,
            attempt_id: id.to_first_attempt_id(),
            last_status_code: None,
            retries: Retries::default(),
            safety: SafetyState::default(),
            status_history: StatusHistory::default(),
            audit: AuditFields::new(stamp),
        }
    }

    /// Applies `event` and returns its effect, if any. On error the action is unchanged.
    pub fn apply_event(&mut self, event: ActionEvent<'_>, stamp: AuditStamp<'_>) -> ApplyResult {
        let now = stamp.timestamp;
        let (status, had_ended) = (self.status(), self.has_ended());
        let effect = match event {
            ActionEvent::Start { policy, confirmed } => {
                Ok(self.handle_start(policy, confirmed, now))
            }
            ActionEvent::AlreadyInstalled => Ok(self.handle_already_installed(now)),
            ActionEvent::Skip(reason) => Ok(self.handle_skip(reason, now)),
            ActionEvent::InstalledOffline => Ok(self.handle_offline_installation(now)),
            ActionEvent::Fetch(id) => self.handle_fetch(id, now),
            ActionEvent::Download(file_name) => Ok(self.handle_download(file_name, now)),
            ActionEvent::Feedback { id, feedback, is_newest_action } => {
                self.handle_feedback(id, feedback, is_newest_action, now)
            }
            ActionEvent::LateResult { id, feedback, is_fallback } => {
                Ok(self.handle_late_result(id, feedback, is_fallback, now))
            }
            ActionEvent::EarlierResult(details) => Ok(self.handle_earlier_result(details, now)),
            ActionEvent::Fallback { details, may_retry } => {
                Ok(self.handle_fallback(details, may_retry, now))
            }
            ActionEvent::FetchCancel(id) => self.handle_cancel_fetch(id, now),
            ActionEvent::CancelFeedback(id, feedback) => {
                self.handle_cancel_feedback(id, feedback, now)
            }
            ActionEvent::Confirm { confirmed, details } => {
                self.handle_confirmation(confirmed, details, now)
            }
            ActionEvent::AutoConfirm => Ok(self.handle_auto_confirmation(now)),
            ActionEvent::OfferRetry(id) => Ok(self.handle_retry_offer(id)),
            ActionEvent::Admit(permit) => Ok(self.handle_admission(permit, now)),
            ActionEvent::Poll => Ok(self.handle_poll(now)),
            ActionEvent::Attributes { has_expected_version } => {
                Ok(self.handle_attributes(has_expected_version, now))
            }
            ActionEvent::LaterInstallation => Ok(self.handle_later_installation()),
            ActionEvent::Offline => Ok(self.handle_offline_device()),
            ActionEvent::Exclude => {
                self.safety.omission = Some(Omission::Excluded);
                Ok(self.disable_retry())
            }
            ActionEvent::HoldRetry(hold_reason) => Ok(self.handle_retry_hold(hold_reason)),
            ActionEvent::Tick(activity) => Ok(self.handle_tick(activity, now)),
            ActionEvent::Cancel(reason) => self.handle_cancel(reason, now),
            ActionEvent::ForceQuit => self.handle_force_quit(now),
            ActionEvent::Withdraw(reason) => self.handle_withdraw(reason, now),
            ActionEvent::Revoke(reason) => self.handle_revoke(reason, now),
            ActionEvent::DisableRetry => Ok(self.disable_retry()),
            ActionEvent::Force => self.handle_force(now),
            ActionEvent::Retry(request) => self.handle_manual_retry(request, stamp),
        }?;
        self.update_safety_state(event, effect, now);
        let is_passive_event = event.is_passive() || had_ended;
        if effect.is_some() || status != self.status() || !is_passive_event {
            self.audit.record_modification(stamp);
        }
        Ok(effect)
    }

    pub fn status(&self) -> Status {
        self.state.status()
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.state, ActionState::Scheduled | ActionState::Ended(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, ActionState::Ended(_))
    }

    /// Returns whether the device is executing an attempt that satisfies `spec`. An attempt that
    /// has not begun qualifies only if `spec` has the same maintenance window and the action has no
    /// action source that could hold it.
    pub fn is_executing_spec(&self, spec: &ActionSpec) -> bool {
        let ActionState::Attempt(attempt) = &self.state else { return false };
        let would_delay = !attempt.has_begun()
            && (self.spec.schedule.window != spec.schedule.window || self.origin.is_some());
        self.spec.satisfies_spec(spec)
            && !self.is_canceling()
            && attempt.is_known_to_device()
            && !would_delay
    }

    pub fn current_attempt(&self) -> Option<&Attempt> {
        match &self.state {
            ActionState::Attempt(attempt) => Some(attempt),
            _ => None,
        }
    }

    /// Returns whether the device may have started to install the current attempt.
    pub fn has_begun(&self) -> bool {
        let may_install = !self.spec.schedule.is_download_only() || self.is_awaiting_reboot();
        may_install && self.current_attempt().is_some_and(Attempt::has_begun)
    }

    pub fn is_awaiting_reboot(&self) -> bool {
        self.current_attempt().is_some_and(|attempt| attempt.awaiting_reboot)
    }

    pub fn compute_instructions(&self, now: Timestamp) -> DeploymentInstructions {
        if self.is_awaiting_reboot() {
            return DeploymentInstructions::SKIP;
        }
        self.spec.schedule.compute_instructions(self.id, now)
    }

    pub fn is_canceling(&self) -> bool {
        self.status() == Status::Canceling
    }

    /// Returns whether the action was canceled or replaced, even if the device has not stopped.
    pub fn is_withdrawn(&self) -> bool {
        matches!(self.status(), Status::Canceling | Status::Canceled)
            || self.current_attempt().is_some_and(|attempt| attempt.is_last)
    }

    pub fn has_failed(&self) -> bool {
        !self.retries.history.is_empty()
    }

    /// Returns the latest failed attempt if the action is active, or if `is_newest` is set and the
    /// action ended in `error`.
    pub fn find_unresolved_failure(&self, is_newest: bool) -> Option<&EndedAttempt> {
        let is_unresolved = self.is_active()
            || (is_newest && matches!(self.state, ActionState::Ended(TerminalState::Error(_))));
        self.retries.find_last_failure().filter(|_| is_unresolved)
    }

    /// Returns `None` if the action has no retry policy and has never failed.
    pub fn retry_state(&self) -> Option<RetryState> {
        (self.retries.policy.is_some() || self.has_failed()).then(|| self.state.retry_state())
    }

    pub fn is_exhausted(&self) -> bool {
        self.retry_state() == Some(RetryState::Exhausted)
    }

    pub fn next_retry_at(&self) -> Option<Timestamp> {
        match self.state {
            ActionState::Waiting(pending_retry) => Some(pending_retry.until),
            _ => None,
        }
    }

    pub fn hold_reason(&self) -> Option<HoldReason> {
        match self.state {
            ActionState::Waiting(pending_retry) => pending_retry.hold_reason,
            _ => None,
        }
    }

    /// Returns whether `id` identifies an attempt of this action. A scheduled action has no
    /// attempts.
    pub fn has_attempt(&self, id: AttemptId) -> bool {
        (self.attempt_id == id && self.state != ActionState::Scheduled)
            || self.retries.history.iter().any(|ended_attempt| ended_attempt.device_action_id == id)
    }

    /// Returns all ended attempts. An action that never failed stores no history, so its only
    /// attempt is derived from its terminal state.
    pub fn list_ended_attempts(&self) -> Vec<EndedAttempt> {
        match self.state {
            ActionState::Ended(terminal_state) if !self.has_failed() => {
                let ended_at = self.audit.last_modified_at;
                let only_attempt =
                    EndedAttempt::new(1, self.attempt_id, terminal_state.outcome(), ended_at);
                let succeeded = only_attempt.outcome == Outcome::Succeeded;
                vec![EndedAttempt {
                    status_code: self.last_status_code.filter(|_| succeeded),
                    ..only_attempt
                }]
            }
            _ => self.retries.history.clone(),
        }
    }

    fn find_current_attempt_mut(&mut self, id: AttemptId) -> Option<&mut Attempt> {
        match &mut self.state {
            ActionState::Attempt(attempt) if self.attempt_id == id => Some(attempt),
            _ => None,
        }
    }
}
