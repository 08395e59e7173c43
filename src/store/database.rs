//! Connections and transactions.

use super::connection_manager::{ConnectionManager, open_connection};
use super::sql::query_builder::QueryBuilder;
use super::{Error, FailureKind, OperationError, Result};
use crate::domain::time::Timestamp;
use diesel::connection::{AnsiTransactionManager, SimpleConnection, TransactionManager};
use diesel::r2d2::{Pool, PooledConnection, R2D2Connection};
use diesel::sql_types::BigInt;
use diesel::{Connection, PgConnection, SqliteConnection};
use parking_lot::FairMutex;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const CHECKPOINT_THRESHOLD_PAGES: i64 = 1000;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// Timeout of a single checkout attempt, so requests fail fast while the database is unreachable.
const CHECKOUT_ATTEMPT_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(diesel::MultiConnection)]
pub enum Conn {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

/// Runs `$query` on the concrete backend of `$conn`, for SQL that `MultiConnection` cannot express.
macro_rules! with_backend {
    ($conn:ident => $query:expr) => {
        match $conn {
            $crate::store::Conn::Postgres($conn) => $query,
            $crate::store::Conn::Sqlite($conn) => $query,
        }
    };
}
pub(super) use with_backend;

/// Loads `$query` and locks its rows until the transaction ends. SQLite has a single writer and
/// needs no row locks.
macro_rules! load_locked {
    ($conn:expr, $query:expr) => {
        match $conn {
            $crate::store::Conn::Postgres(conn) => $query.for_no_key_update().load(conn),
            $crate::store::Conn::Sqlite(conn) => $query.load(conn),
        }
    };
}
pub(super) use load_locked;

impl Conn {
    /// Runs `operation` in a transaction started with `begin_sql`. Diesel tracks the transaction,
    /// so a nested transaction becomes a savepoint.
    fn run_in_transaction<T, E: OperationError>(
        &mut self,
        begin_sql: &str,
        operation: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        type Manager = <Conn as Connection>::TransactionManager;
        let conn = &mut *self;
        with_backend!(conn => AnsiTransactionManager::begin_transaction_sql(conn, begin_sql))
            .map_err(Error::from)?;
        let result = operation(self);
        match result {
            Ok(_) => Manager::commit_transaction(self).map_err(Error::from)?,
            // If the rollback fails, the connection is marked broken and the pool discards it.
            Err(_) => drop(Manager::rollback_transaction(self)),
        }
        result
    }
}

#[derive(Clone)]
pub enum DatabaseLocation {
    Sqlite(PathBuf),
    Postgres(String),
}

/// Selects a connection pool. The pools are separate so that a slow search cannot block a poll.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PoolKind {
    /// Reads and writes by key, for device requests.
    PointQuery,
    General,
}

pub struct Database {
    point_query_pool: Pool<ConnectionManager>,
    general_pool: Pool<ConnectionManager>,
    is_unreachable: Arc<AtomicBool>,
    /// SQLite's only write connection. The lock is fair, so chunked jobs cannot starve feedback.
    sqlite_writer: Option<FairMutex<Conn>>,
    /// The SQLite file. Never closed, since that would release all of this process's locks on it.
    sqlite_file: Option<ManuallyDrop<File>>,
}

impl Database {
    /// Connects to `location` and runs pending schema migrations.
    pub fn open(location: &DatabaseLocation) -> Result<Self> {
        let is_unreachable = Arc::default();
        let create_manager = |pool_kind| ConnectionManager {
            location: location.clone(),
            pool_kind,
            is_unreachable: Arc::clone(&is_unreachable),
        };
        let mut initial_conn = open_connection(location, PoolKind::PointQuery)?;
        super::migrations::run_migrations(&mut initial_conn)?;
        let is_sqlite = matches!(location, DatabaseLocation::Sqlite(_));
        if is_sqlite {
            initial_conn.batch_execute("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 16000; PRAGMA cache_size = -16000")?;
        }
        let build_pool = |pool_kind, size| {
            Pool::builder()
                .max_size(size)
                .min_idle(Some(1))
                .connection_timeout(CONNECTION_TIMEOUT)
                .test_on_check_out(pool_kind == PoolKind::General && !is_sqlite)
                .build_unchecked(create_manager(pool_kind))
        };
        let sqlite_file = match location {
            DatabaseLocation::Sqlite(path) => Some(ManuallyDrop::new(File::open(path)?)),
            DatabaseLocation::Postgres(_) => None,
        };
        Ok(Self {
            sqlite_file,
            point_query_pool: build_pool(PoolKind::PointQuery, 8),
            general_pool: build_pool(PoolKind::General, 8),
            is_unreachable,
            sqlite_writer: is_sqlite.then(|| FairMutex::new(initial_conn)),
        })
    }

    /// The maximum number of concurrent write transactions.
    pub fn get_max_writers(&self) -> usize {
        if self.sqlite_writer.is_some() { 1 } else { 2 }
    }

    /// Runs `operation` on a pooled connection, without a transaction or a consistent snapshot.
    pub fn with_connection<T, E: OperationError>(
        &self,
        pool_kind: PoolKind,
        operation: impl FnOnce(&mut Conn) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut pooled = self.acquire_connection(pool_kind)?;
        operation(&mut pooled.conn).map_err(|error| match error.classify_failure() {
            Some(FailureKind::Unreachable) => {
                pooled.should_discard = true;
                error
            }
            Some(FailureKind::Other) if pooled.conn.ping().is_err() => {
                pooled.should_discard = true;
                Error::Disconnected(error.into()).into()
            }
            _ => error,
        })
    }

    /// Runs `operation` in a read transaction, which sees a consistent snapshot.
    pub fn read_transaction<T, E: OperationError>(
        &self,
        operation: impl FnOnce(&mut Conn) -> Result<T, E>,
    ) -> Result<T, E> {
        self.with_connection(PoolKind::General, |conn| {
            conn.run_in_transaction(conn.dialect().begin_read_sql, operation)
        })
    }

    /// Runs `operation` in a write transaction. The commit is durable when this method returns.
    pub fn write_transaction<T, E: OperationError>(
        &self,
        pool_kind: PoolKind,
        operation: impl FnOnce(&mut Conn) -> Result<T, E>,
    ) -> Result<T, E> {
        let Some(writer) = &self.sqlite_writer else {
            return self.with_connection(pool_kind, |conn| {
                conn.run_in_transaction(conn.dialect().begin_write_sql, operation)
            });
        };
        let mut conn = writer.lock();
        // This connection is never replaced, so reset it after a panic or a failed rollback.
        if conn.is_broken() {
            drop(conn.batch_execute("ROLLBACK"));
            let conn = &mut *conn;
            with_backend!(conn => *conn.transaction_state() = AnsiTransactionManager::default());
        }
        let begin_sql = conn.dialect().begin_write_sql;
        conn.run_in_transaction(begin_sql, operation)
    }

    /// Runs a passive checkpoint of SQLite's WAL, which reduces the writer's checkpoint work, if at
    /// least `CHECKPOINT_THRESHOLD_PAGES` are pending. Returns whether any pages were copied.
    pub fn checkpoint_wal(&self) -> Result<bool> {
        let Some(file) = &self.sqlite_file else { return Ok(false) };
        let run_checkpoint = |conn: &mut Conn, mode| -> Result<(i64, i64)> {
            let pragma = QueryBuilder::from_parts(["PRAGMA wal_checkpoint(", mode, ")"]);
            let counts = pragma.load_rows::<(BigInt, BigInt, BigInt), (i64, i64, i64)>(conn)?;
            Ok(counts
                .first()
                .map_or((0, 0), |(_, wal_pages, copied_pages)| (*copied_pages, *wal_pages)))
        };
        let has_copied = self.with_connection(PoolKind::General, |conn| -> Result<bool> {
            let (copied_pages, wal_pages) = run_checkpoint(conn, "NOOP")?;
            Ok(wal_pages - copied_pages >= CHECKPOINT_THRESHOLD_PAGES
                && run_checkpoint(conn, "PASSIVE")?.0 > copied_pages)
        })?;
        // SQLite syncs only after a complete checkpoint, which would leave the sync to the writer.
        if has_copied {
            file.sync_data()?;
        }
        Ok(has_copied)
    }

    pub fn ping(&self) -> Result<()> {
        self.with_connection(PoolKind::General, |conn| conn.ping().map_err(Error::from))
    }

    /// Queries the clock of the PostgreSQL server. Returns `None` for SQLite, which has no server.
    pub fn query_server_time(&self) -> Result<Option<Timestamp>> {
        let query = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";
        let query_time = || {
            self.with_connection(PoolKind::PointQuery, |conn| {
                QueryBuilder::new(query)
                    .with_statement_cache()
                    .load_scalar(conn)
                    .map(Timestamp::from_millis)
            })
        };
        self.sqlite_writer.is_none().then(query_time).transpose()
    }

    fn acquire_connection(
        &self,
        pool_kind: PoolKind,
    ) -> Result<PooledConnection<ConnectionManager>> {
        let pool = if pool_kind == PoolKind::PointQuery {
            &self.point_query_pool
        } else {
            &self.general_pool
        };
        let started_at = std::time::Instant::now();
        loop {
            match pool.get_timeout(CHECKOUT_ATTEMPT_TIMEOUT) {
                Ok(pooled) => return Ok(pooled),
                Err(error)
                    if self.is_unreachable.load(Ordering::Relaxed)
                        || started_at.elapsed() > CONNECTION_TIMEOUT =>
                {
                    return Err(Error::Disconnected(error.into()));
                }
                Err(_) => {}
            }
        }
    }
}
