//! Timed events: attempt timeouts, budget slot expiry and the retry deadline.

use super::state::{ActionState, InactivityTimer, PendingRetry, TerminalState};
use super::status_history::StatusEntryType;
use super::{Action, ActionEffect};
use crate::domain::retry::Trigger;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::time::{Duration, HOUR, MILLISECOND, SECOND, Timestamp};
use std::ops::Range;

/// Inactivity duration after which an attempt releases its retry budget slot.
const BUDGET_SLOT_TIMEOUT: Duration = HOUR;

/// Inputs of the attempt timeout calculation that are not stored on the action.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct DeviceActivity<'a> {
    pub polled_at: Option<Timestamp>,
    pub downloaded_at: Option<Timestamp>,
    /// Whether a paused action source withholds the attempt from the device.
    pub is_held: bool,
    /// The time ranges in which no server node was handling requests.
    pub outages: &'a [Range<Timestamp>],
}

impl DeviceActivity<'_> {
    /// Returns `timeout` plus the time since `since` in which no node was handling requests.
    pub fn extend_by_outages(&self, since: Timestamp, timeout: Duration) -> Duration {
        let compute_overlap =
            |outage: &Range<Timestamp>| (outage.end - outage.start.max(since)).max(Duration::ZERO);
        timeout + self.outages.iter().map(compute_overlap).sum::<Duration>()
    }

    /// Returns the time since which nodes have handled requests for a total of `uptime`. `outages`
    /// must be in chronological order.
    pub fn subtract_uptime(&self, now: Timestamp, uptime: Duration) -> Timestamp {
        self.outages.iter().rev().fold(now - uptime, |cutoff, outage| {
            if cutoff < outage.end { cutoff - (outage.end - outage.start) } else { cutoff }
        })
    }
}

impl Action {
    /// Returns the earliest time at which `ActionEvent::Tick` can change this action.
    pub fn compute_due_time(&self) -> Option<Timestamp> {
        let safety_timers =
            [self.safety.slot_timer, self.safety.silence_timer].into_iter().flatten();
        safety_timers.map(|timer| timer.check_at).chain(self.compute_retry_due_time()).min()
    }

    /// Returns the time at which the maintenance window has been open for `duration` since `since`,
    /// or `None` if its schedule ends before then.
    pub(super) fn add_installable_time(
        &self,
        since: Timestamp,
        duration: Duration,
    ) -> Option<Timestamp> {
        match &self.spec.schedule.window {
            Some(window) => window.add_open_duration(self.id, since, duration),
            None => Some(since + duration),
        }
    }

    /// Like [`Self::compute_due_time`], for the timers of the retry policy only.
    pub fn compute_retry_due_time(&self) -> Option<Timestamp> {
        match &self.state {
            ActionState::Attempt(attempt) => {
                let slot_expires_at = attempt
                    .budget_slot_renewed_at
                    .map(|renewed_at| renewed_at + BUDGET_SLOT_TIMEOUT);
                attempt
                    .inactivity_timer
                    .map(|timer| timer.check_at)
                    .into_iter()
                    .chain(slot_expires_at)
                    .min()
            }
            ActionState::Waiting(PendingRetry { trigger: Trigger::Automatic, .. }) => self
                .retries
                .compute_deadline(self.audit.created_at)
                .map(|deadline| deadline + MILLISECOND),
            _ => None,
        }
    }

    /// Returns the policy's attempt timeout. A download-only action has none, because it is always
    /// offered with `update: skip`.
    fn compute_attempt_timeout(&self) -> Option<Duration> {
        let seconds = self.retries.rules()?.attempt_timeout_seconds?;
        (!self.spec.schedule.is_download_only()).then_some(seconds * SECOND)
    }

    /// Returns the maximum polling interval, half the attempt timeout, if polls reset that timeout.
    pub fn compute_max_sleep(&self) -> Option<Duration> {
        let polls_reset_timeout =
            self.is_awaiting_reboot() || self.spec.schedule.deferral_deadline().is_some();
        self.compute_attempt_timeout()
            .filter(|_| polls_reset_timeout)
            .map(|timeout| (timeout / 2).max(SECOND))
    }

    pub(super) fn restart_inactivity_timer(&mut self, now: Timestamp) {
        let timeout = self.compute_attempt_timeout();
        if let ActionState::Attempt(attempt) = &mut self.state {
            attempt.inactivity_timer =
                timeout.map(|timeout| InactivityTimer { since: now, check_at: now + timeout });
            attempt.budget_slot_renewed_at = attempt.budget_slot_renewed_at.and(Some(now));
        }
    }

    pub(super) fn handle_tick(
        &mut self,
        activity: DeviceActivity<'_>,
        now: Timestamp,
    ) -> Option<ActionEffect> {
        self.check_slot_timeout(&activity, now);
        self.check_silence_timeout(&activity, now);
        if self.compute_retry_due_time().is_none_or(|due_at| now < due_at) {
            return None;
        }
        if matches!(self.state, ActionState::Waiting(_)) {
            self.status_history.append_server_message(
                StatusEntryType::Error,
                "The deadline passed before the retry began.",
                now,
            );
            return Some(self.end_action(TerminalState::Error(Outcome::Expired), now));
        }
        let timeout = self.compute_attempt_timeout();
        let ActionState::Attempt(attempt) = &mut self.state else { return None };
        let active_at =
            activity.downloaded_at.max(activity.polled_at.filter(|_| attempt.awaiting_reboot));
        attempt.budget_slot_renewed_at = attempt
            .budget_slot_renewed_at
            .and_then(|renewed_at| active_at.max(Some(renewed_at)))
            .filter(|renewed_at| now < *renewed_at + BUDGET_SLOT_TIMEOUT);

        // While installation is optional, a poll is sufficient to reset the inactivity timer.
        let optional_until = if attempt.has_begun() {
            self.spec.schedule.deferral_deadline()
        } else {
            Some(Timestamp::MAX)
        };
        let idle_poll_at = activity.polled_at.min(optional_until);
        let activity_times = [active_at, idle_poll_at, activity.is_held.then_some(now)];
        let since = activity_times
            .into_iter()
            .flatten()
            .fold(attempt.inactivity_timer?.since, Timestamp::max);
        let timeout = timeout?;
        let times_out_at =
            self.add_installable_time(since, activity.extend_by_outages(since, timeout));
        if let ActionState::Attempt(attempt) = &mut self.state
            && times_out_at.is_none_or(|expires_at| now < expires_at)
        {
            attempt.inactivity_timer =
                times_out_at.map(|check_at| InactivityTimer { since, check_at });
            return None;
        }
        let message = format!("The device was inactive for {} s.", timeout.as_secs());
        self.status_history.append_server_message(StatusEntryType::Error, &message, now);
        self.fail_attempt(Some((FailureCause::Timeout, &message)), now)
    }
}
