//! The storage flags, and functions that open the database and the artifact store.

use super::data_files::{
    ensure_private_directory, open_private_file, restrict_permissions_to_owner,
};
use crate::artifacts::{ArtifactStore, Bucket};
use crate::service::{App, Clock};
use crate::store::{Database, DatabaseLocation};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const DATABASE_FILE: &str = "harrier.db";
/// Suffixes of the database path that name the SQLite database, WAL and shared-memory files.
pub const DATABASE_SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];
/// Name prefix of the temporary directory of `harrier restore`, which a killed restore leaves.
pub const PARTIAL_RESTORE_PREFIX: &str = ".partial-restore-";
const LOCK_FILE: &str = "harrier.lock";
/// The marker file that `harrier copy` creates in the data directory after a successful copy.
pub const MOVED_MARKER: &str = "moved-to-postgres";

#[derive(Args)]
pub struct StorageArgs {
    /// The directory for artifacts and the SQLite database
    #[arg(
        long,
        global = true,
        env = "HARRIER_DATA_DIR",
        value_name = "DIR",
        default_value = "harrier-data"
    )]
    pub data_dir: PathBuf,

    /// Use PostgreSQL instead of SQLite: postgres://user:password@host/database
    #[arg(
        long,
        global = true,
        env = "HARRIER_DATABASE_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    pub database_url: Option<String>,

    /// Store artifacts in S3: s3://name/prefix, with the endpoint and keys in AWS_* variables
    #[arg(long, global = true, env = "HARRIER_BUCKET", value_name = "URL")]
    pub bucket: Option<String>,
}

impl StorageArgs {
    /// Opens the storage for a server, creating missing files. With SQLite, also returns the lock
    /// file, which excludes other servers while it is open.
    pub fn open_app_for_server(&self, max_downloads: usize) -> Result<(Arc<App>, Option<File>)> {
        ensure_private_directory(&self.data_dir)?;
        self.restrict_existing_files();
        let lock_file = self.database_url.is_none().then(|| self.acquire_lock()).transpose()?;
        let bucket = self.bucket.as_deref().map(Bucket::new).transpose()?;
        // Polls and feedback do not use the bucket, so a node starts even if it is unavailable.
        if let Some(Err(error)) = bucket.as_ref().map(Bucket::verify_access) {
            tracing::error!(%error, "the bucket is unavailable; uploads and downloads fail until it recovers");
        }
        let artifact_store = ArtifactStore::new(&get_artifact_directory(&self.data_dir), bucket)
            .with_reader_limit(max_downloads);
        artifact_store.remove_stale_uploads().context("cannot open the artifact directory")?;
        Ok((App::start(self.open_database()?, artifact_store, Clock::new_system())?, lock_file))
    }

    /// Opens an existing installation without taking the lock, so a server may run concurrently.
    pub fn open_existing_app(&self) -> Result<Arc<App>> {
        if self.database_url.is_none() {
            self.get_existing_sqlite_path()?;
        }
        Ok(App::start(self.open_database()?, self.build_artifact_store()?, Clock::new_system())?)
    }

    pub fn build_artifact_store(&self) -> Result<ArtifactStore> {
        let bucket = self.bucket.as_deref().map(Bucket::new).transpose()?;
        Ok(ArtifactStore::new(&get_artifact_directory(&self.data_dir), bucket))
    }

    pub fn open_database(&self) -> Result<Database> {
        match &self.database_url {
            Some(url) => open_postgres(url),
            None => {
                let path = self.get_sqlite_path()?;
                // SQLite would create the file with mode 0644. The -wal and -shm files
                // inherit its mode.
                if !path.exists() {
                    open_private_file(&path)
                        .with_context(|| format!("cannot create {}", path.display()))?;
                }
                Ok(Database::open(&DatabaseLocation::Sqlite(path))?)
            }
        }
    }

    /// Makes the files owner-only that an earlier release or a manual copy left readable by others.
    /// The data directory's mode is unchanged, since it may contain files that are not Harrier's.
    pub fn restrict_existing_files(&self) {
        // For a symbolic link, SQLite creates the -wal and -shm files next to its target.
        let database = self.data_dir.join(DATABASE_FILE);
        let database = database.canonicalize().unwrap_or(database);
        let database_files = DATABASE_SUFFIXES.map(|suffix| {
            let mut path = database.clone();
            path.as_mut_os_string().push(suffix);
            path
        });
        let entries = fs::read_dir(&self.data_dir).into_iter().flatten().flatten();
        let partial_restores = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(PARTIAL_RESTORE_PREFIX))
            .map(|entry| entry.path());
        let other_paths = [get_artifact_directory(&self.data_dir), self.data_dir.join(LOCK_FILE)];
        for path in database_files.into_iter().chain(other_paths).chain(partial_restores) {
            restrict_permissions_to_owner(&path);
        }
    }

    /// Returns the SQLite database path. Fails if the installation uses PostgreSQL.
    pub fn get_sqlite_path(&self) -> Result<PathBuf> {
        ensure!(
            self.database_url.is_none(),
            "this command requires SQLite, but --database-url or HARRIER_DATABASE_URL is set; \
             back up PostgreSQL with pg_dump"
        );
        let marker = self.data_dir.join(MOVED_MARKER);
        ensure!(
            !marker.exists(),
            "this installation has moved to PostgreSQL, so specify --database-url; to revert to SQLite, remove {}",
            marker.display()
        );
        Ok(self.data_dir.join(DATABASE_FILE))
    }

    pub fn get_existing_sqlite_path(&self) -> Result<PathBuf> {
        let path = self.get_sqlite_path()?;
        ensure!(
            path.exists(),
            "there is no database in {}; specify the server's --data-dir or --database-url, or run `harrier serve` once",
            self.data_dir.display()
        );
        Ok(path)
    }

    /// Acquires the exclusive lock on the SQLite database. It is held until the file is closed.
    pub fn acquire_lock(&self) -> Result<File> {
        let directory = self.data_dir.display();
        let file = open_private_file(&self.data_dir.join(LOCK_FILE))
            .with_context(|| format!("cannot write to {directory}"))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another Harrier is using {directory}; stop it first. Multiple nodes require PostgreSQL"
                )
            }
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

pub fn get_artifact_directory(parent_directory: &Path) -> PathBuf {
    parent_directory.join("artifacts")
}

/// Opens the database at `url`. Redacts the password, which libpq includes in its parse errors.
fn open_postgres(url: &str) -> Result<Database> {
    let url_without_scheme =
        url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let url_without_scheme = url_without_scheme.context(
        "the database URL must start with postgres://; omit --database-url to use SQLite",
    )?;
    let password = url_without_scheme
        .rsplit_once('@')
        .and_then(|(user, _)| user.split_once(':'))
        .map(|(_, password)| password);
    ensure!(
        !password.is_some_and(|password| password.contains(['@', '/'])),
        "the password in the database URL contains @ or /; percent-encode them as %40 and %2F"
    );
    Database::open(&DatabaseLocation::Postgres(url.to_owned())).map_err(|error| {
        let secrets =
            [Some(url), password].into_iter().flatten().filter(|secret| !secret.is_empty());
        let message = format!("{:#}", anyhow!(error));
        anyhow!(secrets.fold(message, |message, secret| message.replace(secret, "***")))
    })
}
