//! Stores artifact content by SHA-256, in a directory or an S3 bucket. Uploads and downloads are
//! streamed in constant memory.

mod filesystem;
mod s3;
mod staging;

use crate::domain::ids::TenantId;
use bytes::Bytes;
use filesystem::{FilesystemStore, OpenFile};
use futures_util::{Stream, StreamExt};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use filesystem::create_private_directory;
pub use s3::Bucket;
pub use staging::{StagedUpload, UploadWriter};

pub struct ArtifactStore {
    filesystem: FilesystemStore,
    /// If set, used instead of `filesystem`. Uploads are still staged on disk for hashing.
    bucket: Option<Bucket>,
    staging_directory: PathBuf,
    /// Limits the number of open [`ArtifactReader`]s, since each holds a file descriptor.
    reader_permits: Arc<Semaphore>,
}

impl ArtifactStore {
    pub fn new(root: &Path, bucket: Option<Bucket>) -> Self {
        Self {
            filesystem: FilesystemStore(root.to_owned()),
            bucket,
            staging_directory: root.join("incoming"),
            reader_permits: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
        }
    }

    /// While `max_readers` readers are open, [`Self::try_acquire_permit`] returns `None`.
    pub fn with_reader_limit(self, max_readers: usize) -> Self {
        Self { reader_permits: Arc::new(Semaphore::new(max_readers)), ..self }
    }

    /// Removes the temporary files of uploads whose process was killed.
    pub fn remove_stale_uploads(&self) -> io::Result<()> {
        staging::remove_stale_files(&self.staging_directory)
    }

    pub fn begin_upload(&self) -> io::Result<UploadWriter> {
        UploadWriter::new_in(&self.staging_directory)
    }

    /// Uploads `staged` to the bucket, if one is configured. This is slow, so call it without
    /// holding a lock, before [`Self::publish_staged`].
    pub fn upload_staged(&self, tenant: TenantId, staged: &StagedUpload) -> io::Result<()> {
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.upload_if_missing(tenant, staged))
    }

    pub fn publish_staged(&self, tenant: TenantId, staged: StagedUpload) -> io::Result<()> {
        match &self.bucket {
            Some(bucket) => bucket.verify_object_exists(tenant, &staged.content.hashes.sha256),
            None => self.filesystem.persist_upload(tenant, staged),
        }
    }

    /// Deletes the content with hash `sha256`. Succeeds if the content does not exist.
    pub fn delete_content(&self, tenant: TenantId, sha256: &str) -> io::Result<()> {
        let result = match &self.bucket {
            Some(bucket) => bucket.delete_object(tenant, sha256),
            None => self.filesystem.delete_file(tenant, sha256),
        };
        result.or_else(
            |error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) },
        )
    }

    /// Copies the content to `destination` and verifies it against `sha256`. Returns its size.
    pub async fn copy_content(
        &self,
        destination: &Self,
        tenant: TenantId,
        sha256: &str,
    ) -> io::Result<u64> {
        let reader = self.open_reader(tenant, sha256, None).await?;
        let size = reader.size;
        let (mut chunks, mut writer) =
            (pin!(reader.stream_range(0..size)), destination.begin_upload()?);
        while let Some(chunk) = chunks.next().await {
            writer.write_chunk(&chunk?)?;
        }
        let staged = writer.finish_upload()?;
        if staged.content.hashes.sha256 != sha256 {
            return Err(io::Error::other(format!(
                "the file is corrupt: its SHA-256 is not {sha256}"
            )));
        }
        destination.upload_staged(tenant, &staged)?;
        destination.publish_staged(tenant, staged).map(|()| size)
    }

    /// Reserves the file descriptor for one [`ArtifactReader`].
    pub fn try_acquire_permit(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.reader_permits).try_acquire_owned().ok()
    }

    /// Opens the content eagerly, so a failure occurs before the HTTP response status is sent. The
    /// reader holds `permit` until it and its streams are dropped.
    pub async fn open_reader(
        &self,
        tenant: TenantId,
        sha256: &str,
        permit: Option<OwnedSemaphorePermit>,
    ) -> io::Result<ArtifactReader> {
        let permit = Arc::new(permit);
        Ok(match &self.bucket {
            Some(bucket) => {
                let (object, size) = bucket.open_object(tenant, sha256).await?;
                ArtifactReader { handle: ContentHandle::Object(object), size, permit }
            }
            None => {
                let (file, size) = self.filesystem.open_file(tenant, sha256).await?;
                ArtifactReader { handle: ContentHandle::File(file), size, permit }
            }
        })
    }
}

#[derive(Clone)]
enum ContentHandle {
    File(OpenFile),
    Object(s3::S3Object),
}

/// Streams byte ranges of an open artifact.
#[derive(Clone)]
pub struct ArtifactReader {
    handle: ContentHandle,
    size: u64,
    permit: Arc<Option<OwnedSemaphorePermit>>,
}

impl ArtifactReader {
    pub fn stream_range(self, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> {
        let chunks = match self.handle {
            ContentHandle::File(file) => file.stream_range(range).left_stream(),
            ContentHandle::Object(object) => object.stream_range(range).right_stream(),
        };
        // The closure owns the permit, so it is released when the stream is dropped.
        chunks.inspect(move |_| _ = Arc::as_ref(&self.permit))
    }
}
