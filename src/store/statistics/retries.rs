//! Counts of failures and retries, over the actions that match a query.

use super::status_counters;
use crate::domain::action::state::Status;
use crate::domain::action_details::ActionDetails;
use crate::domain::fiql::{Query, Value};
use crate::domain::ids::{ActionId, AttemptId, TenantId};
use crate::domain::retry::RetryState;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::string_enum::StringEnum;
use crate::store::entity::Entity;
use crate::store::schema::attempts;
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::build_tenant_condition;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, FiqlVariables, Result};
use diesel::prelude::*;
use diesel::sql_types::{BigInt, Integer, Nullable, Text};

const SUCCESS_STATUSES: [Status; 2] = [Status::Finished, Status::Downloaded];
/// Restricts a query to actions with attempt rows. Those are few, so they can drive the search.
const HAS_ATTEMPTS_SQL: &str = " AND id IN (SELECT action_id FROM attempts)";

/// Computes retry statistics over the actions of a tenant that match a filter.
pub struct RetryStatisticsQuery {
    from_clause: QueryBuilder<'static>,
    success_count_from_counters: Option<i64>,
}

#[derive(Debug, Clone, Queryable)]
pub struct RetryStateCount {
    pub state: Option<RetryState>,
    pub action_count: i64,
    /// The number of actions in `action_count` that have been retried at least once.
    pub retried_action_count: i64,
    pub retry_count: i64,
}

#[derive(Debug, Clone, Queryable)]
pub struct AttemptCount {
    pub number: i32,
    pub outcome: Outcome,
    pub cause: Option<FailureCause>,
    pub code: Option<i32>,
    pub attempt_count: i64,
}

#[derive(Debug, Clone, Queryable)]
pub struct FailedAttempt {
    pub action: ActionId,
    pub id: AttemptId,
    pub cause: FailureCause,
    pub code: Option<i32>,
    pub message: Option<String>,
}

impl FailedAttempt {
    pub fn load_by_ids(conn: &mut Conn, ids: &[AttemptId]) -> Result<Vec<Self>> {
        use attempts::{action_id, cause, code, device_id, message};
        let query = attempts::table.filter(device_id.in_list(ids.iter().copied()));
        Ok(query
            .select((action_id, device_id, cause.assume_not_null(), code, message))
            .load(conn)?)
    }
}

impl RetryStatisticsQuery {
    pub fn new(
        conn: &mut Conn,
        tenant: TenantId,
        filter: Option<&Query>,
        variables: FiqlVariables,
    ) -> Result<Self> {
        let statuses = SUCCESS_STATUSES.map(|status| Value::from_literal(status.as_str()));
        let succeeded = Query::new_in_list("status", statuses.into());
        let successes = Query::All(filter.cloned().into_iter().chain([succeeded]).collect());
        Ok(Self {
            from_clause: ActionDetails::LIST_SCHEMA.build_from_clause(
                conn,
                build_tenant_condition(tenant),
                filter,
                variables,
            )?,
            success_count_from_counters: status_counters::count_from_counters::<ActionDetails>(
                conn,
                tenant,
                Some(&successes),
                variables,
            )?,
        })
    }

    pub fn count_by_retry_state(&self, conn: &mut Conn) -> Result<Vec<RetryStateCount>> {
        self.select_from_actions(
            "retry_state, count(*), count(nullif(retry_count, 0)), sum(retry_count)",
        )
        .push_sql(HAS_ATTEMPTS_SQL)
        .push_sql(" AND (retry_count > 0 OR retry_state = 'exhausted') GROUP BY retry_state")
        .load_rows::<(Nullable<Text>, BigInt, BigInt, BigInt), _>(conn)
    }

    /// Counts the actions that succeeded on the first attempt, and therefore have no attempt rows.
    pub fn count_first_attempt_successes(&self, conn: &mut Conn) -> Result<i64> {
        let succeeded = || {
            self.select_from_actions("count(*)")
                .push_sql(" AND status IN ")
                .push_enum_list(&SUCCESS_STATUSES)
        };
        let success_count =
            self.success_count_from_counters.map_or_else(|| succeeded().load_scalar(conn), Ok)?;
        Ok(success_count - succeeded().push_sql(HAS_ATTEMPTS_SQL).load_scalar(conn)?)
    }

    pub fn count_attempts(&self, conn: &mut Conn) -> Result<Vec<AttemptCount>> {
        self.select_from_attempts("number, outcome, cause, code, count(*)")
            .push_sql(" GROUP BY number, outcome, cause, code")
            .load_rows::<(Integer, Text, Nullable<Text>, Nullable<Integer>, BigInt), _>(conn)
    }

    /// Lists the ids of all failed attempts. Not paginated: without table statistics, PostgreSQL
    /// would repeat the whole search for each page.
    pub fn list_failed_attempt_ids(&self, conn: &mut Conn) -> Result<Vec<AttemptId>> {
        self.select_from_attempts("device_id")
            .push_sql(" AND cause IS NOT NULL ORDER BY device_id")
            .load_ids(conn)
    }

    fn select_from_actions(&self, columns: &'static str) -> QueryBuilder<'static> {
        QueryBuilder::new("SELECT ").push_sql(columns).append_fragment(self.from_clause.clone())
    }

    /// Selects `columns` from the matching actions' attempts. The smaller table drives the search.
    fn select_from_attempts(&self, columns: &'static str) -> QueryBuilder<'static> {
        QueryBuilder::from_parts(["SELECT ", columns, " FROM attempts AS listed WHERE EXISTS ("])
            .append_fragment(self.select_from_actions("1"))
            .push_sql(" AND actions.id = listed.action_id)")
    }
}
