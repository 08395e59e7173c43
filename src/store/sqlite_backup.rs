//! Creates, verifies and reads snapshots of an SQLite database file.

use super::connection_manager::open_connection;
use super::sql::query_builder::QueryBuilder;
use super::{Conn, DatabaseLocation, Error, PoolKind, Result};
use crate::domain::ids::TenantId;
use diesel::connection::SimpleConnection;
use diesel::sql_types::{BigInt, Text};
use std::path::Path;

/// An SQLite database opened without running migrations, so an older server can keep using it.
pub struct SqliteFile(pub(super) Conn);

impl SqliteFile {
    pub fn open(path: &Path) -> Result<Self> {
        open_connection(&DatabaseLocation::Sqlite(path.to_owned()), PoolKind::General).map(Self)
    }

    /// Writes a consistent snapshot to the new file `destination`, without blocking writers.
    pub fn create_snapshot(&mut self, destination: &Path) -> Result<Self> {
        QueryBuilder::new("VACUUM INTO ")
            .bind_text(destination.to_string_lossy())
            .execute_statement(&mut self.0)?;
        Self::open(destination)
    }

    pub fn verify_integrity(&mut self) -> Result<()> {
        match &self.load_strings("PRAGMA integrity_check(1)")?[..] {
            [result] if result == "ok" => Ok(()),
            errors => Err(Error::Corrupt(errors.concat())),
        }
    }

    /// Lists the tenant and SHA-256 of the file of every undeleted or retained artifact.
    pub fn list_referenced_content(&mut self) -> Result<Vec<(TenantId, String)>> {
        let select_sql = "SELECT DISTINCT artifacts.tenant_id, sha256 FROM artifacts \
                      JOIN modules ON modules.id = module_id WHERE NOT deleted";
        // The `retained` column was added in migration 0004.
        let columns = self.load_strings("SELECT name FROM pragma_table_info('artifacts')")?;
        let or_retained =
            if columns.iter().any(|column| column == "retained") { " OR retained" } else { "" };
        QueryBuilder::new(select_sql)
            .push_sql(or_retained)
            .load_rows::<(BigInt, Text), _>(&mut self.0)
    }

    pub fn get_last_action_id(&mut self) -> Result<i64> {
        QueryBuilder::new(self.0.dialect().select_last_action_id_sql).load_scalar(&mut self.0)
    }

    /// Advances the action and software module id sequences to `last_id`. Devices see both kinds of
    /// id (module ids in download links), so they must not be reused.
    pub fn advance_id_sequences(&mut self, last_id: i64) -> Result<()> {
        Ok(self.0.batch_execute(&format!(
            "BEGIN; UPDATE action_ids SET last = {last_id}; \
             INSERT INTO sqlite_sequence SELECT 'modules', 0 WHERE 'modules' NOT IN (SELECT name FROM sqlite_sequence); \
             UPDATE sqlite_sequence SET seq = max(seq, {last_id}) WHERE name = 'modules'; COMMIT"
        ))?)
    }

    pub(super) fn load_strings(&mut self, query: &'static str) -> Result<Vec<String>> {
        QueryBuilder::new(query).load_rows::<Text, String>(&mut self.0)
    }
}
