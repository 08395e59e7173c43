//! Gauges. They are read from the database on each scrape, so all nodes report the same values.

use super::register_metric;
use crate::domain::action::state::Status;
use crate::domain::action::verification::Verification;
use crate::domain::action_source::counts::ActionCounts;
use crate::domain::action_source::pause::PauseReason;
use crate::domain::action_source::{ActionSource, SourceStatus};
use crate::domain::retry::RetryState;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::{Duration, Timestamp};
use crate::domain::update_status::UpdateStatus;
use crate::service::Result;
use crate::store::statistics::{retry_gauges, status_counters};
use crate::store::{Conn, action_sources, webhooks};
use prometheus::{IntGauge, IntGaugeVec, Opts, Registry};

/// A device with a held retry polls every five minutes. After this time without a poll it counts
/// as offline instead of held.
const OFFLINE_THRESHOLD: Duration = Duration::from_mins(15);

pub fn collect_gauges(conn: &mut Conn, now: Timestamp) -> Result<Registry> {
    let gauges = Registry::new();
    let register_status_gauge =
        |name: &str, help: &str, statuses: &[&str], counts: Vec<(&str, i64)>| {
            let gauge = register_gauge_vec(&gauges, name, help, &["status"]);
            for (status, count) in statuses.iter().map(|status| (*status, 0)).chain(counts) {
                gauge.with_label_values(&[status]).add(count);
            }
        };
    let register_gauge = |name: &str, help: &str, value: i64| {
        register_metric(&gauges, IntGauge::new(name, help)).set(value)
    };

    let targets = status_counters::count_targets_by_status(conn, None)?
        .into_iter()
        .map(|(status, count)| (status.as_str(), count));
    register_status_gauge(
        "harrier_targets",
        "Targets by update status.",
        UpdateStatus::NAMES,
        targets.collect(),
    );
    let actions = status_counters::count_actions_by_status(conn)?;
    let action_counts =
        actions.iter().map(|(status, _, count)| (status.as_str(), *count)).collect();
    register_status_gauge("harrier_actions", "Actions by status.", Status::NAMES, action_counts);

    let count_in_state = |retry_state| {
        actions
            .iter()
            .filter(|(_, state, _)| *state == Some(retry_state))
            .map(|group| group.2)
            .sum()
    };
    register_gauge(
        "harrier_retries_waiting",
        "Retries waiting for their delay to elapse or for the device to poll.",
        count_in_state(RetryState::Waiting),
    );
    register_gauge(
        "harrier_retries_held",
        "Retries held by a retry budget, a circuit breaker or a pause.",
        count_in_state(RetryState::Held),
    );
    let held_since = retry_gauges::find_earliest_held_retry_time(conn, now - OFFLINE_THRESHOLD)?;
    register_gauge(
        "harrier_retry_longest_hold_seconds",
        "Seconds since the due time of the oldest held retry of an online device.",
        held_since.map_or(0, |since| (now - since).as_secs().max(0)),
    );
    register_gauge(
        "harrier_retry_breakers_open",
        "Open circuit breakers that have an action to hold.",
        retry_gauges::count_open_breakers(conn)?,
    );
    register_gauge(
        "harrier_webhooks_failing",
        "Webhooks whose latest delivery failed.",
        webhooks::count_failing_webhooks(conn)?,
    );

    register_gauge(
        "harrier_targets_installed_uncertain",
        "Targets whose running distribution set may differ from the recorded installed set.",
        retry_gauges::count_uncertain_targets(conn)?,
    );

    register_safety_gauges(&gauges, &retry_gauges::list_running_and_paused_sources(conn)?);
    let running_rollouts = action_sources::list_rollouts_in_status(conn, SourceStatus::Running)?;
    let ids: Vec<_> = running_rollouts.iter().map(|rollout| rollout.id).collect();
    register_rollout_gauges(&gauges, &action_sources::load_sources_with_groups(conn, &ids)?);
    Ok(gauges)
}

/// `sources` must omit those that have ended, because their counts would never return to zero.
fn register_safety_gauges(gauges: &Registry, sources: &[ActionSource]) {
    let paused = register_gauge_vec(
        gauges,
        "harrier_rollouts_paused",
        "Paused rollouts and auto-assignments by reason.",
        &["reason"],
    );
    for reason in PauseReason::ALL {
        let count = sources.iter().filter(|source| source.pause_reason() == Some(*reason)).count();
        paused.with_label_values(&[reason.as_str()]).set(count as i64);
    }

    let mut totals = ActionCounts::default();
    sources.iter().for_each(|source| totals += source.counts);
    let verification = register_gauge_vec(
        gauges,
        "harrier_verification_actions",
        "Actions of running and paused rollouts and auto-assignments by verification.",
        &["verification"],
    );
    for (state, count) in [
        (Verification::Pending, totals.verifying),
        (Verification::Verified, totals.verified),
        (Verification::Silent, totals.silent),
        (Verification::Fallback, totals.fallbacks),
    ] {
        verification.with_label_values(&[state.as_str()]).set(count);
    }
    let help = "Stragglers of running and paused rollouts and auto-assignments.";
    register_metric(gauges, IntGauge::new("harrier_stragglers", help)).set(totals.stragglers);
}

/// The groups of `rollouts` must be loaded.
fn register_rollout_gauges(gauges: &Registry, rollouts: &[ActionSource]) {
    let actions = register_gauge_vec(
        gauges,
        "harrier_rollout_actions",
        "Actions of each running rollout by state (open or ended).",
        &["rollout", "state"],
    );
    let blocked = register_gauge_vec(
        gauges,
        "harrier_rollout_blocked",
        "Whether a soak or an open circuit breaker blocks each running rollout.",
        &["rollout", "guard"],
    );
    for rollout in rollouts {
        let (id, open_count) = (rollout.id.to_string(), rollout.counts.count_open_actions());
        let ended_count = rollout.counts.count_all_actions() - open_count;
        for (state, count) in [("open", open_count), ("ended", ended_count)] {
            actions.with_label_values(&[id.as_str(), state]).set(count);
        }
        for (guard, is_blocked) in [
            ("soak", rollout.compute_soak_end().is_some()),
            ("breaker", rollout.breaker.opened_at().is_some()),
        ] {
            blocked.with_label_values(&[id.as_str(), guard]).set(is_blocked.into());
        }
    }
}

fn register_gauge_vec(gauges: &Registry, name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register_metric(gauges, IntGaugeVec::new(Opts::new(name, help), labels))
}
