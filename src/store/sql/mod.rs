//! SQL that diesel's query builder cannot generate for both SQLite and PostgreSQL.

pub mod bulk;
pub mod column_mapping;
pub mod dialect;
pub mod fiql_compiler;
pub mod in_list;
pub mod list_query;
pub mod query_builder;
mod sorting;
pub mod type_mapping;
