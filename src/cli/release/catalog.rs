//! Creates a release's software module, artifact and distribution set.

use super::resources::{find_or_create_resource, find_resource};
use super::{Options, ReleaseReport};
use crate::cli::progress::Progress;
use crate::client::ManagementClient;
use crate::client::management::{Artifact, DistributionSet, ResourceRef};
use crate::domain::validation::{
    MAX_NAME_LENGTH, MAX_VERSION_LENGTH, validate_file_name, validate_required_text,
};
use anyhow::{Context, Result, ensure};
use futures_util::stream;
use indicatif::HumanBytes;
use reqwest::Body;
use reqwest::multipart::Part;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const CHUNK_SIZE_BYTES: u64 = 256 * 1024;
const IDENTITY_KEYS: &[&str] = &["name", "version", "type"];

/// What exists of a release on the server. An id is `None` if the resource does not exist.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CatalogState {
    pub software_module_id: Option<i64>,
    pub distribution_set_id: Option<i64>,
    #[serde(rename = "uploaded")]
    pub is_uploaded: bool,
    pub size: u64,
    pub sha256: String,
}

/// Returns the keys of the release's software module type and distribution set type.
pub fn get_type_keys(options: &Options) -> (&'static str, &'static str) {
    if options.application { ("application", "app") } else { ("os", "os") }
}

/// Returns the bodies that identify the release's software module and distribution set.
fn build_identities(options: &Options) -> [Value; 2] {
    let (module_type, set_type) = get_type_keys(options);
    [module_type, set_type]
        .map(|key| json!({"name": options.name, "version": options.version, "type": key}))
}

pub async fn publish_release(api: &ManagementClient, options: &Options) -> Result<ReleaseReport> {
    let (size, sha256) = validate_and_hash_release(options)?;
    let [module_body, mut set_body] = build_identities(options);

    let (ResourceRef { id: module_id }, _) =
        find_or_create_resource(api, "softwaremodules", IDENTITY_KEYS, &module_body)
            .await
            .context("cannot create the software module")?;
    let has_file = async || has_matching_artifact(api, options, module_id, &sha256).await;
    if !has_file().await?
        && let Err(error) = upload_file(api, module_id, &options.file, size, &sha256).await
        // A concurrent run may have uploaded the file first.
        && !has_file().await?
    {
        return Err(error.context("cannot upload the file"));
    }

    set_body["modules"] = json!([{"id": module_id}]);
    let (set, _): (DistributionSet, _) =
        find_or_create_resource(api, "distributionsets", IDENTITY_KEYS, &set_body)
            .await
            .context("cannot create the distribution set")?;
    validate_set_modules(options, &set, Some(module_id))?;
    // Check again, because a concurrent run may have uploaded a different file.
    has_file().await?;
    Ok(ReleaseReport {
        software_module_id: module_id,
        distribution_set_id: set.id,
        sha256,
        rollout: None,
    })
}

/// Runs the checks of [`publish_release`] without creating anything.
pub async fn inspect_release(api: &ManagementClient, options: &Options) -> Result<CatalogState> {
    let (size, sha256) = validate_and_hash_release(options)?;
    let [module_body, set_body] = build_identities(options);
    let module: Option<ResourceRef> =
        find_resource(api, "softwaremodules", IDENTITY_KEYS, &module_body).await?;
    let software_module_id = module.map(|module| module.id);
    let is_uploaded = match software_module_id {
        Some(id) => has_matching_artifact(api, options, id, &sha256).await?,
        None => false,
    };
    let set = find_resource(api, "distributionsets", IDENTITY_KEYS, &set_body).await?;
    set.iter().try_for_each(|set| validate_set_modules(options, set, software_module_id))?;
    let distribution_set_id = set.map(|set| set.id);
    Ok(CatalogState { software_module_id, distribution_set_id, is_uploaded, size, sha256 })
}

/// Validates the release's name, version and file, and returns the file's size and SHA-256.
fn validate_and_hash_release(options: &Options) -> Result<(u64, String)> {
    let Options { file, name, version, .. } = options;
    validate_required_text("--name", name, MAX_NAME_LENGTH)?;
    validate_required_text("--version", version, MAX_VERSION_LENGTH)?;
    let (size, sha256) =
        compute_size_and_sha256(file).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(size > 0, "{} is empty", file.display());
    validate_file_name(&file.file_name().unwrap_or_default().to_string_lossy())?;
    Ok((size, sha256))
}

/// Returns whether module `module_id` has an artifact, or an error if one differs from `sha256`.
async fn has_matching_artifact(
    api: &ManagementClient,
    Options { name, version, .. }: &Options,
    module_id: i64,
    sha256: &str,
) -> Result<bool> {
    let artifacts: Vec<Artifact> =
        api.get_json(&format!("softwaremodules/{module_id}/artifacts")).await?;
    ensure!(
        artifacts.iter().all(|artifact| artifact.hashes.sha256.as_deref() == Some(sha256)),
        "the software module {name} {version} already exists with another file; choose a new --version"
    );
    Ok(!artifacts.is_empty())
}

fn validate_set_modules(
    Options { name, version, .. }: &Options,
    set: &DistributionSet,
    module_id: Option<i64>,
) -> Result<()> {
    ensure!(
        set.modules.iter().map(|module| Some(module.id)).eq([module_id]),
        "the distribution set {name} {version} already exists with other modules; choose a new --version"
    );
    Ok(())
}

fn read_chunks(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let file = File::open(path)?;
    Ok(std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(CHUNK_SIZE_BYTES as usize);
        let read_result = (&file).take(CHUNK_SIZE_BYTES).read_to_end(&mut chunk);
        read_result.map(|size| (size > 0).then_some(chunk)).transpose()
    }))
}

/// Returns the size in bytes and the hex-encoded SHA-256 of the file at `path`.
fn compute_size_and_sha256(path: &Path) -> io::Result<(u64, String)> {
    let mut size = 0;
    let mut hasher = Sha256::new();
    for chunk in read_chunks(path)? {
        let chunk = chunk?;
        size += chunk.len() as u64;
        hasher.update(chunk);
    }
    Ok((size, hex::encode(hasher.finalize())))
}

async fn upload_file(
    api: &ManagementClient,
    module_id: i64,
    path: &Path,
    size: u64,
    sha256: &str,
) -> Result<()> {
    let sent_bytes = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&sent_bytes);
    let chunks = read_chunks(path)?
        .inspect(move |_| _ = counter.fetch_add(CHUNK_SIZE_BYTES, Ordering::Relaxed));
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let part =
        Part::stream_with_length(Body::wrap_stream(stream::iter(chunks)), size).file_name(name);
    let redraw = |progress: &mut Progress| {
        let sent_bytes = sent_bytes.load(Ordering::Relaxed).min(size);
        progress.update_status(
            sent_bytes,
            &format!("uploaded {} of {}", HumanBytes(sent_bytes), HumanBytes(size)),
            "",
        );
    };
    Ok(Progress::new(size)
        .track_future(api.upload_artifact(module_id, part, Some(sha256)), redraw)
        .await?)
}
