//! `harrier restore`.

use super::artifact_copy::copy_artifacts;
use super::backup::{Manifest, SNAPSHOT_FILE};
use super::data_files::{
    create_private_temp_directory, ensure_private_directory, rename_path_durably,
    restrict_permissions_to_owner,
};
use super::storage_args::{
    DATABASE_FILE, DATABASE_SUFFIXES, PARTIAL_RESTORE_PREFIX, StorageArgs, get_artifact_directory,
};
use crate::artifacts::ArtifactStore;
use crate::domain::ids::MAX_ACTION_ID;
use crate::domain::time::DAY;
use crate::service::Clock;
use crate::store::sqlite_backup::SqliteFile;
use crate::store::{Database, DatabaseLocation};
use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// By default a restore skips enough action ids for 20 updates of a million devices, plus
/// `SKIPPED_IDS_PER_DAY` for each day of the backup's age.
const BASE_SKIPPED_IDS: i64 = 20_000_000;
const SKIPPED_IDS_PER_DAY: i64 = 1_000_000;

/// Restore a backup into a data directory that no server is using
///
/// Devices store action ids and ignore an update whose id they have already processed. The restored
/// server therefore skips all ids that may have been allocated since the backup.
#[derive(Args)]
pub struct Options {
    /// The directory that `harrier backup` created
    directory: PathBuf,

    /// Move an existing database to a subdirectory of the data directory
    #[arg(long)]
    replace: bool,

    /// Number of action ids to skip [default: 20 million, plus 1 million per day since the backup]
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(0..MAX_ACTION_ID))]
    skip_ids: Option<i64>,

    #[command(flatten)]
    storage: StorageArgs,
}

pub async fn run_restore(options: &Options) -> Result<ExitCode> {
    let Options { directory, storage, .. } = options;
    let live_path = storage.get_sqlite_path()?;
    let mut manifest = Manifest::read_manifest_file(directory)?;
    ensure_private_directory(&storage.data_dir)?;
    let _lock_file = storage.acquire_lock()?;
    ensure!(
        options.replace || !live_path.exists(),
        "{} already contains a database; add --replace to move it to a subdirectory",
        storage.data_dir.display()
    );

    let temp_directory = create_private_temp_directory(PARTIAL_RESTORE_PREFIX, &storage.data_dir)?;
    let restored_path = temp_directory.path().join(DATABASE_FILE);
    let mut database =
        restore_database(directory, &restored_path).context("cannot use the backup's database")?;
    let last_id =
        estimate_last_action_id(options, &manifest, database.get_last_action_id()?, &live_path);
    ensure!(
        last_id < MAX_ACTION_ID,
        "the skipped ids would exceed the maximum action id; specify a lower --skip-ids"
    );
    database.advance_id_sequences(last_id)?;
    let backup_store = ArtifactStore::new(&get_artifact_directory(directory), None);
    let copy_summary =
        copy_artifacts(&mut database, &backup_store, &storage.build_artifact_store()?).await?;
    drop(database);

    manifest.restored_from_id = Some(last_id);
    if manifest.write_manifest_file(directory).is_err() {
        eprintln!(
            "warning: the backup is read-only. To restore it again, specify a --skip-ids that covers the ids allocated after this restore."
        );
    }
    restrict_permissions_to_owner(&restored_path);
    storage.restrict_existing_files();
    archive_existing_database(&storage.data_dir)?;
    rename_path_durably(&restored_path, &live_path)?;
    println!("Restored the database and {copy_summary}. Action ids continue from {}.", last_id + 1);
    Ok(ExitCode::SUCCESS)
}

/// Validates and migrates a copy of the backup's database, and writes it to `destination`.
/// Rejects a backup from a newer release.
fn restore_database(backup_directory: &Path, destination: &Path) -> Result<SqliteFile> {
    let copy_path = destination.with_extension("copy");
    std::io::copy(
        &mut fs::File::open(backup_directory.join(SNAPSHOT_FILE))?,
        &mut fs::File::create(&copy_path)?,
    )?;
    let mut database_copy = SqliteFile::open(&copy_path)?;
    database_copy.verify_integrity()?;
    database_copy.get_last_action_id()?;
    drop(Database::open(&DatabaseLocation::Sqlite(copy_path))?);
    Ok(database_copy.create_snapshot(destination)?)
}

fn estimate_last_action_id(
    options: &Options,
    manifest: &Manifest,
    last_backup_id: i64,
    live_path: &Path,
) -> i64 {
    let age_in_days = ((Clock::new_system().now() - manifest.taken_at) / DAY).max(0);
    let skip_count =
        options.skip_ids.unwrap_or(BASE_SKIPPED_IDS + age_in_days * SKIPPED_IDS_PER_DAY);
    // The database being replaced may be corrupt, so a read error is ignored.
    let last_live_id =
        live_path.exists().then(|| SqliteFile::open(live_path)?.get_last_action_id());
    let estimate = list_previous_restore_ids(&options.directory)
        .chain(manifest.restored_from_id)
        .fold(last_backup_id, i64::max)
        + skip_count;
    estimate.max(last_live_id.and_then(Result::ok).unwrap_or(0))
}

/// Returns `restored_from_id` of each backup in the parent of `backup_directory`. A sibling backup
/// may have been restored earlier, and its server may have allocated action ids.
fn list_previous_restore_ids(backup_directory: &Path) -> impl Iterator<Item = i64> {
    let siblings = fs::read_dir(backup_directory.join("..")).into_iter().flatten().flatten();
    siblings.filter_map(|entry| Manifest::read_manifest_file(&entry.path()).ok()?.restored_from_id)
}

fn archive_existing_database(data_dir: &Path) -> Result<()> {
    let archive_directory = data_dir.join(format!("replaced-{}", Clock::new_system().now()));
    let names = DATABASE_SUFFIXES.map(|suffix| format!("{DATABASE_FILE}{suffix}"));
    for name in names.iter().filter(|name| data_dir.join(name).exists()) {
        ensure_private_directory(&archive_directory)?;
        rename_path_durably(&data_dir.join(name), &archive_directory.join(name))?;
    }
    if archive_directory.exists() {
        println!("The previous database is now in {}.", archive_directory.display());
    }
    Ok(())
}
