//! Verifies that a device is still alive after its update, and detects devices that go silent.

use super::state::{ActionState, InactivityTimer, TerminalState};
use super::{Action, ActionEffect, ActionEvent, DeviceActivity};
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::safety::{ExpectedVersion, POLLS_PER_TIMEOUT, VerificationRule};
use crate::domain::string_enum::string_enum;
use crate::domain::time::{Duration, MINUTE, SECOND, Timestamp};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Some clients poll during a download, so a shorter interval would multiply their polls.
const MIN_SLEEP_WHILE_INSTALLING: Duration = MINUTE;

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum Verification {
        Pending = "pending",
        Verified = "verified",
        /// The device has shown no sign of life in time, during the attempt or after its success.
        Silent = "silent",
        Fallback = "fallback",
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingVerification {
    /// The time from which a poll verifies the installation.
    due_at: Timestamp,
    attributes_reported_at: Option<Timestamp>,
}

/// What the verification of a target's actions requires of a poll. It is stored as JSON in the
/// target's row, so changing a serialized field name requires a migration.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct PollCheck {
    /// The time from which a poll changes an action.
    pub due_at: Option<Timestamp>,
    pub max_sleep: Option<Duration>,
    /// Applies to the response that tells the device to install. A client that sleeps after the
    /// installation uses that interval, so it determines how soon the success is verified.
    pub max_install_sleep: Option<Duration>,
    /// The time from which a poll requests the attributes again. SWUpdate and Zephyr poll
    /// immediately after sending them, so a permanent request would make them loop.
    pub request_attributes_at: Option<Timestamp>,
}

impl PollCheck {
    /// Returns the check that satisfies both `self` and `other`.
    pub fn merge(self, other: Self) -> Self {
        fn select_min<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        Self {
            due_at: select_min(self.due_at, other.due_at),
            max_sleep: select_min(self.max_sleep, other.max_sleep),
            max_install_sleep: select_min(self.max_install_sleep, other.max_install_sleep),
            request_attributes_at: select_min(
                self.request_attributes_at,
                other.request_attributes_at,
            ),
        }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at.is_some_and(|due_at| due_at <= now)
    }
}

impl Action {
    /// Returns `None` without a verification rule, and while there is nothing to verify.
    pub fn verification(&self) -> Option<Verification> {
        self.verification_rule()?;
        match self.state {
            _ if self.safety.silent_since.is_some() => Some(Verification::Silent),
            _ if self.safety.pending_verification.is_some() => Some(Verification::Pending),
            ActionState::Ended(TerminalState::Installed | TerminalState::Downloaded) => {
                Some(Verification::Verified)
            }
            _ => (self.retries.find_last_failure()?.cause == Some(FailureCause::Fallback))
                .then_some(Verification::Fallback),
        }
    }

    /// Returns the version that the device must report, if the action installed its set.
    pub fn expected_version(&self) -> Option<&ExpectedVersion> {
        self.verification_rule()?.version.as_ref().filter(|_| self.is_verification_open())
    }

    /// Returns whether a later poll or attribute can change the verification of the ended action.
    pub fn is_verification_open(&self) -> bool {
        self.safety.pending_verification.is_some() || self.safety.is_version_seen
    }

    pub fn compute_poll_check(&self) -> PollCheck {
        let is_absent = self.is_straggler() || self.safety.silent_since.is_some();
        let mut check =
            PollCheck { due_at: is_absent.then_some(Timestamp::EPOCH), ..PollCheck::default() };
        let Some(rule) = self.verification_rule() else { return check };
        let max_sleep = (rule.timeout / POLLS_PER_TIMEOUT).max(SECOND);
        if let Some(pending) = self.safety.pending_verification {
            let sleep = rule.delay.clamp(SECOND, max_sleep);
            check.max_sleep = (!is_absent).then_some(sleep);
            check.due_at =
                check.due_at.or(Some(pending.due_at)).filter(|_| !self.is_awaiting_version());
            check.request_attributes_at =
                pending.attributes_reported_at.map(|reported_at| reported_at + sleep / 2);
        } else if self.safety.silence_timer.is_some() || self.occupies_device() {
            check.max_sleep = Some(max_sleep);
            check.max_install_sleep =
                (!self.safety.is_slot_expired).then(|| rule.delay.max(MIN_SLEEP_WHILE_INSTALLING));
        }
        check
    }

    /// Verifies a pending or silent installation if it is due.
    pub(super) fn handle_poll(&mut self, now: Timestamp) -> Option<ActionEffect> {
        let can_verify = !self.is_awaiting_version();
        let is_silent = self.safety.silent_since.is_some();
        self.safety
            .pending_verification
            .take_if(|pending| can_verify && (is_silent || now >= pending.due_at));
        None
    }

    /// No poll reaches the action once it is not the installed one, so it would become silent.
    pub(super) fn handle_later_installation(&mut self) -> Option<ActionEffect> {
        self.safety.pending_verification = None;
        None
    }

    pub(super) fn handle_attributes(
        &mut self,
        has_expected_version: bool,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        self.safety.is_version_seen |= has_expected_version;
        if let Some(pending) = &mut self.safety.pending_verification {
            pending.attributes_reported_at = Some(now);
        }
        self.handle_poll(now)
    }

    /// Derives the verification state after `event`, which completed an installation if
    /// `is_installation` is set.
    pub(super) fn update_verification(
        &mut self,
        event: ActionEvent<'_>,
        is_installation: bool,
        now: Timestamp,
    ) {
        let timing = self.verification_rule().map(|rule| (rule.delay, rule.timeout));
        let (is_active, is_installed) =
            (self.is_active(), self.state == ActionState::Ended(TerminalState::Installed));
        let safety = &mut self.safety;
        if is_installation || !is_installed {
            safety.is_version_seen = false;
            safety.pending_verification = timing.filter(|_| is_installation).map(|(delay, _)| {
                PendingVerification { due_at: now + delay, attributes_reported_at: None }
            });
        }
        let is_monitored = safety.pending_verification.is_some() || (is_active && safety.has_begun);
        let timeout = timing.filter(|_| is_monitored).map(|(_, timeout)| timeout);
        if timeout.is_none() || is_installation || (is_active && event.is_sign_of_life()) {
            (safety.silent_since, safety.silence_timer) = (None, None);
        }
        if let Some(timeout) = timeout.filter(|_| safety.silent_since.is_none()) {
            safety
                .silence_timer
                .get_or_insert(InactivityTimer { since: now, check_at: now + timeout });
        }
    }

    pub(super) fn check_silence_timeout(&mut self, activity: &DeviceActivity<'_>, now: Timestamp) {
        let (Some(timer), Some(rule)) = (self.safety.silence_timer, self.verification_rule())
        else {
            return;
        };
        if now < timer.check_at {
            return;
        }
        // Once the verification is due, only a poll that verifies it counts.
        let active_at = match self.safety.pending_verification {
            Some(pending) => activity.polled_at.min(Some(pending.due_at)),
            None => activity.polled_at.max(activity.downloaded_at),
        };
        let since = active_at.map_or(timer.since, |active_at| active_at.max(timer.since));
        let check_at = since + activity.extend_by_outages(since, rule.timeout);
        self.safety.silence_timer = (now < check_at).then_some(InactivityTimer { since, check_at });
        self.safety.silent_since = (now >= check_at).then_some(now);
    }

    fn verification_rule(&self) -> Option<&VerificationRule> {
        self.safety.limits.as_ref()?.verification.as_ref()
    }

    fn is_awaiting_version(&self) -> bool {
        self.expected_version().is_some() && !self.safety.is_version_seen
    }
}
