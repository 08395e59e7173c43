//! Counters of targets and actions by status. Every change updates them, so totals do not require
//! a scan of the `targets` or `actions` table.

use crate::domain::action::state::Status;
use crate::domain::fiql::Query;
use crate::domain::ids::{DistributionSetId, TenantId};
use crate::domain::retry::RetryState;
use crate::domain::string_enum::StringEnum;
use crate::domain::update_status::UpdateStatus;
use crate::store::database::with_backend;
use crate::store::entity::Entity;
use crate::store::schema::tallies;
use crate::store::sql::bulk::{self, row};
use crate::store::sql::list_query::build_tenant_condition;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, FiqlVariables, Result};
use diesel::prelude::*;
use diesel::sql_types::{BigInt, Nullable, Text};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The counters are compacted when the number of redundant rows exceeds this value.
const COMPACTION_THRESHOLD_ROWS: i64 = 300;
const SUM_AMOUNT_SQL: &str = "CAST(coalesce(sum(amount), 0) AS BIGINT)";

row! {
    struct CounterRow in tallies, keys = 0 {
        tenant_id: TenantId,
        subject: String,
        status: String,
        ended: bool,
        retry_state: Option<RetryState>,
        set_id: Option<DistributionSetId>,
        amount: i64,
    }
}

/// Identifies a counter: all columns of [`CounterRow`] except `amount`.
type CounterKey = (
    TenantId,
    Cow<'static, str>,
    Cow<'static, str>,
    bool,
    Option<RetryState>,
    Option<DistributionSetId>,
);

/// The increments and decrements that a transaction applies to the status counters.
#[derive(Default)]
pub(in crate::store) struct CounterDeltas(BTreeMap<CounterKey, i64>);

impl CounterDeltas {
    pub fn add_target_delta(&mut self, tenant: TenantId, status: UpdateStatus, amount: i64) {
        self.add_delta(
            (tenant, "targets".into(), status.as_str().into(), false, None, None),
            amount,
        );
    }

    pub fn add_action_delta(
        &mut self,
        tenant: TenantId,
        status: Status,
        ended: bool,
        retry: Option<RetryState>,
        set: DistributionSetId,
        amount: i64,
    ) {
        self.add_delta(
            (tenant, "actions".into(), status.as_str().into(), ended, retry, Some(set)),
            amount,
        );
    }

    fn add_delta(&mut self, key: CounterKey, amount: i64) {
        *self.0.entry(key).or_default() += amount;
    }

    pub fn insert_rows(self, conn: &mut Conn) -> Result<()> {
        let nonzero_deltas = self.0.into_iter().filter(|(_, amount)| *amount != 0);
        let rows = nonzero_deltas.map(
            |((tenant_id, subject, status, ended, retry_state, set_id), amount)| CounterRow {
                tenant_id,
                subject: subject.into(),
                status: status.into(),
                ended,
                retry_state,
                set_id,
                amount,
            },
        );
        bulk::insert_rows(conn, &rows.collect::<Vec<_>>())
    }
}

pub fn is_compaction_needed(conn: &mut Conn) -> Result<bool> {
    let redundant_rows_sql = "SELECT count(*) - (SELECT count(*) FROM (SELECT DISTINCT tenant_id, subject, status, retry_state, set_id \
                   FROM tallies) AS states) FROM tallies";
    Ok(QueryBuilder::new(redundant_rows_sql).with_statement_cache().load_scalar(conn)?
        > COMPACTION_THRESHOLD_ROWS)
}

/// Merges the rows of each counter into a single row. Safe to run on several nodes concurrently,
/// since each node merges only the rows that it deleted.
pub fn compact_counters(conn: &mut Conn) -> Result<()> {
    let delete = diesel::delete(tallies::table).returning(tallies::all_columns);
    let mut deltas = CounterDeltas::default();
    for row in with_backend!(conn => delete.get_results::<CounterRow>(conn))? {
        deltas.add_delta(
            (
                row.tenant_id,
                row.subject.into(),
                row.status.into(),
                row.ended,
                row.retry_state,
                row.set_id,
            ),
            row.amount,
        );
    }
    deltas.insert_rows(conn)
}

/// Selects the differences between the actual counts and the counters. They can result from writes
/// by an older release or by manual SQL.
const DRIFT_SQL: &str = "\
    SELECT tenant_id, subject, status, ended, retry_state, set_id, sum(amount) FROM (\
        SELECT tenant_id, subject, status, ended, retry_state, set_id, -amount AS amount FROM tallies \
        UNION ALL SELECT tenant_id, 'targets', status, FALSE, NULL, NULL, count(*) FROM targets GROUP BY 1, 3 \
        UNION ALL SELECT tenant_id, 'actions', status, ended, retry_state, set_id, count(*) FROM actions \
        GROUP BY 1, 3, 4, 5, 6\
    ) AS both_counts GROUP BY 1, 2, 3, 4, 5, 6 HAVING sum(amount) <> 0";

/// Whether any counter differs from the actual count. Scans all targets and actions.
pub fn has_counter_drift(conn: &mut Conn) -> Result<bool> {
    Ok(QueryBuilder::from_parts(["SELECT count(*) FROM (", DRIFT_SQL, ") AS drift"])
        .load_scalar(conn)?
        > 0)
}

pub fn repair_counters(conn: &mut Conn) -> Result<()> {
    if !conn.dialect().has_single_writer {
        // Prevents two nodes from both inserting the correction. Does not block writers.
        QueryBuilder::new("LOCK tallies IN SHARE UPDATE EXCLUSIVE MODE").execute_statement(conn)?;
    }
    QueryBuilder::from_parts(["INSERT INTO tallies ", DRIFT_SQL]).execute_statement(conn).map(drop)
}

/// Counts the entities of `tenant` that match `filter`, using the status counters. Returns `None`
/// if `E` has no counters or `filter` uses a field outside `E::COUNTER_FIELDS`.
pub fn count_from_counters<E: Entity>(
    conn: &mut Conn,
    tenant: TenantId,
    filter: Option<&Query>,
    variables: FiqlVariables,
) -> Result<Option<i64>> {
    let is_counter_field =
        |name: &str| E::COUNTER_FIELDS.iter().any(|field| field.eq_ignore_ascii_case(name));
    if E::COUNTER_FIELDS.is_empty()
        || !filter.is_none_or(|filter| filter.has_only_fields(&is_counter_field))
    {
        return Ok(None);
    }
    // Aliasing `tallies` as the entity's table makes the fields' SQL expressions apply to it.
    let table = E::LIST_SCHEMA.table;
    let scope = build_tenant_condition(tenant).push_sql(" AND subject = ").bind_text(table);
    let from_clause = QueryBuilder::from_parts([" FROM tallies AS ", table, " WHERE "])
        .append_fragment(E::LIST_SCHEMA.build_condition(conn, scope, filter, variables)?);
    QueryBuilder::new("SELECT ")
        .push_sql(SUM_AMOUNT_SQL)
        .append_fragment(from_clause)
        .load_scalar(conn)
        .map(Some)
}

/// Counts the targets of `tenant` (all tenants if `None`) by status, including zero counts.
pub fn count_targets_by_status(
    conn: &mut Conn,
    tenant: Option<TenantId>,
) -> Result<Vec<(UpdateStatus, i64)>> {
    let counts: BTreeMap<UpdateStatus, i64> = QueryBuilder::from_parts([
        "SELECT status, ",
        SUM_AMOUNT_SQL,
        " FROM tallies WHERE subject = 'targets' AND ",
    ])
    .append_fragment(tenant.map_or(QueryBuilder::new("TRUE"), build_tenant_condition))
    .push_sql(" GROUP BY status")
    .load_rows::<(Text, BigInt), (UpdateStatus, i64)>(conn)?
    .into_iter()
    .collect();
    Ok(UpdateStatus::ALL
        .iter()
        .map(|status| (*status, counts.get(status).copied().unwrap_or(0)))
        .collect())
}

/// Counts the actions of all tenants by status and retry state.
pub fn count_actions_by_status(conn: &mut Conn) -> Result<Vec<(Status, Option<RetryState>, i64)>> {
    QueryBuilder::from_parts([
        "SELECT status, retry_state, ",
        SUM_AMOUNT_SQL,
        " FROM tallies WHERE subject = 'actions' GROUP BY status, retry_state",
    ])
    .load_rows::<(Text, Nullable<Text>, BigInt), _>(conn)
}

/// Counts the actions of `set` by status, omitting zero counts.
pub fn count_actions_for_set(
    conn: &mut Conn,
    set: DistributionSetId,
) -> Result<Vec<(Status, i64)>> {
    QueryBuilder::from_parts(["SELECT status, ", SUM_AMOUNT_SQL, " FROM tallies WHERE set_id = "])
        .bind_int(set)
        .push_sql(" GROUP BY status HAVING sum(amount) > 0")
        .load_rows::<(Text, BigInt), _>(conn)
}
