//! The exit code and the status line of a release's rollout.

use super::Rollout;
use crate::client::management::{RolloutProgress, StatusCounts, VerificationCounts};
use crate::domain::action_source::SourceStatus;
use crate::domain::action_source::pause::PauseReason;
use crate::domain::audit::SYSTEM_USERNAME;
use crate::domain::string_enum::StringEnum;

const EXIT_INCOMPLETE: u8 = 3;
const EXIT_PAUSED: u8 = 4;
const EXIT_STOPPED: u8 = 5;
pub const EXIT_TIMED_OUT: u8 = 6;
const EXIT_PAUSED_AS_PLANNED: u8 = 7;

/// Returns the exit code for `--wait`, or `None` while `rollout` is in progress.
pub fn get_exit_code(rollout: &Rollout) -> Option<u8> {
    use SourceStatus::*;
    match rollout.status {
        Finished => get_finished_exit_code(&rollout.progress),
        Paused if is_paused_for(rollout, PauseReason::SuccessAction) => {
            Some(EXIT_PAUSED_AS_PLANNED)
        }
        // This includes `silence`, which never ends if the release has bricked the devices.
        Paused => Some(EXIT_PAUSED),
        ApprovalDenied | Stopping | Stopped | Deleting | Deleted => Some(EXIT_STOPPED),
        Creating | WaitingForApproval | Ready | Starting | Running => None,
    }
}

fn get_finished_exit_code(progress: &RolloutProgress) -> Option<u8> {
    let (success_count, pending_count) = match progress.verification {
        Some(counts) => (counts.verified, counts.pending),
        None => (progress.total_targets_per_status.finished, 0),
    };
    let expected_count = progress.total_targets.saturating_sub(progress.stragglers.unwrap_or(0));
    if success_count + pending_count < expected_count || progress.excluded.unwrap_or(0) > 0 {
        return Some(EXIT_INCOMPLETE);
    }
    // A straggler that returned after the rollout finished can still be pending.
    (pending_count == 0).then_some(0)
}

pub fn is_paused_for(rollout: &Rollout, reason: PauseReason) -> bool {
    rollout.pause_reason.as_deref() == Some(reason.as_str())
}

pub fn format_status_line(rollout: &Rollout) -> String {
    let waiting_for = rollout.waiting_for.as_ref().map(|reason| format!("waiting for {reason}"));
    let reason = rollout.pause_reason.clone().or(waiting_for).map(|reason| format!(" ({reason})"));
    format!(
        "Rollout {} is {}{}: {}.{}",
        rollout.id,
        rollout.status.as_str().replace('_', " "),
        reason.unwrap_or_default(),
        format_counts(&rollout.progress),
        format_rollbacks(rollout).unwrap_or_default(),
    )
}

fn format_counts(progress: &RolloutProgress) -> String {
    let StatusCounts { running, finished, error, cancelled, .. } =
        progress.total_targets_per_status;
    let VerificationCounts { silent, fallback, .. } = progress.verification.unwrap_or_default();
    let omit_zero = |count: u64| (count > 0).then_some(count);
    let counts = [
        (progress.verification.map(|counts| counts.verified), "verified"),
        (Some(running), "running"),
        (Some(error), "failed"),
        (Some(cancelled), "canceled"),
        (omit_zero(silent), "silent"),
        (omit_zero(fallback), "fallen back"),
        (progress.excluded.and_then(omit_zero), "excluded"),
        (progress.stragglers, "straggler(s)"),
    ];
    let counts: Vec<_> = counts
        .into_iter()
        .filter_map(|(count, label)| Some(format!("{} {label}", count?)))
        .collect();
    format!("{finished} of {} target(s) updated, {}", progress.total_targets, counts.join(", "))
}

fn format_rollbacks(rollout: &Rollout) -> Option<String> {
    let ids: Vec<_> = rollout.rollbacks.iter().map(i64::to_string).collect();
    let is_automatic = rollout.last_modified_by.as_deref() == Some(SYSTEM_USERNAME);
    let adverb = if is_automatic { " automatically" } else { "" };
    (!ids.is_empty())
        .then(|| format!(" It was rolled back{adverb} by rollout(s) {}.", ids.join(", ")))
}
