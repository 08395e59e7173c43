//! Artifacts on disk, at `{tenant id}/{SHA-256}`.

use super::StagedUpload;
use crate::domain::ids::TenantId;
use bytes::Bytes;
use futures_util::Stream;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::task::spawn_blocking;

const READ_CHUNK_BYTES: u64 = 256 * 1024;

pub struct FilesystemStore(pub PathBuf);

#[derive(Clone)]
pub struct OpenFile(Arc<File>);

impl FilesystemStore {
    pub fn persist_upload(&self, tenant: TenantId, staged: StagedUpload) -> io::Result<()> {
        let directory = self.build_tenant_path(tenant);
        create_private_directory(&directory)?;
        staged.file.persist(directory.join(&staged.content.hashes.sha256))?.unlock()?;
        // A new directory entry is durable only after its parent directory has been synced.
        [&directory, &self.0]
            .into_iter()
            .try_for_each(|directory| File::open(directory)?.sync_all())
    }

    pub fn delete_file(&self, tenant: TenantId, sha256: &str) -> io::Result<()> {
        fs::remove_file(self.build_tenant_path(tenant).join(sha256))
    }

    pub async fn open_file(&self, tenant: TenantId, sha256: &str) -> io::Result<(OpenFile, u64)> {
        let path = self.build_tenant_path(tenant).join(sha256);
        let open = move || {
            let file = File::open(&path).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })?;
            let size = file.metadata()?.len();
            Ok((OpenFile(Arc::new(file)), size))
        };
        spawn_blocking(open).await?
    }

    fn build_tenant_path(&self, tenant: TenantId) -> PathBuf {
        self.0.join(tenant.to_string())
    }
}

impl OpenFile {
    pub fn stream_range(self, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> {
        futures_util::stream::try_unfold(range, move |remaining| {
            let file = Arc::clone(&self.0);
            async move {
                if remaining.is_empty() {
                    return Ok(None);
                }
                let end = remaining.end.min(remaining.start + READ_CHUNK_BYTES);
                let chunk =
                    spawn_blocking(move || read_range(&file, remaining.start..end)).await??;
                Ok(Some((chunk, end..remaining.end)))
            }
        })
    }
}

/// Creates `path` and its missing parents with mode 0700.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn read_range(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let mut chunk = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut chunk, range.start)?;
    Ok(chunk.into())
}
