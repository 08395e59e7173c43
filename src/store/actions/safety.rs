//! The safety state of actions. It has its own table, so that direct assignments do not pay for it.

use crate::domain::action::Action;
use crate::domain::action::safety_state::{Omission, SafetyState};
use crate::domain::action::state::Status;
use crate::domain::action::verification::Verification;
use crate::domain::ids::{ActionId, SourceId, TargetId};
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use crate::store::schema::action_safety;
use crate::store::sql::bulk::{RowChanges, row};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, Result};
use diesel::prelude::*;
use diesel::sql_types::BigInt;
use std::collections::HashMap;

row! {
    struct SafetyRow in action_safety, keys = 1 {
        action_id: ActionId,
        state: String,
        verification: Option<Verification>,
        omission: Option<Omission>,
    }
}

/// The loaded values from which the row of an action is derived.
#[derive(Default, PartialEq)]
pub struct StoredSafety(SafetyState, Option<Verification>);

impl StoredSafety {
    pub fn from_action(action: &Action) -> Self {
        Self(action.safety.clone(), action.verification())
    }
}

/// The rows to write. An action with the default state has no row.
#[derive(Default)]
pub struct SafetyChanges {
    rows: RowChanges<SafetyRow>,
    deleted_ids: Vec<ActionId>,
}

impl SafetyChanges {
    pub fn record_change(&mut self, stored: &StoredSafety, action: &Action) -> Result<()> {
        let (state, verification) = (&action.safety, action.verification());
        if (&stored.0, stored.1) == (state, verification) {
            return Ok(());
        }
        let row = SafetyRow {
            action_id: action.id,
            state: serde_json::to_string(state)?,
            verification,
            omission: state.omission,
        };
        if *state == SafetyState::default() {
            self.record_deletion(stored, action.id);
        } else if *stored == StoredSafety::default() {
            self.rows.record_change(None, row);
        } else {
            self.rows.record_overwrite(row);
        }
        Ok(())
    }

    pub fn record_deletion(&mut self, stored: &StoredSafety, id: ActionId) {
        self.deleted_ids.extend((*stored != StoredSafety::default()).then_some(id));
    }

    pub fn write_rows(self, conn: &mut Conn) -> Result<()> {
        if !self.deleted_ids.is_empty() {
            diesel::delete(
                action_safety::table.filter(action_safety::action_id.in_list(self.deleted_ids)),
            )
            .execute(conn)?;
        }
        self.rows.write_rows(conn)
    }
}

pub(super) fn load_safety_states(
    conn: &mut Conn,
    ids: Vec<ActionId>,
) -> Result<HashMap<ActionId, SafetyState>> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let query = action_safety::table.filter(action_safety::action_id.in_list(ids));
    let rows: Vec<(ActionId, String)> =
        query.select((action_safety::action_id, action_safety::state)).load(conn)?;
    rows.into_iter().map(|(id, json)| Ok((id, serde_json::from_str(&json)?))).collect()
}

/// Lists up to `limit` active actions of `source` after `after_id` that started by `cutoff`, and
/// whose device has not polled since. Skips those that no group waits for any more.
pub fn list_offline_actions(
    conn: &mut Conn,
    source: SourceId,
    after_id: i64,
    cutoff: Timestamp,
    limit: usize,
) -> Result<Vec<(ActionId, TargetId)>> {
    QueryBuilder::new("SELECT id, target_id FROM actions WHERE source_id = ")
        .bind_int(source)
        .push_sql(" AND id > ")
        .bind_int(after_id)
        .push_sql(" AND NOT ended AND status <> ")
        .bind_text(Status::Scheduled.as_str())
        .push_sql(" AND coalesce(deadline_from, created_at) <= ")
        .bind_int(cutoff)
        .push_sql(" AND coalesce((SELECT polled_at FROM sightings WHERE target_id = actions.target_id), 0) <= ")
        .bind_int(cutoff)
        .push_sql(" AND NOT EXISTS (SELECT 1 FROM action_safety WHERE action_id = actions.id")
        .push_sql(" AND (omission IS NOT NULL OR verification = ")
        .bind_text(Verification::Silent.as_str())
        .push_sql(")) ORDER BY id LIMIT ")
        .bind_int(limit as i64)
        .load_rows::<(BigInt, BigInt), _>(conn)
}
