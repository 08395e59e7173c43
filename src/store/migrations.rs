//! Runs the schema migrations embedded in the binary.

use super::{Conn, Error, Result};
use diesel::backend::Backend;
use diesel::connection::SimpleConnection;
use diesel::migration::MigrationSource;
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};

const SQLITE_MIGRATIONS: EmbeddedMigrations = embed_migrations!("migrations/sqlite");
const POSTGRES_MIGRATIONS: EmbeddedMigrations = embed_migrations!("migrations/postgres");

/// The PostgreSQL advisory lock key for migrations: "harrier" in ASCII.
const ADVISORY_LOCK_KEY: i64 = 0x68_61_72_72_69_65_72;

pub fn run_migrations(conn: &mut Conn) -> Result<()> {
    let result = match conn {
        Conn::Sqlite(conn) => apply_pending_migrations(conn, SQLITE_MIGRATIONS),
        Conn::Postgres(conn) => {
            // The advisory lock serializes the migrations of nodes that start concurrently.
            conn.batch_execute(&format!("SELECT pg_advisory_lock({ADVISORY_LOCK_KEY})"))?;
            let result = apply_pending_migrations(conn, POSTGRES_MIGRATIONS);
            conn.batch_execute(&format!("SELECT pg_advisory_unlock({ADVISORY_LOCK_KEY})"))?;
            result
        }
    };
    result.map_err(Error::Migration)
}

fn apply_pending_migrations<DB: Backend>(
    conn: &mut impl MigrationHarness<DB>,
    source: EmbeddedMigrations,
) -> diesel::migration::Result<()> {
    let embedded = MigrationSource::<DB>::migrations(&source)?;
    for version in conn.applied_migrations()? {
        if embedded.iter().all(|migration| migration.name().version() != version) {
            return Err(format!(
                "schema version {version} is newer than this release supports; run a newer release"
            )
            .into());
        }
    }
    for version in conn.run_pending_migrations(source)? {
        tracing::info!(%version, "migrated the database");
    }
    Ok(())
}
