//! Artifacts in an S3 bucket, at `{prefix}/{tenant id}/{SHA-256}`.

use super::{StagedUpload, filesystem};
use crate::domain::ids::TenantId;
use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, GetResult, ObjectStore, ObjectStoreExt, RetryConfig,
};
use std::io;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

const MIN_PART_BYTES: u64 = 8 << 20;
const MAX_PART_COUNT: u64 = 10_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Inactivity timeout for reads. The total duration of a download is not limited.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Read timeout for uploads. The S3 client counts the time spent sending a part as inactivity.
const PART_UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
/// Total timeout for S3 requests that are sent while a database lock is held.
const SHORT_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_RETRIES: usize = 3;

/// Configuration keys that each select a credential provider. At least one must be set.
const CREDENTIAL_KEYS: [Key; 5] = [
    Key::AccessKeyId,
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::MetadataEndpoint,
];

pub struct Bucket {
    store: AmazonS3,
    upload_store: AmazonS3,
    prefix: Path,
}

#[derive(Clone)]
pub struct S3Object {
    store: AmazonS3,
    path: Path,
}

impl Bucket {
    /// Configures a client from `url` (`s3://name/prefix`) and the `AWS_*` environment variables.
    /// Sends no request.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let bucket_path = url.strip_prefix("s3://").unwrap_or_default();
        let (name, prefix) = bucket_path.split_once('/').unwrap_or((bucket_path, ""));
        ensure!(
            !name.is_empty() && !name.contains([':', '@']),
            "the bucket URL must be s3://name or s3://name/prefix; set the endpoint in AWS_ENDPOINT_URL"
        );
        let builder = AmazonS3Builder::from_env();
        ensure!(
            CREDENTIAL_KEYS.iter().any(|key| builder.get_config_value(key).is_some()),
            "S3 credentials are missing: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             or AWS_METADATA_ENDPOINT for an instance role"
        );
        let endpoint =
            [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
        let is_plain_http = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
        let client_options = ClientOptions::new()
            .with_allow_http(is_plain_http)
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_TIMEOUT);
        // No `retry_timeout`, so an interrupted download is resumed regardless of its duration.
        let retry_config = RetryConfig {
            max_retries: MAX_RETRIES,
            retry_timeout: Duration::MAX,
            ..RetryConfig::default()
        };
        // Some S3 implementations do not support bulk deletion.
        let builder =
            builder.with_bucket_name(name).with_retry(retry_config).with_disable_bulk_delete(true);
        let build_store = |timeout| {
            let result = builder
                .clone()
                .with_client_options(client_options.clone().with_read_timeout(timeout))
                .build();
            result.context("cannot configure the S3 client")
        };
        Ok(Self {
            store: build_store(READ_TIMEOUT)?,
            upload_store: build_store(PART_UPLOAD_TIMEOUT)?,
            prefix: Path::parse(prefix).context("the prefix in the bucket URL is invalid")?,
        })
    }

    /// Verifies that the endpoint is reachable, the bucket exists and the credentials are valid.
    pub fn verify_access(&self) -> io::Result<()> {
        let unused_prefix = self.prefix.clone().join("0");
        block_on_with_timeout(self.store.list_with_delimiter(Some(&unused_prefix))).map(drop)
    }

    pub(super) fn upload_if_missing(
        &self,
        tenant: TenantId,
        staged: &StagedUpload,
    ) -> io::Result<()> {
        let path = self.build_object_path(tenant, &staged.content.hashes.sha256);
        block_on_future(async {
            match self.store.head(&path).await {
                Ok(metadata) if metadata.size == staged.content.size => Ok(()),
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {
                    self.upload_object(&path, staged).await
                }
                Err(error) => Err(error.into()),
            }
        })
    }

    async fn upload_object(&self, path: &Path, staged: &StagedUpload) -> io::Result<()> {
        let size = staged.content.size;
        let part_size = MIN_PART_BYTES.max(size.div_ceil(MAX_PART_COUNT));
        let read_part = |start: u64| {
            filesystem::read_range(staged.file.as_file(), start..size.min(start + part_size))
        };
        if size <= part_size {
            return Ok(self.upload_store.put(path, read_part(0)?.into()).await.map(drop)?);
        }
        let mut upload = self.upload_store.put_multipart(path).await?;
        let upload_parts = async {
            for start in (0..size).step_by(part_size as usize) {
                upload.put_part(read_part(start)?.into()).await?;
            }
            io::Result::Ok(upload.complete().await.map(drop)?)
        };
        let result = upload_parts.await;
        if result.is_err() {
            drop(upload.abort().await);
        }
        result
    }

    /// Verifies that the uploaded object still exists. An artifact with the same `sha256` may have
    /// been deleted since the upload.
    pub(super) fn verify_object_exists(&self, tenant: TenantId, sha256: &str) -> io::Result<()> {
        block_on_with_timeout(self.store.head(&self.build_object_path(tenant, sha256))).map(drop)
    }

    pub(super) fn delete_object(&self, tenant: TenantId, sha256: &str) -> io::Result<()> {
        block_on_with_timeout(self.store.delete(&self.build_object_path(tenant, sha256)))
    }

    pub(super) async fn open_object(
        &self,
        tenant: TenantId,
        sha256: &str,
    ) -> io::Result<(S3Object, u64)> {
        let path = self.build_object_path(tenant, sha256);
        let size = self.store.head(&path).await?.size;
        Ok((S3Object { store: self.store.clone(), path }, size))
    }

    fn build_object_path(&self, tenant: TenantId, sha256: &str) -> Path {
        self.prefix.clone().join(tenant.to_string()).join(sha256)
    }
}

impl S3Object {
    pub fn stream_range(self, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> {
        let requests = stream::iter((!range.is_empty()).then_some((self, range)));
        let bodies = requests.then(|(Self { store, path }, range)| async move {
            store
                .get_opts(&path, GetOptions::new().with_range(Some(range)))
                .await
                .map(GetResult::into_stream)
        });
        bodies.try_flatten().map_err(io::Error::from)
    }
}

fn block_on_with_timeout<T: Send>(
    request: impl Future<Output = object_store::Result<T>> + Send,
) -> io::Result<T> {
    block_on_future(async { Ok(tokio::time::timeout(SHORT_REQUEST_TIMEOUT, request).await??) })
}

/// Blocks until `future` completes. Callable from any thread, including a runtime thread.
fn block_on_future<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("bucket").enable_all();
        builder.build().expect("failed to build the Tokio runtime for S3 requests")
    });
    std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
