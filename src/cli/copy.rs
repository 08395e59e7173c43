//! `harrier copy`.

use super::artifact_copy::copy_artifacts;
use super::progress::Progress;
use super::storage_args::{MOVED_MARKER, StorageArgs};
use crate::store::copy_to_postgres::validate_database_empty;
use crate::store::sqlite_backup::SqliteFile;
use anyhow::Result;
use clap::Args;
use std::fs::File;
use std::process::ExitCode;

/// Copy an SQLite installation to PostgreSQL and S3, while its server is stopped
///
/// The database copy is atomic. The existing files in the data directory are not deleted.
#[derive(Args)]
pub struct Options {
    /// An empty database: postgres://user:password@host/database
    #[arg(long, env = "HARRIER_COPY_TO", value_name = "URL", hide_env_values = true)]
    to: String,

    /// Also copy the artifacts, to s3://name/prefix
    #[arg(long, value_name = "URL")]
    to_bucket: Option<String>,

    #[command(flatten)]
    storage: StorageArgs,
}

pub async fn run_copy(
    Options { to: destination_url, to_bucket, storage }: &Options,
) -> Result<ExitCode> {
    let path = storage.get_existing_sqlite_path()?;
    let _lock_file = storage.acquire_lock()?;
    let destination = StorageArgs {
        data_dir: storage.data_dir.clone(),
        database_url: Some(destination_url.clone()),
        bucket: to_bucket.clone(),
    };
    let postgres = destination.open_database()?;
    postgres.read_transaction(validate_database_empty)?;
    // Opening the SQLite database migrates it, so that both databases have the same schema.
    drop(storage.open_database()?);
    let mut sqlite = SqliteFile::open(&path)?;

    if destination.bucket.is_some() {
        let copy_summary = copy_artifacts(
            &mut sqlite,
            &storage.build_artifact_store()?,
            &destination.build_artifact_store()?,
        )
        .await?;
        println!("Copied {copy_summary} to the bucket.");
    }
    let mut progress = Progress::new(1);
    let row_count = sqlite.copy_to_postgres(&postgres, |table, row_count| {
        progress.update_status(0, &format!("{row_count} rows, now in {table}"), "")
    })?;
    drop(progress);
    File::create(storage.data_dir.join(MOVED_MARKER))?.sync_all()?;
    let flags =
        if destination.bucket.is_some() { "--database-url and --bucket" } else { "--database-url" };
    println!("Copied {row_count} rows to PostgreSQL. From now on, start Harrier with {flags}.");
    Ok(ExitCode::SUCCESS)
}
