//! Aggregate queries for a tenant's overview. None of them scans the whole `actions` table.

use crate::domain::action::state::Status;
use crate::domain::ids::{ActionId, TenantId};
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::statistics::EndedAttemptCount;
use crate::domain::time::{Duration, Timestamp};
use crate::store::database::with_backend;
use crate::store::schema::{actions, attempts};
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, Result};
use diesel::dsl::{count_star, max};
use diesel::prelude::*;
use diesel::sql_types::{BigInt, Integer, Nullable, Text};

#[derive(Debug, Clone, Queryable)]
pub struct UnresolvedFailureCount {
    pub cause: FailureCause,
    pub code: Option<i32>,
    pub status: Status,
    pub action_count: i64,
    pub newest_action: ActionId,
}

pub fn count_unresolved_failures(
    conn: &mut Conn,
    tenant: TenantId,
) -> Result<Vec<UnresolvedFailureCount>> {
    use actions::{failure_cause, failure_code, id, status, tenant_id};
    let failures = actions::table.filter(tenant_id.eq(tenant)).filter(failure_cause.is_not_null());
    let columns = (
        failure_cause.assume_not_null(),
        failure_code,
        status,
        count_star(),
        max(id).assume_not_null(),
    );
    let query = failures.group_by((failure_cause, failure_code, status)).select(columns);
    Ok(with_backend!(conn => query.load(conn))?)
}

pub fn count_ended_attempts(
    conn: &mut Conn,
    tenant: TenantId,
    start: Timestamp,
    period: Duration,
) -> Result<Vec<EndedAttemptCount>> {
    QueryBuilder::new("SELECT (ended_at - ")
        .bind_int(start)
        .push_sql(") / ")
        .bind_int(period)
        .push_sql(", outcome, cause, code, count(*) FROM attempts WHERE tenant_id = ")
        .bind_int(tenant)
        .push_sql(" AND ended_at >= ")
        .bind_int(start)
        .push_sql(" GROUP BY 1, 2, 3, 4")
        .load_rows::<(BigInt, Text, Nullable<Text>, Nullable<Integer>, BigInt), _>(conn)
}

pub fn has_actions(conn: &mut Conn, tenant: TenantId) -> Result<bool> {
    let query = actions::table.filter(actions::tenant_id.eq(tenant)).select(actions::id);
    Ok(query.first::<i64>(conn).optional()?.is_some())
}

pub fn find_earliest_attempt_time(
    conn: &mut Conn,
    tenant: TenantId,
    start: Timestamp,
) -> Result<Option<Timestamp>> {
    let query =
        attempts::table.filter(attempts::tenant_id.eq(tenant)).filter(attempts::ended_at.ge(start));
    Ok(query
        .select(attempts::ended_at)
        .order(attempts::ended_at)
        .first::<Timestamp>(conn)
        .optional()?)
}
