//! Queries for the retry, target and action source gauges in the metrics, across all tenants.

use crate::domain::action_source::{ActionSource, SourceStatus};
use crate::domain::ids::SourceId;
use crate::domain::retry::RetryState;
use crate::domain::time::Timestamp;
use crate::store::action_sources::load_sources_without_groups;
use crate::store::schema::{actions, gates, sightings, sources, targets};
use crate::store::{Conn, Result};
use diesel::dsl::exists;
use diesel::prelude::*;

/// A breaker stays open until a download succeeds, so it counts only while it has an action to hold.
pub fn count_open_breakers(conn: &mut Conn) -> Result<i64> {
    let direct_retries = actions::table
        .filter(actions::failure_cause.is_not_null().and(actions::next_retry_at.is_not_null()))
        .filter(actions::source_id.is_null().and(actions::set_id.nullable().eq(gates::set_id)));
    let set_gates = gates::table.filter(gates::set_id.is_not_null()).filter(exists(direct_retries));
    let set_count: i64 = set_gates.count().get_result(conn)?;
    let ids: Vec<SourceId> =
        sources::table.filter(sources::breaker_open).select(sources::id).load(conn)?;
    let mut open_sources = load_sources_without_groups(conn, ids)?;
    open_sources
        .retain(|source| !source.is_withdrawn() && source.counts.count_unresolved_actions() > 0);
    Ok(set_count + open_sources.len() as i64)
}

pub fn list_running_and_paused_sources(conn: &mut Conn) -> Result<Vec<ActionSource>> {
    let has_status = |status: SourceStatus| sources::status.eq(status);
    let condition = has_status(SourceStatus::Running).or(has_status(SourceStatus::Paused));
    let ids: Vec<SourceId> = sources::table.filter(condition).select(sources::id).load(conn)?;
    load_sources_without_groups(conn, ids)
}

pub fn count_uncertain_targets(conn: &mut Conn) -> Result<i64> {
    Ok(targets::table.filter(targets::installed_uncertain).count().get_result(conn)?)
}

/// Returns the earliest due time of a held retry whose device has polled since `polled_since`.
pub fn find_earliest_held_retry_time(
    conn: &mut Conn,
    polled_since: Timestamp,
) -> Result<Option<Timestamp>> {
    let held = actions::table
        .inner_join(sightings::table.on(sightings::target_id.eq(actions::target_id)))
        .filter(actions::failure_cause.is_not_null())
        .filter(actions::retry_state.eq(RetryState::Held))
        .filter(sightings::polled_at.ge(polled_since));
    Ok(held.select(diesel::dsl::min(actions::next_retry_at)).get_result(conn)?)
}
