//! Copies the artifact files of an installation, for `harrier backup`, `restore` and `copy`.

use super::progress::Progress;
use crate::artifacts::ArtifactStore;
use crate::store::sqlite_backup::SqliteFile;
use anyhow::{Context, Result};
use indicatif::HumanBytes;

/// Copies the artifact files that `database` references, and returns a summary of count and size.
pub async fn copy_artifacts(
    database: &mut SqliteFile,
    source: &ArtifactStore,
    destination: &ArtifactStore,
) -> Result<String> {
    let artifact_keys = database.list_referenced_content()?;
    let mut progress = Progress::new(artifact_keys.len() as u64);
    let mut total_bytes = 0;
    for (index, (tenant, sha256)) in artifact_keys.iter().enumerate() {
        progress.update_status(
            index as u64,
            &format!("{index} of {} artifact files", artifact_keys.len()),
            "",
        );
        let copy_result = source.copy_content(destination, *tenant, sha256).await;
        total_bytes += copy_result
            .with_context(|| format!("cannot copy the artifact file {tenant}/{sha256}"))?;
    }
    Ok(format!("{} artifact file(s) of {}", artifact_keys.len(), HumanBytes(total_bytes)))
}
