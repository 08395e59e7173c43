//! Device API endpoints that list and download artifacts.

use super::DeviceRequest;
use crate::domain::catalog::Hashes;
use crate::domain::catalog::artifact::Artifact;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::error::DomainError;
use crate::domain::ids::ModuleId;
use crate::http::AppState;
use crate::http::cdn::LinkContext;
use crate::http::download::{build_download_response, format_content_disposition};
use crate::http::links::{Links, encode_segment};
use crate::service::Result;
use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpResponse, get, route};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MD5_SUFFIX: &str = ".MD5SUM";

#[derive(Serialize, ToSchema)]
pub struct Chunk {
    part: String,
    version: String,
    name: String,
    artifacts: Vec<DeviceArtifact>,
    /// The software module's metadata entries that are marked `targetVisible`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    metadata: Vec<ChunkMetadata>,
}

#[derive(Serialize, ToSchema)]
struct ChunkMetadata {
    key: String,
    value: String,
}

impl Chunk {
    pub fn new(module: &SoftwareModule, request: &DeviceRequest) -> Self {
        let part = match module.type_key.as_str() {
            "application" => "bApp",
            "runtime" => "jvm",
            key => key,
        };
        Self {
            part: part.to_owned(),
            version: module.fields.version.clone(),
            name: module.fields.name.clone(),
            artifacts: module
                .get_deployment_artifacts()
                .iter()
                .map(|artifact| DeviceArtifact::new(artifact, request))
                .collect(),
            metadata: module
                .visible_metadata
                .iter()
                .cloned()
                .map(|(key, value)| ChunkMetadata { key, value })
                .collect(),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct DeviceArtifact {
    filename: String,
    hashes: Hashes,
    size: u64,
    #[serde(rename = "_links")]
    links: Links,
}

impl DeviceArtifact {
    fn new(artifact: &Artifact, request: &DeviceRequest) -> Self {
        let device_url = request.build_base_url();
        let context = LinkContext {
            tenant: request.device.tenant_name(),
            tenant_id: request.device.tenant_id(),
            controller_id: request.device.controller_id(),
        };
        // Clients prefer the `download` link. Zephyr ignores it, as it connects only to this host.
        let cdn_link = AppState::from_request(&request.http_request)
            .download_url
            .as_ref()
            .map(|url| url.build_link(context, artifact));
        let path = format!(
            "softwaremodules/{}/artifacts/{}",
            artifact.module,
            encode_segment(&artifact.filename)
        );
        Self {
            filename: artifact.filename.clone(),
            hashes: artifact.content.hashes.clone(),
            size: artifact.content.size,
            links: Links::default()
                .with_optional_link("download", cdn_link)
                .with_link("download-http", device_url.build_link(&path))
                .with_link(
                    "md5sum-http",
                    device_url.build_link(format_args!("{path}{MD5_SUFFIX}")),
                ),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ModulePath {
    software_module_id: ModuleId,
    #[serde(default)]
    file_name: String,
}

/// List the artifacts of a module that is assigned or installed.
#[utoipa::path(responses((status = 200, body = Vec<DeviceArtifact>)))]
#[get("/softwaremodules/{softwareModuleId}/artifacts")]
pub async fn list_artifacts(request: DeviceRequest) -> Result<HttpResponse> {
    let artifacts = request
        .device
        .list_artifacts(request.parse_path::<ModulePath>()?.software_module_id)
        .await?;
    request.respond_ok(
        &artifacts
            .iter()
            .map(|artifact| DeviceArtifact::new(artifact, &request))
            .collect::<Vec<_>>(),
    )
}

/// Download an artifact or byte ranges of it. Append `.MD5SUM` to `fileName` for its MD5 checksum.
#[utoipa::path(operation_id = "download", responses(
    (status = 200, content_type = "application/octet-stream"),
    (status = 206, content_type = "application/octet-stream"),
))]
#[route(
    "/softwaremodules/{softwareModuleId}/artifacts/{fileName}",
    name = "download",
    method = "GET",
    method = "HEAD"
)]
pub async fn download_artifact(request: DeviceRequest) -> Result<HttpResponse> {
    let ModulePath { software_module_id, file_name } = request.parse_path()?;
    let (action, artifacts) =
        request.device.list_downloadable_artifacts(software_module_id).await?;
    let find_artifact = |name: &str| artifacts.iter().find(|artifact| artifact.filename == name);
    let response = match (
        find_artifact(&file_name),
        file_name.strip_suffix(MD5_SUFFIX).and_then(find_artifact),
    ) {
        (Some(artifact), _) => build_download_response(
            &request.http_request,
            artifact,
            request.device.open_artifact(artifact).await?,
            request.device.create_download_heartbeat(),
        ),
        (None, Some(artifact)) => HttpResponse::Ok()
            .content_type("text/plain")
            .insert_header((header::CONTENT_DISPOSITION, format_content_disposition(&file_name)))
            .body(format!("{}  {}", artifact.content.hashes.md5, artifact.filename)),
        (None, None) => return Err(DomainError::not_found("Artifact", file_name).into()),
    };
    // Range requests are not added to the status history: a streaming client sends thousands.
    if response.status() == StatusCode::OK && request.http_request.method() == Method::GET {
        request.device.log_download(action, file_name).await?;
    }
    Ok(response)
}
