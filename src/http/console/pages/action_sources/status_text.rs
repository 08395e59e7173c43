//! The sentences that explain why an action source is paused, or what it waits for.

use crate::domain::action_source::pause::PauseReason;
use crate::domain::action_source::rollout_group::{GroupDefinition, GroupStatus};
use crate::domain::action_source::waiting_for::WaitingFor;
use crate::domain::action_source::{ActionSource, Command, SourceStatus};
use crate::domain::audit::AuditStamp;
use crate::domain::time::Timestamp;
use crate::http::console::widgets::{format_number, format_quantity};

/// Returns the CSS class and text of the callout for a paused source, or `None` if not paused.
pub fn describe_pause(source: &ActionSource, now: Timestamp) -> Option<(&'static str, String)> {
    let latest_group = source.find_last_started_group();
    let (tone, cause) = match source.current_pause()?.reason {
        PauseReason::Operator => ("waiting", "An operator paused it.".to_owned()),
        PauseReason::ErrorThreshold => {
            let failed_group =
                source.groups.iter().rfind(|group| group.status == GroupStatus::Error);
            let GroupDefinition { name, conditions, .. } = &failed_group?.definition;
            let percent = conditions.error_percent;
            (
                "bad",
                format!(
                    "Over {percent}% of {name} failed, so the rollout was paused automatically."
                ),
            )
        }
        PauseReason::SuccessThreshold => {
            let GroupDefinition { name, conditions, .. } = &latest_group?.definition;
            let percent = conditions.success_percent;
            (
                "bad",
                format!(
                    "The rollout was paused automatically, because {name} cannot reach {percent}% success."
                ),
            )
        }
        PauseReason::FailureRate => {
            let counts = describe_failure_counts(source);
            (
                "bad",
                format!(
                    "It was paused automatically, because the failure rate exceeded its limit. {counts}"
                ),
            )
        }
        PauseReason::Silence => {
            let counts = describe_failure_counts(source);
            (
                "bad",
                format!(
                    "It was paused automatically, because too many devices have stopped polling, and it resumes when enough of them return. {counts}"
                ),
            )
        }
        PauseReason::SuccessAction => {
            let name = &latest_group?.definition.name;
            ("waiting", format!("The rollout paused as planned, after {name} succeeded."))
        }
    };
    let mut resumed = source.clone();
    resumed.apply_command(Command::Resume, AuditStamp { username: "", timestamp: now }).ok()?;
    let next_group = resumed.find_last_started_group();
    let effect = match next_group.filter(|next_group| {
        latest_group.is_some_and(|latest_group| latest_group.id != next_group.id)
    }) {
        Some(next_group) => {
            format!("Resuming offers the update again, and starts {}.", next_group.definition.name)
        }
        None => "Resuming offers the update again.".to_owned(),
    };
    let hold_explanation =
        "Devices that have not begun the update are not offered it, but still count as updating.";
    Some((tone, format!("{cause} {hold_explanation} {effect}")))
}

fn describe_failure_counts(source: &ActionSource) -> String {
    let counts = &source.counts;
    format!(
        "Of {} that began, {} failed and {} went silent.",
        format_quantity(counts.begun, "target"),
        format_number(counts.failing_reported + counts.failing_timed_out),
        format_number(counts.failing_silent)
    )
}

/// Returns what a running `source` waits for and which limits hold it, or `None` if nothing applies.
pub fn describe_wait(source: &ActionSource, now: Timestamp) -> Option<String> {
    if source.status != SourceStatus::Running {
        return None;
    }
    let (gate, waiting_for) = (source.compute_gate(), source.compute_waiting_for());
    let subject = waiting_for.map(|waiting_for| match waiting_for {
        WaitingFor::Retries if source.is_waiting_for_retries() => {
            "The next group waits until the retries of a running group have shown that the release works.".into()
        }
        WaitingFor::Retries => "The rollout waits for the retries of failed updates.".into(),
        WaitingFor::Successes => "The rollout waits for devices to install the update.".into(),
        WaitingFor::Verification => format!(
            "The rollout waits for {} to reconnect after the update.",
            format_quantity(source.counts.verifying, "device")
        ),
        WaitingFor::RampUp => {
            "The rollout waits for the results of the current ramp-up step before more targets begin.".into()
        }
        WaitingFor::Soak => "The next group waits for the soak time to end.".to_owned(),
    });
    let is_ramp_up_relevant =
        matches!(waiting_for, Some(WaitingFor::RampUp | WaitingFor::Successes))
            || gate.is_ramp_up_full;
    let ramp_up =
        source.compute_ramp_up_progress().filter(|_| is_ramp_up_relevant).map(|progress| {
            format!(
                "The ramp-up allows {}, and {} began.",
                format_quantity(progress.limit, "target"),
                format_number(progress.begun)
            )
        });
    let breaker = gate.breaker.map(|breaker| {
        let held =
            if breaker.holds_first_attempts() { "first attempts and retries" } else { "retries" };
        format!("The circuit breaker is open, and holds {held}.")
    });
    let concurrency = gate.is_concurrency_full.then(|| {
        format!(
            "The limit of concurrent updates is reached, with {} in progress.",
            format_number(source.counts.concurrent)
        )
    });
    let start_rate = gate.next_start_at.filter(|start_at| now < *start_at);
    let start_rate = start_rate.map(|_| "The limit of starts per minute is reached.".to_owned());
    let sentences: Vec<String> =
        [subject, ramp_up, breaker, concurrency, start_rate].into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
