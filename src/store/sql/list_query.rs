//! Generic filtering, sorting and pagination for list queries.

use super::fiql_compiler::{Field, FieldType, FiqlCompiler, FiqlVariables, define_field};
use super::query_builder::QueryBuilder;
use super::sorting;
use crate::domain::fiql::{Comparison, Query};
use crate::domain::ids::TenantId;
use crate::domain::pagination::{ListParams, Page, SortKey};
use crate::store::{Conn, Result};
use std::collections::HashMap;

/// The maximum number of matching ids that a list query prefetches before sorting.
const MAX_PREFETCHED_IDS: usize = 2000;

pub const AUDIT_FIELDS: &[Field] = &[
    define_field("createdAt", "created_at", FieldType::Number),
    define_field("createdBy", "created_by", FieldType::Text),
    define_field("lastModifiedAt", "modified_at", FieldType::Number),
    define_field("lastModifiedBy", "modified_by", FieldType::Text),
];

pub const NAMED_FIELDS: &[Field] = &[
    define_field("name", "name", FieldType::Text),
    define_field("description", "description", FieldType::Text),
];

pub const ID_FIELD: &[Field] = &[define_field("id", "id", FieldType::Number)];

pub struct ListSchema {
    pub table: &'static str,
    /// The integer column that uniquely identifies a row.
    pub id_column: &'static str,
    pub fields: &'static [&'static [Field]],
    /// A unique, non-null column: the default sort key, and the tiebreaker for other sort keys.
    pub order_column: &'static str,
    pub newest_first: bool,
}

/// Builds the SQL condition that restricts rows to `tenant`.
pub fn build_tenant_condition(tenant: TenantId) -> QueryBuilder<'static> {
    QueryBuilder::new("tenant_id = ").bind_int(tenant)
}

impl ListSchema {
    /// Creates a schema for `table` whose default order is by ascending `id`.
    pub const fn new(table: &'static str, fields: &'static [&'static [Field]]) -> Self {
        Self { table, id_column: "id", fields, order_column: "id", newest_first: false }
    }

    /// Builds the `FROM … WHERE …` clause for the rows in `scope` that match `filter`.
    pub fn build_from_clause(
        &self,
        conn: &Conn,
        scope: QueryBuilder<'static>,
        filter: Option<&Query>,
        variables: FiqlVariables,
    ) -> Result<QueryBuilder<'static>> {
        let is_scan = conn.dialect().needs_full_scan_hint
            && self.iter_fields().any(|field| field.is_indexed)
            && !filter.is_some_and(|filter| self.can_use_index(filter));
        let prefix = if is_scan {
            QueryBuilder::from_parts([" FROM ", self.table, " NOT INDEXED WHERE "])
        } else {
            self.build_from_prefix()
        };
        Ok(prefix.append_fragment(self.build_condition(conn, scope, filter, variables)?))
    }

    /// Like [`Self::build_from_clause`], but optimized for the sort order in `params`.
    pub fn build_sorted_from_clause(
        &self,
        conn: &Conn,
        scope: QueryBuilder<'static>,
        params: &ListParams,
        variables: FiqlVariables,
    ) -> Result<QueryBuilder<'static>> {
        let is_default_sort_key = |key: &SortKey| {
            self.find_fields_by_name(&key.field).any(|field| field.column == self.order_column)
        };
        if params.sort.first().is_none_or(is_default_sort_key) {
            Ok(self.build_from_prefix().append_fragment(self.build_condition(
                conn,
                scope,
                params.filter.as_ref(),
                variables,
            )?))
        } else {
            self.build_from_clause(conn, scope, params.filter.as_ref(), variables)
        }
    }

    fn can_use_index(&self, filter: &Query) -> bool {
        match filter {
            Query::All(parts) => parts.iter().any(|part| self.can_use_index(part)),
            Query::Any(parts) => parts.iter().all(|part| self.can_use_index(part)),
            Query::Compare(Comparison { field, operator, values }) => {
                self.find_fields_by_name(field).any(|field| field.is_indexed)
                    && !operator.is_negated()
                    && !values[0].0[0].is_empty()
            }
        }
    }

    pub(super) fn iter_fields(&self) -> impl Iterator<Item = &'static Field> + Clone + use<> {
        self.fields.iter().copied().flatten()
    }

    fn find_fields_by_name(&self, name: &str) -> impl Iterator<Item = &'static Field> {
        self.iter_fields().filter(move |field| field.name.eq_ignore_ascii_case(name))
    }

    /// Like [`Self::build_from_clause`], but with correlated subqueries, which avoid full scans of
    /// related tables when `scope` has few rows.
    pub fn build_correlated_from_clause(
        &self,
        conn: &Conn,
        scope: QueryBuilder<'static>,
        filter: &Query,
        variables: FiqlVariables,
    ) -> Result<QueryBuilder<'static>> {
        let compiler = FiqlCompiler {
            use_correlated_subqueries: true,
            ..self.create_compiler(conn, variables)
        };
        Ok(self
            .build_from_prefix()
            .append_fragment(scope)
            .push_sql(" AND ")
            .append_fragment(compiler.compile_query(filter)?))
    }

    /// Builds the `WHERE` condition that combines `scope` and `filter`.
    pub fn build_condition(
        &self,
        conn: &Conn,
        scope: QueryBuilder<'static>,
        filter: Option<&Query>,
        variables: FiqlVariables,
    ) -> Result<QueryBuilder<'static>> {
        let Some(filter) = filter else { return Ok(scope) };
        Ok(scope
            .push_sql(" AND ")
            .append_fragment(self.create_compiler(conn, variables).compile_query(filter)?))
    }

    fn build_from_prefix(&self) -> QueryBuilder<'static> {
        QueryBuilder::from_parts([" FROM ", self.table, " WHERE "])
    }

    fn create_compiler(&self, conn: &Conn, variables: FiqlVariables) -> FiqlCompiler {
        let dialect = conn.dialect();
        FiqlCompiler {
            fields: self.fields.concat(),
            variables,
            use_correlated_subqueries: dialect.prefers_correlated_subqueries,
            dialect,
        }
    }

    /// Selects a page of ids and fetches their rows with `load`, which may return any order.
    pub fn load_page<Id: From<i64> + Into<i64>, T>(
        &self,
        conn: &mut Conn,
        scope: QueryBuilder<'static>,
        params: &ListParams,
        variables: FiqlVariables,
        load: impl FnOnce(&mut Conn, &[Id]) -> Result<Vec<T>>,
        get_id: impl Fn(&T) -> Id,
    ) -> Result<Page<T>> {
        let mut from_clause =
            self.build_from_clause(conn, scope.clone(), params.filter.as_ref(), variables)?;
        let mut sorted_from_clause =
            self.build_sorted_from_clause(conn, scope.clone(), params, variables)?;
        if self.should_prefetch_ids(conn, params) {
            let prefetch = QueryBuilder::from_parts(["SELECT ", self.id_column])
                .append_fragment(from_clause.clone())
                .push_sql(" LIMIT ");
            let prefetched_ids: Vec<i64> =
                prefetch.bind_int(MAX_PREFETCHED_IDS as i64 + 1).load_ids(conn)?;
            if prefetched_ids.len() <= MAX_PREFETCHED_IDS {
                from_clause = self
                    .build_from_prefix()
                    .append_fragment(scope)
                    .push_sql(" AND ")
                    .push_sql(self.id_column)
                    .append_in_list(prefetched_ids);
                sorted_from_clause = from_clause.clone();
            }
        }
        let ids = self.load_page_ids(conn, sorted_from_clause, params)?;
        let row_count = ids.len() as i64;
        let is_last_page = row_count < params.limit && (row_count > 0 || params.offset == 0);
        let total = match (is_last_page, params.count_limit) {
            (true, _) => params.offset + row_count,
            (false, None) => QueryBuilder::new("SELECT count(*)")
                .append_fragment(from_clause)
                .load_scalar(conn)?,
            (false, Some(max_count)) => {
                let count_query = QueryBuilder::new("SELECT count(*) FROM (SELECT 1")
                    .append_fragment(from_clause)
                    .push_sql(" LIMIT ")
                    .bind_int(max_count);
                count_query.push_sql(") AS counted").load_scalar(conn)?
            }
        };
        Ok(Page { items: load_in_id_order(&ids, |ids| load(conn, ids), get_id)?, total })
    }

    /// Whether to prefetch the matching ids. For `ORDER BY … LIMIT`, planners expect to stop early,
    /// so a selective filter causes a full index scan, or a subquery for every row.
    fn should_prefetch_ids(&self, conn: &Conn, params: &ListParams) -> bool {
        let Some(filter) = params.filter.as_ref().filter(|_| params.limit > 0) else {
            return false;
        };
        let is_direct_field =
            |name: &str| self.find_fields_by_name(name).any(|field| field.relation.is_none());
        let is_in_id_order = self.order_column == self.id_column && params.sort.is_empty();
        !is_in_id_order
            || (conn.dialect().prefers_correlated_subqueries
                && params.count_limit != Some(0)
                && !filter.has_only_fields(&is_direct_field))
    }

    /// Loads the ids of the page that `params` selects from `from_clause`.
    pub fn load_page_ids(
        &self,
        conn: &mut Conn,
        from_clause: QueryBuilder<'static>,
        params: &ListParams,
    ) -> Result<Vec<i64>> {
        let sorted = sorting::build_sorted_id_query(self, conn, from_clause, params)?;
        sorted
            .push_sql(" LIMIT ")
            .bind_int(params.limit)
            .push_sql(" OFFSET ")
            .bind_int(params.offset)
            .load_ids(conn)
    }
}

/// Fetches items with `load` and sorts them in the order of `ids`.
pub fn load_in_id_order<Id: From<i64> + Into<i64>, T>(
    ids: &[i64],
    load: impl FnOnce(&[Id]) -> Result<Vec<T>>,
    get_id: impl Fn(&T) -> Id,
) -> Result<Vec<T>> {
    let index_by_id: HashMap<i64, usize> = ids.iter().copied().zip(0..).collect();
    let mut items = load(&ids.iter().copied().map(Id::from).collect::<Vec<_>>())?;
    items.sort_by_key(|item| index_by_id.get(&get_id(item).into()).copied());
    Ok(items)
}
