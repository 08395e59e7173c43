//! Writes the rows that differ between the loaded and the modified aggregates.

use super::{LoadedTarget, StoredAction, TargetAggregates};
use crate::domain::ids::{ActionId, DistributionSetId, TargetId};
use crate::domain::time::Timestamp;
use crate::store::actions::rows::{ActionRow, AttemptRow};
use crate::store::actions::safety::SafetyChanges;
use crate::store::actions::status_history::{self, StatusEntryRow};
use crate::store::schema::{action_log, actions};
use crate::store::sql::bulk::RowChanges;
use crate::store::sql::in_list::InListMethods;
use crate::store::statistics::status_counters::CounterDeltas;
use crate::store::targets::{change_queue, excluded_sets};
use crate::store::{Conn, Result};
use diesel::prelude::*;

impl TargetAggregates {
    /// Writes all changes, and appends the created, modified and deleted actions to `affected`.
    pub fn save_changes(
        mut self,
        conn: &mut Conn,
        now: Timestamp,
        affected: &mut Vec<(ActionId, TargetId, DistributionSetId)>,
    ) -> Result<()> {
        let mut target_rows = RowChanges::default();
        let mut action_rows = RowChanges::default();
        let mut attempt_rows = RowChanges::default();
        let mut log_rows = RowChanges::default();
        let mut safety_rows = SafetyChanges::default();
        let mut deltas = CounterDeltas::default();

        let mut changed_targets = Vec::new();
        for (target, LoadedTarget { row, aggregate, changed_by }) in self.loaded {
            let tenant = row.tenant_id;
            let mut updated = row.with_aggregate_state(&aggregate)?;
            if updated != row {
                if updated.is_matching_required(&row) {
                    changed_targets.push(target);
                }
                (updated.modified_at, updated.modified_by) = (now, changed_by);
                deltas.add_target_delta(tenant, row.status, -1);
                deltas.add_target_delta(tenant, updated.status, 1);
                target_rows.record_change(Some(row), updated);
            }

            for action in aggregate.actions {
                let (stored, stored_attempts, stored_safety) = match self
                    .stored_actions
                    .remove(&action.id)
                {
                    Some(StoredAction { row, attempts, safety }) => (Some(row), attempts, safety),
                    None => Default::default(),
                };
                safety_rows.record_change(&stored_safety, &action)?;
                let stored_entry_count = stored.as_ref().map_or(0, |row| row.log_length);
                let is_newest = aggregate.state.newest_action == Some(action.id);
                let row = ActionRow::new(tenant, target, &action, is_newest)?;
                if stored.as_ref().is_none_or(|stored| stored.is_modified_from(&row)) {
                    affected.push((action.id, target, action.spec.set));
                }
                stored.iter().for_each(|stored| stored.add_to_counters(&mut deltas, -1));
                row.add_to_counters(&mut deltas, 1);
                action_rows.record_change(stored, row);
                for entry in &action.status_history.unsaved_entries {
                    if entry.number <= stored_entry_count {
                        log_rows.record_overwrite(StatusEntryRow::new(action.id, entry)?)
                    } else {
                        log_rows.record_change(None, StatusEntryRow::new(action.id, entry)?)
                    }
                }
                if action.status_history.length > stored_entry_count {
                    status_history::delete_oldest_entries(
                        conn,
                        action.id,
                        action.status_history.length,
                    )?;
                }
                let to_attempt_row = |attempt| AttemptRow::new(tenant, action.id, attempt);
                let mut stored_attempts = stored_attempts.into_iter();
                for attempt in action.retries.history {
                    attempt_rows.record_change(
                        stored_attempts.next().map(to_attempt_row),
                        to_attempt_row(attempt),
                    );
                }
            }
        }
        target_rows.write_rows(conn)?;
        action_rows.write_rows(conn)?;
        attempt_rows.write_rows(conn)?;
        log_rows.write_rows(conn)?;
        self.stored_actions
            .iter()
            .for_each(|(id, stored)| safety_rows.record_deletion(&stored.safety, *id));
        safety_rows.write_rows(conn)?;
        let deleted_rows: Vec<ActionRow> =
            self.stored_actions.into_values().map(|stored| stored.row).collect();
        affected.extend(deleted_rows.iter().map(|row| (row.id, row.target_id, row.set_id)));
        deleted_rows.iter().for_each(|row| row.add_to_counters(&mut deltas, -1));
        deltas.insert_rows(conn)?;
        delete_actions(conn, deleted_rows)?;

        change_queue::enqueue_targets(conn, changed_targets)
    }
}

fn delete_actions(conn: &mut Conn, rows: Vec<ActionRow>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let ids = || rows.iter().map(|row| row.id);
    diesel::delete(action_log::table.filter(action_log::action_id.in_list(ids()))).execute(conn)?;
    diesel::delete(actions::table.filter(actions::id.in_list(ids()))).execute(conn)?;
    excluded_sets::insert_exclusions(
        conn,
        rows.iter().filter(|row| row.ended).map(|row| (row.target_id, row.set_id)),
    )
}
