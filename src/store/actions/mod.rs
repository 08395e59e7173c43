//! Read-only queries on actions. Actions are modified through [`super::targets::aggregate`].

pub mod attempts;
pub mod id_allocator;
pub(super) mod rows;
pub mod safety;
pub mod status_history;

use super::catalog::distribution_sets::define_set_fields;
use super::entity::{Entity, Scope};
use super::schema::{actions, sets, targets};
use super::sql::fiql_compiler::{FieldType, Relation, define_field};
use super::sql::in_list::InListMethods;
use super::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema};
use super::sql::query_builder::QueryBuilder;
use super::targets::ADDRESS_SQL;
use super::{Conn, Result, action_sources};
use crate::domain::action::state::Status;
use crate::domain::action::verification::Verification;
use crate::domain::action_details::{ActionDetails, ActionNames};
use crate::domain::action_source::rollout_group::GroupStatus;
use crate::domain::action_source::{ActionSource, SourceStatus};
use crate::domain::audit::DEVICE_USERNAME;
use crate::domain::ids::{ActionId, DistributionSetId, SourceId, TargetId, TenantId};
use crate::domain::retry::RetryState;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::settings::CleanupPolicy;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use crate::domain::update_status::UpdateStatus;
use diesel::prelude::*;
use diesel::sql_types::BigInt;
use rows::{ActionRow, build_actions};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const TARGET: Relation =
    Relation { table: "targets", inner: "targets.id", outer: "actions.target_id" };
const ROLLOUT: Relation = Relation {
    table: "(SELECT id, name FROM sources WHERE kind = 'rollout') AS rollouts",
    inner: "rollouts.id",
    outer: "actions.source_id",
};
const AUTO_ASSIGNMENT: Relation = Relation {
    table: "(SELECT id FROM sources WHERE kind = 'auto_assignment') AS autos",
    inner: "autos.id",
    outer: "actions.source_id",
};
const GROUP: Relation =
    Relation { table: "rollout_groups", inner: "rollout_groups.id", outer: "actions.group_id" };
const IS_NEWEST_SQL: &str = "(actions.id = \
    (SELECT coalesce(newest_action_id, 0) FROM targets WHERE targets.id = actions.target_id))";
const VERIFICATION_SQL: &str =
    "(SELECT verification FROM action_safety WHERE action_id = actions.id)";
const IS_STRAGGLER_SQL: &str = "(EXISTS (SELECT 1 FROM action_safety \
    WHERE action_id = actions.id AND omission = 'straggler'))";
const IS_EXCLUDED_SQL: &str = "(EXISTS (SELECT 1 FROM action_safety \
    WHERE action_id = actions.id AND omission = 'excluded'))";
const FAILURE: Relation = Relation {
    table: "(SELECT * FROM attempts WHERE cause IS NOT NULL) AS failures",
    inner: "failures.action_id",
    outer: "actions.id",
};

impl Entity for ActionDetails {
    type Id = ActionId;
    const DISPLAY_NAME: &'static str = "Action";
    const COUNTER_FIELDS: &'static [&'static str] = &[
        "active",
        "status",
        "retryState",
        "distributionSet.id",
        "distributionSet.name",
        "distributionSet.version",
    ];
    const LIST_SCHEMA: ListSchema = ListSchema {
        newest_first: true,
        ..ListSchema::new(
            "actions",
            &[
                ID_FIELD,
                &[
                    define_field(
                        "active",
                        "(NOT ended AND status <> 'scheduled')",
                        FieldType::Boolean,
                    ),
                    define_field("newest", IS_NEWEST_SQL, FieldType::Boolean),
                    define_field("status", "status", FieldType::Enum(Status::NAMES)),
                    define_field("lastStatusCode", "last_status_code", FieldType::Number),
                    define_field("weight", "weight", FieldType::Number),
                    // Always NULL: in hawkBit, only the Java API can set `externalRef`.
                    define_field("externalRef", "CAST(NULL AS TEXT)", FieldType::Text),
                    define_field("retryCount", "retry_count", FieldType::Number),
                    define_field("hadRetries", "(retry_count > 0)", FieldType::Boolean),
                    define_field("retryState", "retry_state", FieldType::Enum(RetryState::NAMES)),
                    define_field("nextRetryAt", "next_retry_at", FieldType::Number),
                    define_field(
                        "failureCause",
                        "failure_cause",
                        FieldType::Enum(FailureCause::NAMES),
                    ),
                    define_field("failureCode", "failure_code", FieldType::Number),
                    define_field(
                        "verification",
                        VERIFICATION_SQL,
                        FieldType::Enum(Verification::NAMES),
                    ),
                    define_field("straggler", IS_STRAGGLER_SQL, FieldType::Boolean),
                    define_field("excluded", IS_EXCLUDED_SQL, FieldType::Boolean),
                    FAILURE.define_field("retryStatusCode", "code", FieldType::Number),
                    FAILURE.define_field(
                        "retryCause",
                        "cause",
                        FieldType::Enum(FailureCause::NAMES),
                    ),
                    TARGET.define_field("target.controllerId", "controller_id", FieldType::Text),
                    TARGET.define_field("target.name", "name", FieldType::Text),
                    TARGET.define_field(
                        "target.updateStatus",
                        "status",
                        FieldType::Enum(UpdateStatus::NAMES),
                    ),
                    TARGET.define_field("target.address", ADDRESS_SQL, FieldType::Text),
                    ROLLOUT.define_field("rollout.name", "name", FieldType::Text),
                    GROUP.define_field("rolloutGroup.name", "name", FieldType::Text),
                    ROLLOUT.define_field("rollout.id", "rollouts.id", FieldType::Number),
                    define_field("rolloutGroup.id", "group_id", FieldType::Number),
                    AUTO_ASSIGNMENT.define_field(
                        "autoAssignment.id",
                        "autos.id",
                        FieldType::Number,
                    ),
                ],
                &define_set_fields("actions.set_id"),
                AUDIT_FIELDS,
            ],
        )
    };

    fn id(&self) -> ActionId {
        self.action.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[ActionId]) -> Result<Vec<Self>> {
        let names = (targets::controller_id, targets::name, sets::name, sets::version);
        let joined_rows: Vec<(ActionRow, ActionNames)> = actions::table
            .inner_join(targets::table)
            .inner_join(sets::table)
            .filter(actions::id.in_list(ids.iter().copied()))
            .select((ActionRow::as_select(), names))
            .load(conn)?;
        let (rows, names): (Vec<_>, Vec<_>) = joined_rows.into_iter().unzip();
        let actions = build_actions(conn, &rows)?;
        let loaded_sources = action_sources::load_sources_without_groups(
            conn,
            actions.iter().filter_map(|action| Some(action.origin?.source)),
        )?;
        let sources: HashMap<SourceId, Arc<ActionSource>> =
            loaded_sources.into_iter().map(|source| (source.id, Arc::new(source))).collect();
        let details = actions.into_iter().zip(rows).zip(names).map(|((action, row), names)| {
            let source = action.origin.and_then(|origin| sources.get(&origin.source).cloned());
            Self { action, target: row.target_id, names, source }
        });
        Ok(details.collect())
    }
}

impl Scope {
    pub fn from_target(target: TargetId) -> Self {
        Self(QueryBuilder::new("target_id = ").bind_int(target))
    }
}

/// Returns the target and set of each action in `ids` that belongs to `tenant`, ordered by id.
pub fn find_action_refs(
    conn: &mut Conn,
    tenant: TenantId,
    ids: &[ActionId],
) -> Result<Vec<(ActionId, TargetId, DistributionSetId)>> {
    let query = actions::table
        .filter(actions::id.in_list(ids.iter().copied()))
        .filter(actions::tenant_id.eq(tenant));
    Ok(query
        .select((actions::id, actions::target_id, actions::set_id))
        .order(actions::id)
        .load(conn)?)
}

/// Lists the actions of `target` that permit artifact downloads, oldest first.
pub fn list_downloadable_actions(
    conn: &mut Conn,
    target: TargetId,
) -> Result<Vec<(ActionId, DistributionSetId)>> {
    let open =
        actions::table.filter(actions::target_id.eq(target)).filter(actions::ended.eq(false));
    let query = open
        .filter(actions::status.ne(Status::Canceling).and(actions::status.ne(Status::Scheduled)));
    let mut rows: Vec<(ActionId, DistributionSetId)> =
        query.select((actions::id, actions::set_id)).load(conn)?;
    rows.sort_unstable();
    Ok(rows)
}

/// Lists up to `limit` actions whose timeout or deadline is due at `now`, earliest first.
pub fn list_due_actions(
    conn: &mut Conn,
    now: Timestamp,
    limit: i64,
) -> Result<Vec<(ActionId, TargetId)>> {
    let due = actions::table.filter(actions::due_at.le(now)).order(actions::due_at).limit(limit);
    Ok(due.select((actions::id, actions::target_id)).load(conn)?)
}

/// Whether any action has a pending timeout or deadline.
pub fn has_pending_timers(conn: &mut Conn) -> Result<bool> {
    let query = actions::table.filter(actions::due_at.is_not_null()).select(actions::due_at);
    Ok(query.order(actions::due_at).first::<Option<Timestamp>>(conn).optional()?.is_some())
}

/// Finds the `targets` that `source` must skip because they were assigned another set during its
/// `skip_reassigned` period. Ignores actions that a device created by reporting its installed set,
/// and actions of rollouts that were created before the period and start no later than `source`.
pub fn find_reassigned_targets(
    conn: &mut Conn,
    source: &ActionSource,
    targets: &[TargetId],
) -> Result<HashSet<TargetId>> {
    let Some(period) = &source.deployment.skip_reassigned else { return Ok(HashSet::new()) };
    let query = QueryBuilder::new("SELECT target_id FROM actions WHERE target_id")
        .append_in_list(targets.iter().copied())
        .push_sql(" AND status NOT IN ")
        .push_enum_list(&[Status::Canceling, Status::Canceled])
        .push_sql(" AND set_id <> ")
        .bind_int(source.deployment.action_spec.set)
        .push_sql(" AND created_by <> ")
        .bind_text(DEVICE_USERNAME)
        .push_sql(" AND created_at > ")
        .bind_int(period.start)
        .push_sql(" AND created_at <= ")
        .bind_int(period.end)
        .push_sql(" AND NOT EXISTS (SELECT 1 FROM sources AS s WHERE s.id = actions.source_id")
        .push_sql(" AND s.kind = 'rollout' AND s.created_at <= ")
        .bind_int(period.start)
        .push_sql(" AND s.start_at <= ")
        .bind_int(source.deployment.start_at.unwrap_or(Timestamp::MIN))
        .push_sql(")");
    Ok(query.load_ids::<TargetId>(conn)?.into_iter().collect())
}

/// Lists up to `limit` open actions of `source` with an id greater than `after_id`, ordered by id.
pub fn list_open_actions_for_source(
    conn: &mut Conn,
    source: SourceId,
    after_id: i64,
    limit: usize,
) -> Result<Vec<(ActionId, TargetId)>> {
    let query =
        actions::table.filter(actions::source_id.eq(source)).filter(actions::id.gt(after_id));
    let open = query.filter(actions::ended.eq(false)).order(actions::id).limit(limit as i64);
    Ok(open.select((actions::id, actions::target_id)).load(conn)?)
}

/// Lists the targets that have an active action for `set`, in ascending id order.
pub fn list_targets_with_active_action(
    conn: &mut Conn,
    set: DistributionSetId,
) -> Result<Vec<TargetId>> {
    let open = actions::table.filter(actions::set_id.eq(set)).filter(actions::ended.eq(false));
    let active = open.filter(actions::status.ne(Status::Scheduled));
    Ok(active.select(actions::target_id).order(actions::target_id).load::<TargetId>(conn)?)
}

/// Lists up to `limit` actions after `after_id` that have expired according to `cleanup`. Skips
/// actions of rollout groups that are still evaluated, so their failures keep counting.
pub fn list_expired_actions(
    conn: &mut Conn,
    tenant: TenantId,
    after_id: ActionId,
    cleanup: &CleanupPolicy,
    now: Timestamp,
    limit: usize,
) -> Result<Vec<(ActionId, TargetId)>> {
    // `+ 0` disables the tenant index, so the planner uses the primary key, which is in id order.
    QueryBuilder::new("SELECT id, target_id FROM actions WHERE tenant_id + 0 = ")
        .bind_int(tenant)
        .push_sql(" AND id > ")
        .bind_int(after_id)
        .push_sql(" AND modified_at <= ")
        .bind_int(now - cleanup.expiry)
        .push_sql(" AND status IN (")
        .append_separated(&cleanup.statuses, ", ", |sql, status| sql.bind_text(status.as_str()))
        .push_sql(") AND NOT EXISTS (SELECT 1 FROM rollout_groups AS g JOIN sources AS s")
        .push_sql(" ON s.id = g.source_id WHERE g.id = actions.group_id")
        .push_sql(" AND g.status IN ")
        .push_enum_list(&[GroupStatus::Scheduled, GroupStatus::Running, GroupStatus::Error])
        .push_sql(" AND s.status IN ")
        .push_enum_list(&[SourceStatus::Starting, SourceStatus::Running, SourceStatus::Paused])
        .push_sql(") ORDER BY id LIMIT ")
        .bind_int(limit as i64)
        .load_rows::<(BigInt, BigInt), (ActionId, TargetId)>(conn)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::action::Action;
    use crate::domain::action::spec::ActionType;
    use crate::domain::action::status_history::StatusEntryType;
    use crate::domain::fiql::Query;
    use crate::store::FiqlVariables;
    use crate::store::sql::type_mapping::audit_columns;
    use crate::store::test_support::{self, TestTenant};

    /// Each status with the stored state of an action that has it. An ended action stores no state.
    const STORED_STATES: [(Status, Option<&str>); 9] = [
        (Status::Scheduled, Some(r#""scheduled""#)),
        (Status::WaitForConfirmation, Some(r#""unconfirmed""#)),
        (Status::Running, Some(r#"{"attempt":{}}"#)),
        (Status::Retrieved, Some(r#"{"attempt":{"served":"install"}}"#)),
        (Status::Canceling, Some(r#"{"attempt":{"cancellation":"requested"}}"#)),
        (Status::Finished, None),
        (Status::Downloaded, None),
        (Status::Error, None),
        (Status::Canceled, None),
    ];

    fn insert_action(
        tenant: &mut TestTenant,
        target: TargetId,
        set: DistributionSetId,
        status: Status,
        state: Option<&str>,
    ) -> Action {
        let (id, stamp) = (ActionId(target.0), test_support::STAMP);
        let row = (
            (actions::id.eq(id), actions::tenant_id.eq(tenant.id)),
            (actions::target_id.eq(target), actions::set_id.eq(set)),
            (actions::migration_step.eq(false), actions::weight.eq(0)),
            (actions::force_type.eq(ActionType::Forced), actions::status.eq(status)),
            (actions::ended.eq(state.is_none()), actions::phase.eq(state)),
            (actions::retry_count.eq(0), actions::automatic_retries.eq(0)),
            (actions::log_length.eq(0), actions::log_newest.eq(StatusEntryType::Running)),
            audit_columns!(actions, created stamp),
        );
        diesel::insert_into(actions::table).values(row).execute(&mut tenant.conn).unwrap();
        ActionDetails::get_by_id(&mut tenant.conn, tenant.id, id).unwrap().action
    }

    #[test]
    fn sql_conditions_for_active_actions_match_domain_rule() {
        assert_eq!(STORED_STATES.map(|(status, _)| status), Status::ALL);
        let active_filter = Query::parse("active==true").unwrap();
        for (status, state) in STORED_STATES {
            let mut tenant = TestTenant::new();
            let (target, set) = (tenant.insert_target(), tenant.insert_set());
            let action = insert_action(&mut tenant, target, set, status, state);
            let (conn, scope) = (&mut tenant.conn, Scope::from_target(target));

            let filtered = ActionDetails::list_matching_ids(
                conn,
                scope,
                Some(&active_filter),
                FiqlVariables::default(),
            )
            .unwrap();
            let targets = list_targets_with_active_action(conn, set).unwrap();
            let downloadable = list_downloadable_actions(conn, target).unwrap();

            assert_eq!(action.status(), status);
            assert_eq!(!filtered.is_empty(), action.is_active(), "{status:?}");
            assert_eq!(!targets.is_empty(), action.is_active(), "{status:?}");
            let permits_download = action.is_active() && !action.is_canceling();
            assert_eq!(!downloadable.is_empty(), permits_download, "{status:?}");
        }
    }
}
