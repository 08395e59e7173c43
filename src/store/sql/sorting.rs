//! Builds backend-specific sort queries that return the same order on SQLite and PostgreSQL.

use super::fiql_compiler::{Field, FieldType, Relation, define_field};
use super::list_query::ListSchema;
use super::query_builder::QueryBuilder;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::pagination::ListParams;
use crate::domain::validation::truncate_text;
use crate::store::Conn;

/// A sort field and its SQL direction, such as `ASC NULLS LAST`.
type SortColumn = (Field, &'static str);

pub fn build_sorted_id_query(
    schema: &ListSchema,
    conn: &Conn,
    from_clause: QueryBuilder<'static>,
    params: &ListParams,
) -> Result<QueryBuilder<'static>, DomainError> {
    let (keys, id) = (resolve_sort_columns(schema, params)?, schema.id_column);
    let get_join = |field: &Field| field.join.filter(|_| conn.dialect().prefers_joins);
    let subquery_suffix = match keys.iter().find_map(|(field, _)| get_join(field)) {
        Some((Relation { table, inner, .. }, _)) => {
            QueryBuilder::from_parts([") AS keyed JOIN ", table, " ON ", inner, " = listed"])
        }
        // Scan newest first: later rows tend to sort first, so each would evict a top-N candidate.
        None if conn.dialect().prefers_reverse_scan
            && keys.len() > 1
            && keys[0].1.starts_with("DESC") =>
        {
            QueryBuilder::from_parts([" ORDER BY ", id, " DESC LIMIT -1)"])
        }
        None => {
            let select = QueryBuilder::from_parts(["SELECT ", id])
                .append_fragment(from_clause)
                .push_sql(" ORDER BY ");
            return Ok(select.append_separated(keys, ", ", |sql, (field, direction)| {
                sql.push_parts([field.column, " ", direction])
            }));
        }
    };
    let enumerate_keys = || keys.iter().enumerate();
    Ok(QueryBuilder::from_parts(["SELECT listed FROM (SELECT ", id, " AS listed, "])
        .append_separated(enumerate_keys(), ", ", |sql, (index, (field, _))| {
            sql.push_parts([field.column, " AS key"]).push_number(index)
        })
        .append_fragment(from_clause)
        .append_fragment(subquery_suffix)
        .push_sql(" ORDER BY ")
        .append_separated(
            enumerate_keys(),
            ", ",
            |sql, (index, (field, direction))| match get_join(field) {
                Some((_, column)) => sql.push_parts([column, " ", direction]),
                None => sql.push_sql("key").push_number(index).push_parts([" ", direction]),
            },
        ))
}

/// Resolves the requested sort fields, and appends the unique `order_column` as a tiebreaker.
fn resolve_sort_columns(
    schema: &ListSchema,
    ListParams { sort, is_reversed, .. }: &ListParams,
) -> Result<Vec<SortColumn>, DomainError> {
    let fields = schema.iter_fields().filter(|field| field.relation.is_none());
    let (mut keys, mut descending) = (Vec::new(), schema.newest_first != *is_reversed);
    for key in sort {
        let Some(field) = fields.clone().find(|field| field.name.eq_ignore_ascii_case(&key.field))
        else {
            return Err(DomainError::new(
                ErrorKind::SortField,
                format!(
                    "Cannot sort by {:?}. The fields are {}.",
                    truncate_text(&key.field, 64),
                    fields.map(|field| field.name).collect::<Vec<_>>().join(", ")
                ),
            ));
        };
        descending = key.descending != *is_reversed;
        if field.column == schema.order_column {
            break;
        }
        // SQLite and PostgreSQL sort NULL differently by default, so specify its position.
        keys.push((*field, if descending { "DESC NULLS FIRST" } else { "ASC NULLS LAST" }));
    }
    keys.push((
        define_field("", schema.order_column, FieldType::Text),
        if descending { "DESC" } else { "ASC" },
    ));
    Ok(keys)
}
