//! Copies an SQLite database to PostgreSQL.

use super::schema::tenants;
use super::sql::query_builder::QueryBuilder;
use super::sqlite_backup::SqliteFile;
use super::{Conn, Database, PoolKind, Result};
use crate::domain::error::{DomainError, ErrorKind};
use diesel::connection::SimpleConnection;
use diesel::sql_types::{BigInt, Text};
use diesel::{QueryDsl, RunQueryDsl};

/// The approximate size of the JSON payload of each `INSERT` in a copy.
const BATCH_BYTES: usize = 4 << 20;

impl SqliteFile {
    /// Copies all tables in a single transaction to `destination`, which must have the same schema
    /// version. Returns the number of copied rows.
    pub fn copy_to_postgres(
        &mut self,
        destination: &Database,
        mut report_progress: impl FnMut(&str, usize),
    ) -> Result<usize> {
        // In creation order, each table follows the tables that it references.
        let tables = self.load_strings(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' \
             AND name NOT IN ('action_ids', '__diesel_schema_migrations') ORDER BY rowid",
        )?;
        destination.write_transaction(PoolKind::General, |destination| {
            destination
                .batch_execute("SET LOCAL idle_in_transaction_session_timeout = 0; LOCK tenants")?;
            validate_database_empty(destination)?;
            let mut row_count = 0;
            for table in &tables {
                self.copy_table(table, destination, |count| {
                    row_count += count;
                    report_progress(table, row_count);
                })?;
            }
            self.copy_sequences(destination)?;
            destination.batch_execute("ANALYZE")?;
            Ok(row_count)
        })
    }

    /// Copies the rows of `table` as JSON, which avoids duplicating the table definitions here.
    fn copy_table(
        &mut self,
        table: &str,
        destination: &mut Conn,
        mut report_copied_rows: impl FnMut(usize),
    ) -> Result<()> {
        let columns = QueryBuilder::new("SELECT name FROM pragma_table_info(")
            .bind_text(table)
            .push_sql(")")
            .load_rows::<Text, String>(&mut self.0)?;
        let select = QueryBuilder::new("SELECT json_object(")
            .append_separated(columns, ", ", |sql, column| {
                sql.bind_text(column.clone()).push_sql(", ").push_identifier(&column)
            })
            .push_sql(") FROM ")
            .push_identifier(table);
        let insert = QueryBuilder::new("INSERT INTO ")
            .push_identifier(table)
            .push_sql(" SELECT * FROM json_populate_recordset(NULL::")
            .push_identifier(table)
            .push_sql(", CAST(");
        let mut rows = select.iter_strings(&mut self.0)?.peekable();
        while rows.peek().is_some() {
            let (mut batch, mut batch_bytes) = (Vec::new(), 0);
            while let Some(row) = rows.next_if(|_| batch_bytes < BATCH_BYTES).transpose()? {
                batch_bytes += row.len();
                batch.push(row);
            }
            let json = format!("[{}]", batch.join(","));
            report_copied_rows(
                insert
                    .clone()
                    .bind_text(json)
                    .push_sql(" AS json))")
                    .execute_statement(destination)?,
            );
        }
        Ok(())
    }

    fn copy_sequences(&mut self, destination: &mut Conn) -> Result<()> {
        let sequences: Vec<(String, i64)> = QueryBuilder::new(
            "SELECT name, seq FROM sqlite_sequence WHERE seq > 0",
        )
        .load_rows::<(Text, BigInt), _>(&mut self.0)?;
        for (table, last_id) in sequences {
            let statement =
                QueryBuilder::new("SELECT setval(pg_get_serial_sequence(").bind_text(table);
            statement
                .push_sql(", 'id'), ")
                .bind_int(last_id)
                .push_sql(")")
                .execute_statement(destination)?;
        }
        let last_id = self.get_last_action_id()?.max(1);
        QueryBuilder::new(destination.dialect().set_last_action_id_prefix)
            .bind_int(last_id)
            .push_sql(")")
            .execute_statement(destination)
            .map(drop)
    }
}

/// Fails if the database has any tenant. This is sufficient, since every row belongs to a tenant.
pub fn validate_database_empty(conn: &mut Conn) -> Result<()> {
    match tenants::table.count().get_result::<i64>(conn)? {
        0 => Ok(()),
        _ => Err(DomainError::new(
            ErrorKind::AlreadyExists,
            "the destination database is not empty; specify a database on which no server has run",
        )
        .into()),
    }
}
