//! The audit log.

use crate::domain::audit_log::{AffectedAction, AuditEntry, AuditEntryFields};
use crate::domain::ids::{ActionId, DistributionSetId, EntryId, TargetId, TenantId};
use crate::domain::time::Timestamp;
use crate::store::database::with_backend;
use crate::store::entity::Entity;
use crate::store::schema::{targets, trail, trail_actions};
use crate::store::sql::bulk::{self, row};
use crate::store::sql::column_mapping::map_columns;
use crate::store::sql::fiql_compiler::{FieldType, Relation, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{ID_FIELD, ListSchema};
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::HashMap;

map_columns! {
    AuditEntryFields in trail {
        recorded_at: Timestamp,
        user_name: String,
        token_name: Option<String>,
        address: Option<String>,
        operation: String,
        path: String,
        details: Option<String>,
        action_count: i64,
    }

    #[derive(Insertable)]
    struct AuditEntryFieldsRow;
}

const AFFECTED_ACTIONS: Relation =
    Relation { table: "trail_actions", inner: "entry_id", outer: "trail.id" };

impl Entity for AuditEntry {
    type Id = EntryId;
    const DISPLAY_NAME: &'static str = "Audit entry";
    const LIST_SCHEMA: ListSchema = ListSchema {
        newest_first: true,
        ..ListSchema::new(
            "trail",
            &[
                ID_FIELD,
                &[
                    define_field("timestamp", "recorded_at", FieldType::Number),
                    define_field("user", "user_name", FieldType::Text),
                    define_field("token", "token_name", FieldType::Text),
                    define_field("address", "address", FieldType::Text),
                    define_field("operation", "operation", FieldType::Text),
                    define_field("path", "path", FieldType::Text),
                    define_field("details", "details", FieldType::Text),
                    define_field("actionCount", "action_count", FieldType::Number),
                    AFFECTED_ACTIONS.define_field("action", "action_id", FieldType::Number),
                    AFFECTED_ACTIONS.define_field("target", "controller_id", FieldType::Text),
                    AFFECTED_ACTIONS.define_field("distributionSet", "set_id", FieldType::Number),
                ],
            ],
        )
    };

    fn id(&self) -> EntryId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[EntryId]) -> Result<Vec<Self>> {
        let query = trail::table.filter(trail::id.in_list(ids.iter().copied()));
        Ok(query.select((trail::id, AuditEntryFields::as_select())).load::<Self>(conn)?)
    }
}

row! {
    struct AffectedActionRow in trail_actions, keys = 2 {
        entry_id: EntryId,
        action_id: ActionId,
        controller_id: String,
        set_id: DistributionSetId,
    }
}

/// Inserts an audit entry and links it to `actions`, whose targets must still exist.
pub fn insert_audit_entry(
    conn: &mut Conn,
    tenant: TenantId,
    fields: &AuditEntryFields,
    actions: &[(ActionId, TargetId, DistributionSetId)],
) -> Result<()> {
    let insert = diesel::insert_into(trail::table)
        .values((trail::tenant_id.eq(tenant), AuditEntryFieldsRow::from(fields)))
        .returning(trail::id);
    let entry: EntryId = {
        let conn = &mut *conn;
        with_backend!(conn => insert.get_result(conn))?
    };
    let query = targets::table.filter(targets::id.in_list(actions.iter().map(|action| action.1)));
    let controller_ids =
        query.select((targets::id, targets::controller_id)).load::<(TargetId, String)>(conn)?;
    let controller_ids: HashMap<TargetId, String> = controller_ids.into_iter().collect();
    let rows = actions.iter().filter_map(|&(action_id, target, set_id)| {
        Some(AffectedActionRow {
            entry_id: entry,
            action_id,
            controller_id: controller_ids.get(&target)?.clone(),
            set_id,
        })
    });
    bulk::insert_rows(conn, &rows.collect::<Vec<_>>())
}

pub fn list_affected_actions(conn: &mut Conn, entry: EntryId) -> Result<Vec<AffectedAction>> {
    let query = trail_actions::table
        .filter(trail_actions::entry_id.eq(entry))
        .order(trail_actions::action_id);
    Ok(query
        .select((trail_actions::action_id, trail_actions::controller_id, trail_actions::set_id))
        .load::<AffectedAction>(conn)?)
}
