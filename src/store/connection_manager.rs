//! Opens database connections and configures them for their [`PoolKind`].

use super::{Conn, DatabaseLocation, Error, PoolKind, Result};
use diesel::connection::{InstrumentationEvent, SimpleConnection};
use diesel::r2d2::{ManageConnection, R2D2Connection};
use diesel::{Connection, PgConnection, SqliteConnection};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Without these timeouts, a connection to an unreachable server can block for hours.
const LIBPQ_DEFAULTS: [(&str, u32); 4] = [
    ("connect_timeout", 5),
    ("keepalives_idle", 10),
    ("keepalives_interval", 5),
    ("tcp_user_timeout", 30_000),
];

pub struct ConnectionManager {
    pub location: DatabaseLocation,
    pub pool_kind: PoolKind,
    /// Whether the most recent connection attempt failed.
    pub is_unreachable: Arc<AtomicBool>,
}

pub struct ManagedConnection {
    pub conn: Conn,
    pub should_discard: bool,
}

/// The message of an error with its causes, because the pool keeps only an error's `Display` text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PoolError(String);

impl From<Error> for PoolError {
    fn from(error: Error) -> Self {
        Self(format!("{:#}", anyhow::Error::new(error)))
    }
}

impl ManageConnection for ConnectionManager {
    type Connection = ManagedConnection;
    type Error = PoolError;

    fn connect(&self) -> Result<ManagedConnection, PoolError> {
        let conn = open_connection(&self.location, self.pool_kind);
        self.is_unreachable.store(conn.is_err(), Ordering::Relaxed);
        Ok(ManagedConnection { conn: conn?, should_discard: false })
    }

    fn is_valid(&self, pooled: &mut ManagedConnection) -> Result<(), PoolError> {
        Ok(pooled.conn.ping().map_err(Error::from)?)
    }

    fn has_broken(&self, pooled: &mut ManagedConnection) -> bool {
        pooled.should_discard || std::thread::panicking() || pooled.conn.is_broken()
    }
}

pub fn open_connection(location: &DatabaseLocation, pool_kind: PoolKind) -> Result<Conn> {
    let mut conn = match location {
        DatabaseLocation::Sqlite(path) => Conn::Sqlite(connect_sqlite(path, pool_kind)?),
        DatabaseLocation::Postgres(url) => Conn::Postgres(connect_postgres(url, pool_kind)?),
    };
    if tracing::enabled!(tracing::Level::TRACE) {
        conn.set_instrumentation(log_statement);
    }
    Ok(conn)
}

/// Logs the SQL text of a statement without its bind values, which can contain tokens.
fn log_statement(event: InstrumentationEvent<'_>) {
    if let InstrumentationEvent::StartQuery { query, .. } = event {
        let text = query.to_string();
        let sql = text.split(" -- binds: ").next();
        tracing::trace!(thread = std::thread::current().name(), sql, "statement");
    }
}

fn connect_sqlite(path: &Path, pool_kind: PoolKind) -> Result<SqliteConnection> {
    let mut conn = SqliteConnection::establish(&path.to_string_lossy()).map_err(Error::Connect)?;
    conn.batch_execute(
        "PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;",
    )?;
    if pool_kind == PoolKind::PointQuery {
        // A larger cache would not help: each commit clears the cache of all other connections.
        conn.batch_execute("PRAGMA cache_size = -6000")?;
    }
    Ok(conn)
}

fn connect_postgres(url: &str, pool_kind: PoolKind) -> Result<PgConnection> {
    let mut conn = PgConnection::establish(&add_default_parameters(url)).map_err(Error::Connect)?;
    // The idle timeout releases the locks of a node that hangs or is disconnected.
    conn.batch_execute(
        "SET jit = off; SET client_min_messages = error; SET idle_in_transaction_session_timeout = '60s'",
    )?;
    // Without these settings, a plan cached for a small table would keep scanning it as it grows.
    conn.batch_execute(match pool_kind {
        PoolKind::PointQuery => {
            "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; \
             SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off"
        }
        PoolKind::General => "SET plan_cache_mode = force_custom_plan; SET random_page_cost = 1.1",
    })?;
    Ok(conn)
}

/// Adds [`LIBPQ_DEFAULTS`] to `url`. Parameters already in `url` come last and take precedence.
fn add_default_parameters(url: &str) -> String {
    // A password can contain `?` but not `/`, so the search for the query starts at the host.
    let host_start =
        url.find('@').filter(|index| url[..*index].matches('/').count() == 2).unwrap_or(0);
    let (base, query) =
        url.split_at(url[host_start..].find('?').map_or(url.len(), |offset| host_start + offset));
    let defaults = LIBPQ_DEFAULTS.map(|(name, value)| format!("{name}={value}")).join("&");
    format!("{base}?{defaults}{}", query.replacen('?', "&", 1))
}
