//! Creates, reads, updates, deletes and lists targets.

pub mod aggregate;
pub mod attributes;
pub mod change_queue;
pub mod details;
pub mod excluded_sets;
pub mod last_seen;
pub mod polls;
pub mod target_groups;

use super::database::load_locked;
use super::entity::{Entity, Scope};
use super::schema::{sightings as sightings_table, target_types, targets};
use super::sql::bulk::{self, row};
use super::sql::column_mapping::map_columns;
use super::sql::fiql_compiler::{Field, FieldType, Relation, define_field};
use super::sql::in_list::InListMethods;
use super::sql::list_query::{AUDIT_FIELDS, ListSchema, NAMED_FIELDS};
use super::sql::query_builder::QueryBuilder;
use super::sql::type_mapping::{
    audit_columns, parse_optional_json, parse_or_default, serialize_optional_json,
    serialize_unless_default,
};
use super::statistics::status_counters::CounterDeltas;
use super::{Conn, FiqlVariables, Result};
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::error::DomainError;
use crate::domain::ids::{
    ActionId, AttemptId, DistributionSetId, TargetId, TargetTypeId, TenantId,
};
use crate::domain::polling::{PollingConfig, PollingInterval};
use crate::domain::string_enum::StringEnum;
use crate::domain::target::{Installation, TargetAggregate, TargetState};
use crate::domain::target_record::{LastSeen, NewTarget, Target, TargetFields};
use crate::domain::time::Timestamp;
use crate::domain::update_status::UpdateStatus;
use diesel::prelude::*;
use std::collections::HashMap;

row! {
    /// The columns of `targets` that the state machine modifies.
    pub(super) struct TargetStateRow in targets, keys = 2 {
        pub(super) id: TargetId,
        pub(super) tenant_id: TenantId,
        pub(super) status: UpdateStatus,
        offer: Option<String>,
        offer_gate: Option<String>,
        poll_check: Option<String>,
        assigned_set_id: Option<DistributionSetId>,
        installed_set_id: Option<DistributionSetId>,
        installed_action_id: Option<ActionId>,
        installed_device_id: Option<AttemptId>,
        installed_at: Option<Timestamp>,
        installed_uncertain: bool,
        install_record: Option<String>,
        previous_set_id: Option<DistributionSetId>,
        unreported_set_id: Option<DistributionSetId>,
        request_attributes: bool,
        auto_confirm: Option<String>,
        newest_action_id: Option<ActionId>,
        pub(super) action_count: i32,
        pub(super) modified_at: Timestamp,
        pub(super) modified_by: String,
    }
}

impl TargetStateRow {
    pub(super) fn to_target_state(&self) -> Result<TargetState> {
        let installed = || {
            Some(Installation {
                set: self.installed_set_id?,
                action: self.installed_action_id?,
                attempt_id: self.installed_device_id,
                installed_at: self.installed_at?,
            })
        };
        Ok(TargetState {
            status: self.status,
            assigned_set: self.assigned_set_id,
            installed: installed(),
            installed_uncertain: self.installed_uncertain,
            install_record: parse_or_default(self.install_record.as_deref())?,
            request_attributes: self.request_attributes,
            auto_confirm: parse_optional_json(self.auto_confirm.as_deref())?,
            newest_action: self.newest_action_id,
            action_count: self.action_count,
        })
    }

    pub(super) fn with_aggregate_state(&self, aggregate: &TargetAggregate) -> Result<Self> {
        let (state, record) = (&aggregate.state, &aggregate.state.install_record);
        let poll_state = aggregate.compute_poll_state();
        Ok(Self {
            status: state.status,
            offer: serialize_optional_json(poll_state.instruction.as_ref())?,
            offer_gate: serialize_optional_json(poll_state.request.as_ref())?,
            poll_check: serialize_unless_default(&poll_state.check)?,
            assigned_set_id: state.assigned_set,
            installed_set_id: state.installed.map(|installed| installed.set),
            installed_action_id: state.installed.map(|installed| installed.action),
            installed_device_id: state.installed.and_then(|installed| installed.attempt_id),
            installed_at: state.installed.map(|installed| installed.installed_at),
            installed_uncertain: state.installed_uncertain,
            install_record: serialize_unless_default(record)?,
            previous_set_id: record.previous_set(),
            unreported_set_id: record.unreported.map(|attempt| attempt.set),
            request_attributes: state.request_attributes,
            auto_confirm: serialize_optional_json(state.auto_confirm.as_ref())?,
            newest_action_id: state.newest_action,
            action_count: state.action_count,
            modified_by: self.modified_by.clone(),
            ..*self
        })
    }

    /// Whether the change from `before` requires auto-assignments to match the target again. Other
    /// changes of a pending target are ignored, so a rollout does not enqueue every target.
    pub(super) fn is_matching_required(&self, before: &Self) -> bool {
        self.status != UpdateStatus::Pending
            || self.installed_at != before.installed_at
            || self.installed_uncertain != before.installed_uncertain
            || self.auto_confirm != before.auto_confirm
    }
}

map_columns! {
    TargetFields in targets {
        controller_id: String,
        name: String,
        description: Option<String>,
        group_name: Option<String>,
        type_id: Option<TargetTypeId>,
        token: String,
    }
}

const ASSIGNED_SET: Relation =
    Relation { table: "sets", inner: "sets.id", outer: "targets.assigned_set_id" };
const INSTALLED_SET: Relation =
    Relation { table: "sets", inner: "sets.id", outer: "targets.installed_set_id" };
const ATTRIBUTE: Relation =
    Relation { table: "attributes", inner: "attributes.target_id", outer: "targets.id" };
const METADATA: Relation =
    Relation { table: "target_metadata", inner: "target_metadata.target_id", outer: "targets.id" };
const TAG: Relation = Relation {
    table: "tagged_targets JOIN target_tags ON target_tags.id = tag_id",
    inner: "target_id",
    outer: "targets.id",
};
const FAILED_ACTION: Relation = Relation {
    table: "(SELECT target_id, source_id FROM actions WHERE status = 'error') AS failed",
    inner: "target_id",
    outer: "targets.id",
};
const LAST_SEEN: Relation =
    Relation { table: "sightings", inner: "sightings.target_id", outer: "targets.id" };
pub(super) const ADDRESS_SQL: &str = "(SELECT address FROM sightings WHERE target_id = targets.id)";
const POLLED_AT_SQL: &str = "(SELECT polled_at FROM sightings WHERE target_id = targets.id)";

const TYPE: Relation =
    Relation { table: "target_types", inner: "target_types.id", outer: "targets.type_id" };
const TYPE_FIELDS: &[Field] = &[
    define_field(
        "type",
        "(SELECT key FROM target_types WHERE id = targets.type_id)",
        FieldType::Text,
    ),
    TYPE.define_field("type.id", "id", FieldType::Number),
    TYPE.define_field("type.key", "key", FieldType::Text),
    TYPE.define_field("type.name", "name", FieldType::Text),
    TYPE.define_field("targetType.id", "id", FieldType::Number),
    TYPE.define_field("targetType.key", "key", FieldType::Text),
    TYPE.define_field("targetType.name", "name", FieldType::Text),
];

impl Entity for Target {
    type Id = TargetId;
    const DISPLAY_NAME: &'static str = "Target";
    const COUNTER_FIELDS: &'static [&'static str] = &["updateStatus"];
    const LIST_SCHEMA: ListSchema = ListSchema {
        order_column: "controller_id",
        ..ListSchema::new(
            "targets",
            &[
                &[
                    define_field("id", "controller_id", FieldType::Text).with_index(),
                    define_field("controllerId", "controller_id", FieldType::Text).with_index(),
                ],
                NAMED_FIELDS,
                &[
                    define_field("updateStatus", "status", FieldType::Enum(UpdateStatus::NAMES)),
                    define_field("ipAddress", ADDRESS_SQL, FieldType::Text)
                        .with_join(LAST_SEEN, "address"),
                    define_field("lastControllerRequestAt", POLLED_AT_SQL, FieldType::Number)
                        .with_join(LAST_SEEN, "polled_at"),
                    define_field("group", "group_name", FieldType::Text),
                    define_field("autoConfirm", "(auto_confirm IS NOT NULL)", FieldType::Boolean),
                    define_field("installedUncertain", "installed_uncertain", FieldType::Boolean),
                    ATTRIBUTE.define_field("attribute", "value", FieldType::Map { key: "key" }),
                    METADATA.define_field("metadata", "value", FieldType::Map { key: "key" }),
                    TAG.define_field("tag", "target_tags.name", FieldType::Text),
                    TAG.define_field("tag.name", "target_tags.name", FieldType::Text),
                    FAILED_ACTION.define_field("failedRollout", "source_id", FieldType::Number),
                    ASSIGNED_SET.define_field("assignedDS.name", "name", FieldType::Text),
                    ASSIGNED_SET.define_field("assignedDS.version", "version", FieldType::Text),
                    INSTALLED_SET.define_field("installedDS.name", "name", FieldType::Text),
                    INSTALLED_SET.define_field("installedDS.version", "version", FieldType::Text),
                ],
                TYPE_FIELDS,
                AUDIT_FIELDS,
            ],
        )
    };

    fn id(&self) -> TargetId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[TargetId]) -> Result<Vec<Self>> {
        let rows: Vec<(TargetStateRow, TargetFields, Option<String>, LastSeen, AuditFields)> =
            targets::table
                .inner_join(sightings_table::table)
                .left_join(target_types::table)
                .filter(targets::id.in_list(ids.iter().copied()))
                .select((
                    TargetStateRow::as_select(),
                    TargetFields::as_select(),
                    target_types::name.nullable(),
                    LastSeen::as_select(),
                    audit_columns!(targets),
                ))
                .order(targets::id)
                .load(conn)?;
        let targets = rows.into_iter().map(|(row, fields, type_name, last_seen, audit)| {
            let state = row.to_target_state()?;
            Ok(Self {
                id: row.id,
                fields,
                type_name,
                polling_interval: None,
                state,
                last_seen,
                audit,
            })
        });
        targets.collect()
    }
}

impl Scope {
    pub fn filter_by_assigned_set(self, set: DistributionSetId) -> Self {
        Self(self.0.push_sql(" AND assigned_set_id = ").bind_int(set))
    }

    pub fn filter_by_ids(self, ids: impl IntoIterator<Item = impl Into<i64>>) -> Self {
        Self(self.0.push_sql(" AND id").append_in_list(ids))
    }

    pub fn filter_by_installed_set(self, set: DistributionSetId) -> Self {
        Self(self.0.push_sql(" AND installed_set_id = ").bind_int(set))
    }
}

/// Maps each of `controller_ids` that exists in `tenant` to its target id.
pub fn find_target_ids<'a>(
    conn: &mut Conn,
    tenant: TenantId,
    controller_ids: impl IntoIterator<Item = &'a str>,
) -> Result<HashMap<String, TargetId>> {
    let query = targets::table
        .filter(targets::tenant_id.eq(tenant))
        .filter(targets::controller_id.in_text_list(controller_ids));
    Ok(query
        .select((targets::controller_id, targets::id))
        .load::<(String, TargetId)>(conn)?
        .into_iter()
        .collect())
}

pub fn get_target_id(conn: &mut Conn, tenant: TenantId, controller_id: &str) -> Result<TargetId> {
    let id = find_target_ids(conn, tenant, [controller_id])?.into_values().next();
    Ok(id.ok_or_else(|| DomainError::not_found(Target::DISPLAY_NAME, controller_id))?)
}

pub fn get_target_by_controller_id(
    conn: &mut Conn,
    tenant: TenantId,
    controller_id: &str,
) -> Result<Target> {
    let id = get_target_id(conn, tenant, controller_id)?;
    let target = Target::load_by_ids(conn, &[id])?.pop();
    Ok(target.ok_or_else(|| DomainError::not_found(Target::DISPLAY_NAME, controller_id))?)
}

row! {
    struct NewTargetRow in targets, keys = 2 {
        tenant_id: TenantId,
        controller_id: String,
        name: String,
        description: Option<String>,
        group_name: Option<String>,
        type_id: Option<TargetTypeId>,
        token: String,
        status: UpdateStatus,
        request_attributes: bool,
        created_at: Timestamp,
        created_by: String,
        modified_at: Timestamp,
        modified_by: String,
    }
}

/// Whether an operator or the device creates a target.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Creator {
    Operator,
    /// Registration by the device's first poll. A concurrently created target is left unchanged.
    Device,
}

/// Inserts `new_targets` and returns their ids in the same order.
pub fn insert_targets(
    conn: &mut Conn,
    tenant: TenantId,
    new_targets: &[NewTarget],
    creator: Creator,
    stamp: AuditStamp<'_>,
) -> Result<Vec<TargetId>> {
    let status =
        if creator == Creator::Device { UpdateStatus::Registered } else { UpdateStatus::Unknown };
    let build_row = |NewTarget { fields, .. }: &NewTarget| {
        let TargetFields { controller_id, name, description, group_name, type_id, token } =
            fields.clone();
        NewTargetRow {
            tenant_id: tenant,
            controller_id,
            name,
            description,
            group_name,
            type_id,
            token,
            status,
            request_attributes: true,
            created_at: stamp.timestamp,
            created_by: stamp.username.to_owned(),
            modified_at: stamp.timestamp,
            modified_by: stamp.username.to_owned(),
        }
    };
    // A consistent insertion order prevents deadlocks between overlapping batches.
    let mut rows: Vec<NewTargetRow> = new_targets.iter().map(build_row).collect();
    rows.sort_unstable_by(|a, b| a.controller_id.cmp(&b.controller_id));
    let inserted_count = match creator {
        Creator::Operator => bulk::insert_rows(conn, &rows).map(|()| rows.len())?,
        Creator::Device => bulk::insert_missing_rows(conn, &rows)?,
    };
    adjust_status_counter(conn, tenant, status, inserted_count as i64)?;
    let ids = find_target_ids(conn, tenant, rows.iter().map(|row| row.controller_id.as_str()))?;
    let created: Vec<(TargetId, Option<String>)> = new_targets
        .iter()
        .filter_map(|target| {
            Some((*ids.get(&target.fields.controller_id)?, target.address.clone()))
        })
        .collect();
    let ids: Vec<TargetId> = created.iter().map(|(id, _)| *id).collect();
    change_queue::enqueue_targets(conn, ids.iter().copied())?;
    last_seen::insert_last_seen_rows(conn, created)?;
    Ok(ids)
}

pub fn update_target(
    conn: &mut Conn,
    id: TargetId,
    fields: &TargetFields,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let changes = (
        (targets::name.eq(&fields.name), targets::description.eq(&fields.description)),
        (targets::group_name.eq(&fields.group_name), targets::token.eq(&fields.token)),
        targets::type_id.eq(fields.type_id.map(i64::from)),
        audit_columns!(targets, modified stamp),
    );
    diesel::update(targets::table.find(id)).set(changes).execute(conn)?;
    change_queue::enqueue_targets(conn, [id])
}

/// Deletes target `id`. The caller must have locked the target and deleted its actions.
pub fn delete_target(
    conn: &mut Conn,
    tenant: TenantId,
    id: TargetId,
    status: UpdateStatus,
) -> Result<()> {
    Target::delete_by_id(conn, id)?;
    adjust_status_counter(conn, tenant, status, -1)
}

fn adjust_status_counter(
    conn: &mut Conn,
    tenant: TenantId,
    status: UpdateStatus,
    amount: i64,
) -> Result<()> {
    let mut deltas = CounterDeltas::default();
    deltas.add_target_delta(tenant, status, amount);
    deltas.insert_rows(conn)
}

/// Locks the targets `ids` until the transaction ends, and returns the ids that exist.
pub fn lock_targets(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = TargetId>,
) -> Result<Vec<TargetId>> {
    let query = targets::table.filter(targets::id.in_list(ids)).order(targets::id);
    Ok(load_locked!(conn, query.select(targets::id))?)
}

/// Lists the targets that may have installed `set` without sending feedback.
pub fn list_targets_with_unreported_set(
    conn: &mut Conn,
    set: DistributionSetId,
) -> Result<Vec<TargetId>> {
    let uncertain = targets::table.filter(targets::installed_uncertain);
    Ok(uncertain.filter(targets::unreported_set_id.eq(set)).select(targets::id).load(conn)?)
}

/// Maps each of `targets` to the interval of the first override in `polling` that matches it.
/// Runs no query if there are no overrides.
pub fn find_interval_overrides(
    conn: &mut Conn,
    polling: &PollingConfig,
    targets: &[TargetId],
    variables: FiqlVariables,
) -> Result<HashMap<TargetId, PollingInterval>> {
    let mut intervals = HashMap::new();
    for (query, interval) in &polling.overrides {
        let scope = QueryBuilder::new("id").append_in_list(targets.iter().copied());
        let from_clause =
            Target::LIST_SCHEMA.build_correlated_from_clause(conn, scope, query, variables)?;
        for target in QueryBuilder::new("SELECT id")
            .append_fragment(from_clause)
            .load_ids::<TargetId>(conn)?
        {
            intervals.entry(target).or_insert(*interval);
        }
    }
    Ok(intervals)
}
