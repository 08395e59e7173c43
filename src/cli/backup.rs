//! `harrier backup`, and the layout of a backup directory.

use super::artifact_copy::copy_artifacts;
use super::data_files::{
    create_private_temp_directory, ensure_private_directory, get_parent_directory,
    rename_path_durably, restrict_permissions_to_owner,
};
use super::storage_args::{StorageArgs, get_artifact_directory};
use crate::artifacts::ArtifactStore;
use crate::domain::time::Timestamp;
use crate::service::Clock;
use crate::store::sqlite_backup::SqliteFile;
use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tempfile::{NamedTempFile, TempDir};

/// Differs from `DATABASE_FILE`, so that a server cannot open a backup that was not restored.
pub const SNAPSHOT_FILE: &str = "backup.db";
const MANIFEST_FILE: &str = "backup.json";

/// Back up an SQLite installation with its artifacts, while the server runs
#[derive(Args)]
pub struct Options {
    /// The output directory. It is created only when the backup is complete
    directory: PathBuf,

    #[command(flatten)]
    storage: StorageArgs,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub taken_at: Timestamp,
    /// The highest action id that the latest restore of this backup skipped.
    pub restored_from_id: Option<i64>,
}

impl Manifest {
    pub fn read_manifest_file(directory: &Path) -> Result<Self> {
        let path = directory.join(MANIFEST_FILE);
        let error_context =
            || format!("{} is not a backup: cannot read {MANIFEST_FILE}", directory.display());
        serde_json::from_slice(&fs::read(path).with_context(error_context)?)
            .with_context(error_context)
    }

    pub fn write_manifest_file(&self, directory: &Path) -> Result<()> {
        let mut file = NamedTempFile::new_in(directory)?;
        writeln!(file, "{}", serde_json::to_string(self)?)?;
        file.as_file().sync_all()?;
        rename_path_durably(file.path(), &directory.join(MANIFEST_FILE))
    }
}

pub async fn run_backup(Options { directory, storage }: &Options) -> Result<ExitCode> {
    let mut live_database = SqliteFile::open(&storage.get_existing_sqlite_path()?)?;
    let is_absent_or_empty = !directory.exists()
        || fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_absent_or_empty, "{} already exists; specify a new directory", directory.display());
    ensure_private_directory(get_parent_directory(directory))?;
    let temp_directory =
        create_private_temp_directory(".partial-backup-", get_parent_directory(directory))?;

    let copy_summary =
        write_backup(&temp_directory, &mut live_database, &storage.build_artifact_store()?).await?;

    rename_path_durably(temp_directory.path(), directory)?;
    println!("Backed up the database and {copy_summary} to {}.", directory.display());
    Ok(ExitCode::SUCCESS)
}

async fn write_backup(
    directory: &TempDir,
    live_database: &mut SqliteFile,
    artifact_store: &ArtifactStore,
) -> Result<String> {
    let path = directory.path().join(SNAPSHOT_FILE);
    let backup_store = ArtifactStore::new(&get_artifact_directory(directory.path()), None);
    loop {
        let taken_at = Clock::new_system().now();
        let mut snapshot = live_database
            .create_snapshot(&path)
            .context("cannot take a snapshot of the database")?;
        restrict_permissions_to_owner(&path);
        match copy_artifacts(&mut snapshot, artifact_store, &backup_store).await {
            Ok(copy_summary) => {
                Manifest { taken_at, restored_from_id: None }
                    .write_manifest_file(directory.path())?;
                return Ok(copy_summary);
            }
            Err(error)
                if snapshot.list_referenced_content()?
                    == live_database.list_referenced_content()? =>
            {
                return Err(error);
            }
            // An artifact may have been deleted since the snapshot.
            Err(_) => fs::remove_file(&path)?,
        }
    }
}
