//! The instruction in a poll response. It is stored in the target's row, so a poll is one read.
//!
//! It is stored as JSON, so changing a serialized field name requires a migration.

use super::action::Action;
use super::action::spec::{HandlingType, InstallSchedule};
use super::action::state::ActionState;
use super::ids::{ActionId, AttemptId};
use super::settings::Settings;
use super::time::{Duration, Timestamp};
use serde::{Deserialize, Serialize};

const MIN_RETRY_SLEEP: Duration = Duration::from_secs(5);
/// Maximum polling interval while a retry is possible. A client reads the interval before it
/// installs, so a longer interval would delay the retry.
pub(super) const MAX_SLEEP_WHILE_RETRYABLE: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PollInstruction {
    Confirm(AttemptId),
    Cancel(AttemptId),
    Install {
        id: AttemptId,
        action: ActionId,
        #[serde(default, skip_serializing_if = "InstallSchedule::is_default")]
        #[serde(rename = "timing")]
        schedule: InstallSchedule,
        retryable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_sleep: Option<Duration>,
    },
    /// Offers the deployment with `update: skip`. SWUpdate reports its result after a reboot only
    /// if a deployment is offered.
    AwaitResult {
        id: AttemptId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_sleep: Option<Duration>,
    },
    /// Offers no action until the retry is due at `until`.
    Wait {
        until: Timestamp,
    },
    /// Offers no action until the action source admits the due retry.
    Held,
}

impl PollInstruction {
    pub fn from_action(action: &Action) -> Option<Self> {
        let (id, max_sleep) = (action.attempt_id, action.compute_max_sleep());
        Some(match &action.state {
            ActionState::Unconfirmed => Self::Confirm(id),
            ActionState::Attempt(attempt) if attempt.awaiting_reboot => {
                Self::AwaitResult { id, max_sleep }
            }
            ActionState::Attempt(_) if action.is_canceling() => Self::Cancel(id),
            ActionState::Attempt(attempt) => Self::Install {
                id,
                action: action.id,
                schedule: action.spec.schedule.clone(),
                retryable: action.retries.has_remaining_automatic_retries() && !attempt.is_last,
                max_sleep,
            },
            ActionState::Waiting(pending_retry) if pending_retry.hold_reason.is_some() => {
                Self::Held
            }
            ActionState::Waiting(pending_retry) => Self::Wait { until: pending_retry.until },
            ActionState::Scheduled | ActionState::Ended(_) => return None,
        })
    }

    /// Returns whether a poll at `now` may modify the action and must therefore lock it.
    pub fn is_outdated(&self, now: Timestamp) -> bool {
        match self {
            Self::Wait { until } => *until <= now,
            Self::Held => true,
            Self::Install { action, schedule, .. } => schedule.has_window_expired(*action, now),
            Self::Confirm(_) | Self::Cancel(_) | Self::AwaitResult { .. } => false,
        }
    }

    /// Returns the time until the device's next poll, which is at most `interval`.
    pub fn compute_sleep_duration(
        instruction: Option<&Self>,
        interval: Duration,
        settings: &Settings,
        now: Timestamp,
    ) -> Duration {
        let preferred_sleep = match instruction {
            Some(Self::Wait { until }) => Some((*until - now).max(MIN_RETRY_SLEEP)),
            Some(Self::Held) => Some(MAX_SLEEP_WHILE_RETRYABLE),
            Some(Self::Install { action, schedule, retryable, .. }) => {
                match schedule
                    .window
                    .as_ref()
                    .and_then(|window| window.find_occurrence(*action, now))
                {
                    Some(occurrence) if now < occurrence.start => {
                        Some(settings.compute_sleep_before_window(occurrence.start - now))
                    }
                    _ => {
                        let is_installable = schedule.compute_instructions(*action, now).update
                            != HandlingType::Skip;
                        (*retryable && is_installable).then_some(MAX_SLEEP_WHILE_RETRYABLE)
                    }
                }
            }
            _ => None,
        };
        let max_sleep = match instruction {
            Some(Self::Install { max_sleep, .. } | Self::AwaitResult { max_sleep, .. }) => {
                *max_sleep
            }
            _ => None,
        };
        preferred_sleep.into_iter().chain(max_sleep).fold(interval, Duration::min)
    }
}
