//! Locks, loads and saves action sources: rollouts and auto-assignments.

pub mod details;
pub mod exclusions;
pub mod gates;
pub mod group_chunks;
pub mod members;
mod rows;
pub mod set_breakers;
pub mod target_filters;
pub mod target_matching;

use super::database::{load_locked, with_backend};
use super::entity::group_by_key;
use super::schema::{rollout_groups, sources};
use super::sql::bulk::RowChanges;
use super::sql::in_list::InListMethods;
use super::{Conn, Result};
use crate::domain::action::ActionOrigin;
use crate::domain::action_source::admission::{Gate, GateKey};
use crate::domain::action_source::{ActionSource, ActionSourceKind, ActionSources, SourceStatus};
use crate::domain::ids::{GroupId, SourceId, TenantId};
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use diesel::dsl::not;
use diesel::prelude::*;
use gates::GateChange;
use rows::{GroupRow, SourceRow, build_sources};
use std::collections::HashMap;

/// Action sources whose rows are locked until the transaction ends.
#[derive(Default)]
pub struct LockedSources {
    pub sources: ActionSources,
    stored: ActionSources,
}

impl LockedSources {
    /// Locks and loads the sources in `origins` with only the rollout groups referenced there, and
    /// the sources in `full_source_ids` with all groups.
    ///
    /// To prevent deadlocks, call this at most once per transaction, after locking the targets.
    pub fn new(
        conn: &mut Conn,
        origins: &[ActionOrigin],
        full_source_ids: &[SourceId],
    ) -> Result<Self> {
        if origins.is_empty() && full_source_ids.is_empty() {
            return Ok(Self::default());
        }
        let ids = origins.iter().map(|origin| origin.source).chain(full_source_ids.iter().copied());
        let query = sources::table.filter(sources::id.in_list(ids)).order(sources::id);
        let rows: Vec<SourceRow> = load_locked!(conn, query.select(SourceRow::as_select()))?;
        let mut loaded_sources = build_sources(conn, rows)?;
        let partial_origins =
            origins.iter().filter(|origin| !full_source_ids.contains(&origin.source));
        load_groups(
            conn,
            &mut loaded_sources,
            full_source_ids,
            partial_origins.filter_map(|origin| origin.group).collect(),
        )?;
        let sources: ActionSources = loaded_sources.into_iter().collect();
        Ok(Self { stored: sources.clone(), sources })
    }

    /// Returns each modified source as it was loaded and as it is now.
    pub fn iter_changes(&self) -> impl Iterator<Item = (&ActionSource, &ActionSource)> {
        self.stored
            .0
            .values()
            .zip(self.sources.0.values())
            .filter(|(stored, source)| stored != source)
    }

    /// Writes the modified sources, and returns the gates that the caller must save. Removes a
    /// deleted source's row once no action references it.
    pub fn save_changes(&self, conn: &mut Conn) -> Result<Vec<GateChange>> {
        let (mut source_rows, mut group_rows) = (RowChanges::default(), RowChanges::default());
        let mut gate_changes = Vec::new();
        for (stored, source) in self.iter_changes() {
            let is_removed =
                source.status == SourceStatus::Deleted && source.counts.count_all_actions() == 0;
            let gate = if is_removed { Gate::default() } else { source.compute_gate() };
            if gate != stored.compute_gate() {
                gate_changes.push(GateChange {
                    tenant: source.tenant,
                    key: GateKey::Source(source.id),
                    gate,
                });
            }
            if is_removed {
                diesel::delete(sources::table.find(source.id)).execute(conn)?;
                continue;
            }
            source_rows.record_change(Some(SourceRow::new(stored)?), SourceRow::new(source)?);
            for (index, group) in source.groups.iter().enumerate() {
                let before = stored.groups.get(index);
                if before != Some(group) {
                    let before =
                        before.map(|before| GroupRow::new(source.id, before)).transpose()?;
                    group_rows.record_change(before, GroupRow::new(source.id, group)?);
                }
            }
        }
        source_rows.write_rows(conn)?;
        group_rows.write_rows(conn)?;
        Ok(gate_changes)
    }
}

/// Inserts `source` without its rollout groups, whose ids are derived from the returned id.
pub fn insert_source(conn: &mut Conn, source: &ActionSource) -> Result<SourceId> {
    let insert =
        diesel::insert_into(sources::table).values(SourceRow::new(source)?).returning(sources::id);
    let id = with_backend!(conn => insert.get_result(conn))?;
    let (key, gate) = (GateKey::Source(id), source.compute_gate());
    let change =
        (gate != Gate::default()).then_some(GateChange { tenant: source.tenant, key, gate });
    gates::save_gates(conn, change.into_iter().collect())?;
    Ok(id)
}

/// Loads the action sources `ids` without their rollout groups, oldest first.
pub fn load_sources_without_groups(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = SourceId>,
) -> Result<Vec<ActionSource>> {
    let ids: Vec<SourceId> = ids.into_iter().collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let query = sources::table.filter(sources::id.in_list(ids)).order(sources::id);
    let rows: Vec<SourceRow> = query.select(SourceRow::as_select()).load(conn)?;
    build_sources(conn, rows)
}

pub fn load_sources_with_groups(conn: &mut Conn, ids: &[SourceId]) -> Result<Vec<ActionSource>> {
    let mut loaded_sources = load_sources_without_groups(conn, ids.iter().copied())?;
    load_groups(conn, &mut loaded_sources, ids, Vec::new())?;
    Ok(loaded_sources)
}

fn load_groups(
    conn: &mut Conn,
    sources: &mut [ActionSource],
    full_source_ids: &[SourceId],
    group_ids: Vec<GroupId>,
) -> Result<()> {
    let groups = rollout_groups::table.select(GroupRow::as_select()).order(rollout_groups::id);
    let mut rows: Vec<GroupRow> = Vec::new();
    if !full_source_ids.is_empty() {
        rows = groups
            .filter(rollout_groups::source_id.in_list(full_source_ids.iter().copied()))
            .load(conn)?;
    }
    if !group_ids.is_empty() {
        rows.extend(groups.filter(rollout_groups::id.in_list(group_ids)).load::<GroupRow>(conn)?);
    }
    let mut rows: HashMap<SourceId, Vec<GroupRow>> =
        group_by_key(rows.into_iter().map(|row| (row.source_id, row)));
    for source in sources {
        source.groups = rows
            .remove(&source.id)
            .iter()
            .flatten()
            .map(GroupRow::to_rollout_group)
            .collect::<Result<_>>()?;
    }
    Ok(())
}

/// Lists the action sources of all tenants whose next scheduler step is due at `now`.
pub fn list_due_sources(conn: &mut Conn, now: Timestamp) -> Result<Vec<SourceId>> {
    Ok(sources::table.filter(sources::due_at.le(now)).select(sources::id).load(conn)?)
}

/// Whether a running action source with `safety` has a timer, such as its search for stragglers.
pub fn has_pending_timers(conn: &mut Conn) -> Result<bool> {
    let running = sources::table.filter(sources::status.eq(SourceStatus::Running));
    let query = running.filter(sources::due_at.is_not_null()).filter(sources::safety.is_not_null());
    Ok(query.select(sources::id).first::<SourceId>(conn).optional()?.is_some())
}

/// Lists the action sources of all tenants that match new and changed targets, oldest first and
/// without rollout groups.
pub fn list_watching_sources(conn: &mut Conn) -> Result<Vec<ActionSource>> {
    let is_active =
        sources::status.eq(SourceStatus::Starting).or(sources::status.eq(SourceStatus::Running));
    let ids: Vec<SourceId> = sources::table.filter(is_active).select(sources::id).load(conn)?;
    Ok(load_sources_without_groups(conn, ids)?
        .into_iter()
        .filter(ActionSource::is_matching_targets)
        .collect())
}

/// Lists the rollouts of all tenants that have `status`, without their rollout groups.
pub fn list_rollouts_in_status(conn: &mut Conn, status: SourceStatus) -> Result<Vec<ActionSource>> {
    let rollouts = sources::table.filter(sources::kind.eq(ActionSourceKind::Rollout));
    let ids: Vec<SourceId> =
        rollouts.filter(sources::status.eq(status)).select(sources::id).load(conn)?;
    load_sources_without_groups(conn, ids)
}

pub fn list_unfinished_sources(conn: &mut Conn, tenant: TenantId) -> Result<Vec<SourceId>> {
    let terminal_statuses = SourceStatus::TERMINAL.map(StringEnum::as_str);
    let open = sources::table
        .filter(sources::tenant_id.eq(tenant))
        .filter(not(sources::status.in_text_list(terminal_statuses)));
    Ok(open.select(sources::id).load(conn)?)
}
