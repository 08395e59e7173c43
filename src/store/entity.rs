//! Generic loading, listing and deletion of tenant-owned entities.

use super::sql::list_query::{ListSchema, build_tenant_condition, load_in_id_order};
use super::sql::query_builder::QueryBuilder;
use super::{Conn, FiqlVariables, Result};
use crate::domain::error::DomainError;
use crate::domain::fiql::{Comparison, Operator, Query, Value};
use crate::domain::ids::TenantId;
use crate::domain::pagination::{ListParams, Page, SoftDeletedMode};
use std::collections::HashMap;
use std::hash::Hash;

/// A tenant-owned record with a numeric id. Provides the shared read, list and delete operations.
pub trait Entity: Sized + Send + 'static {
    type Id: Copy + From<i64> + Into<i64> + Send + 'static;
    /// The name of the entity type in error messages.
    const DISPLAY_NAME: &'static str;
    const LIST_SCHEMA: ListSchema;
    /// The query fields that the status counters can filter by. Empty if there are no counters.
    const COUNTER_FIELDS: &'static [&'static str] = &[];

    fn id(&self) -> Self::Id;

    /// Loads the entities with `ids`, in unspecified order and without filtering by tenant.
    fn load_by_ids(conn: &mut Conn, ids: &[Self::Id]) -> Result<Vec<Self>>;

    fn get_by_id(conn: &mut Conn, tenant: TenantId, id: Self::Id) -> Result<Self> {
        let ListSchema { table, id_column, .. } = Self::LIST_SCHEMA;
        let owned_ids = QueryBuilder::from_parts([
            "SELECT ", id_column, " FROM ", table, " WHERE ", id_column, " = ",
        ])
        .with_statement_cache()
        .bind_int(id)
        .push_sql(" AND ")
        .append_fragment(build_tenant_condition(tenant))
        .load_ids(conn)?;
        let entity =
            if owned_ids.is_empty() { None } else { Self::load_by_ids(conn, &owned_ids)?.pop() };
        Ok(entity.ok_or_else(|| DomainError::not_found(Self::DISPLAY_NAME, id.into()))?)
    }

    /// Lists the ids of all entities in `scope` that match `filter`, in ascending order.
    fn list_matching_ids(
        conn: &mut Conn,
        scope: Scope,
        filter: Option<&Query>,
        variables: FiqlVariables,
    ) -> Result<Vec<Self::Id>> {
        let from_clause = Self::LIST_SCHEMA.build_from_clause(conn, scope.0, filter, variables)?;
        let mut ids: Vec<i64> = QueryBuilder::from_parts(["SELECT ", Self::LIST_SCHEMA.id_column])
            .append_fragment(from_clause)
            .load_ids(conn)?;
        // With `ORDER BY`, SQLite would not use the best index for the filter.
        ids.sort_unstable();
        Ok(ids.into_iter().map(Self::Id::from).collect())
    }

    /// Lists the ids of the entities in `scope` that are named `name`, in ascending order.
    fn list_ids_by_name(
        conn: &mut Conn,
        scope: Scope,
        name: &str,
        name_match: NameMatch,
    ) -> Result<Vec<Self::Id>> {
        let (scope, filter) = match name_match {
            NameMatch::CaseSensitive => (scope.filter_by_name(name), None),
            NameMatch::CaseInsensitive => {
                let values = vec![Value(vec![name.to_owned()])];
                let comparison =
                    Comparison { field: "name".into(), operator: Operator::Equal, values };
                (scope, Some(Query::Compare(comparison)))
            }
        };
        Self::list_matching_ids(conn, scope, filter.as_ref(), FiqlVariables::default())
    }

    /// Lists the ids of the page that [`Self::list_page`] would load.
    fn list_page_ids(
        conn: &mut Conn,
        scope: Scope,
        params: &ListParams,
        variables: FiqlVariables,
    ) -> Result<Vec<i64>> {
        let from_clause =
            Self::LIST_SCHEMA.build_sorted_from_clause(conn, scope.0, params, variables)?;
        Self::LIST_SCHEMA.load_page_ids(conn, from_clause, params)
    }

    fn load_in_order(conn: &mut Conn, ids: &[i64]) -> Result<Vec<Self>> {
        load_in_id_order(ids, |ids| Self::load_by_ids(conn, ids), Self::id)
    }

    fn delete_by_id(conn: &mut Conn, id: Self::Id) -> Result<()> {
        let ListSchema { table, id_column, .. } = Self::LIST_SCHEMA;
        QueryBuilder::from_parts(["DELETE FROM ", table, " WHERE ", id_column, " = "])
            .bind_int(id)
            .execute_statement(conn)
            .map(drop)
    }

    fn list_page(
        conn: &mut Conn,
        scope: Scope,
        params: &ListParams,
        variables: FiqlVariables,
    ) -> Result<Page<Self>> {
        Self::LIST_SCHEMA.load_page(conn, scope.0, params, variables, Self::load_by_ids, Self::id)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum NameMatch {
    CaseSensitive,
    CaseInsensitive,
}

/// An SQL condition that restricts the rows of a list, in addition to the request's filter.
#[derive(PartialEq)]
pub struct Scope(pub(super) QueryBuilder<'static>);

impl Scope {
    pub fn from_tenant(tenant: TenantId) -> Self {
        Self(build_tenant_condition(tenant))
    }

    /// Restricts the scope to rows whose name equals `name`, compared case-sensitively.
    fn filter_by_name(self, name: &str) -> Self {
        Self(self.0.push_sql(" AND name = ").bind_text(name.to_owned()))
    }

    pub fn filter_by_deleted_mode(self, mode: SoftDeletedMode) -> Self {
        Self(self.0.push_sql(match mode {
            SoftDeletedMode::Exclude => " AND NOT deleted",
            SoftDeletedMode::Include => "",
            SoftDeletedMode::Only => " AND deleted",
        }))
    }
}

pub(super) fn group_by_key<K: Hash + Eq, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> HashMap<K, Vec<V>> {
    let mut groups: HashMap<K, Vec<V>> = HashMap::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}
