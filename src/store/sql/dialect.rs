//! The differences between the SQL and the query planners of PostgreSQL and SQLite.

use crate::store::Conn;

pub struct Dialect {
    /// Begins a transaction that reads a consistent snapshot.
    pub begin_read_sql: &'static str,
    pub begin_write_sql: &'static str,
    pub select_last_action_id_sql: &'static str,
    /// Sets the last allocated action id. The id and a closing parenthesis must follow.
    pub set_last_action_id_prefix: &'static str,
    /// Whether `action_ids` is a sequence instead of a table with one row.
    pub has_sequences: bool,
    /// Whether a write transaction blocks all other writers.
    pub has_single_writer: bool,
    /// Whether a column of values can be bound as an array parameter.
    pub supports_arrays: bool,
    /// Whether `LIKE` ignores the case of ASCII letters, which is faster than `lower()`.
    pub has_case_insensitive_like: bool,
    /// Whether the planner derives an index range from the prefix of a `LIKE` pattern.
    pub derives_range_from_like_prefix: bool,
    /// Whether the planner may rescan an `IN` subquery per row, instead of driving the search
    /// from it.
    pub prefers_correlated_subqueries: bool,
    /// Whether a join is faster than a scalar subquery, which runs per row.
    pub prefers_joins: bool,
    /// Whether the planner uses any index that starts with `tenant_id`, causing random row access,
    /// unless the query has `NOT INDEXED`.
    pub needs_full_scan_hint: bool,
    /// Whether a descending top-N sort is faster if it scans the newest rows first.
    pub prefers_reverse_scan: bool,
}

const POSTGRES: Dialect = Dialect {
    begin_read_sql: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    begin_write_sql: "BEGIN ISOLATION LEVEL READ COMMITTED",
    select_last_action_id_sql: "SELECT last_value FROM action_ids",
    set_last_action_id_prefix: "SELECT setval('action_ids', ",
    has_sequences: true,
    has_single_writer: false,
    supports_arrays: true,
    has_case_insensitive_like: false,
    derives_range_from_like_prefix: true,
    prefers_correlated_subqueries: true,
    prefers_joins: true,
    needs_full_scan_hint: false,
    prefers_reverse_scan: false,
};

const SQLITE: Dialect = Dialect {
    begin_read_sql: "BEGIN",
    begin_write_sql: "BEGIN IMMEDIATE",
    select_last_action_id_sql: "SELECT last FROM action_ids",
    set_last_action_id_prefix: "UPDATE action_ids SET last = (",
    has_sequences: false,
    has_single_writer: true,
    supports_arrays: false,
    has_case_insensitive_like: true,
    derives_range_from_like_prefix: false,
    prefers_correlated_subqueries: false,
    prefers_joins: false,
    needs_full_scan_hint: true,
    prefers_reverse_scan: true,
};

impl Conn {
    pub(in crate::store) fn dialect(&self) -> &'static Dialect {
        match self {
            Self::Postgres(_) => &POSTGRES,
            Self::Sqlite(_) => &SQLITE,
        }
    }
}
