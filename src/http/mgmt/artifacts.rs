//! The artifacts of a software module.

use super::extractors::{ApiRequest, respond_no_content};
use super::pagination::{DetailLevel, DetailQuery};
use crate::domain::audit::AuditFields;
use crate::domain::catalog::Hashes;
use crate::domain::catalog::artifact::Artifact;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::ids::{ArtifactId, ModuleId};
use crate::http::download::build_download_response;
use crate::http::links::{Links, Url};
use crate::http::route_registry::RouteRegistry;
use crate::http::upload;
use crate::service::Result;
use crate::service::catalog::artifacts::{self, UploadParams};
use actix_multipart::Multipart;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, route};
use serde::Serialize;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_artifacts)
        .add_handler(upload_artifact)
        .add_handler(get_artifact)
        .add_handler(delete_artifact)
        .add_handler(download_artifact);
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Artifact)]
struct ArtifactView {
    id: ArtifactId,
    provided_filename: String,
    size: u64,
    hashes: Hashes,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl ArtifactView {
    fn new(
        Artifact { id, module, filename, content, audit }: Artifact,
        api_url: &Url,
        detail: DetailLevel,
    ) -> Self {
        let self_url = api_url.join(format_args!("softwaremodules/{module}/artifacts/{id}"));
        let links = detail.build_links(&self_url, |links| {
            links.with_link("download", self_url.build_link("download"))
        });
        Self {
            id,
            provided_filename: filename,
            size: content.size,
            hashes: content.hashes,
            audit,
            links,
        }
    }
}

/// `filename`, `md5sum`, `sha1sum` and `sha256sum` may also be sent as form parts.
#[derive(ToSchema)]
struct UploadForm {
    #[schema(rename = "file", value_type = String, format = Binary)]
    _file: (),
}

/// List a module's artifacts.
#[utoipa::path(tag = "Modules", params(DetailQuery), responses((status = 200, body = Vec<ArtifactView>)))]
#[get("/softwaremodules/{softwareModuleId}/artifacts")]
async fn list_artifacts(
    request: ApiRequest,
    id: Path<ModuleId>,
    query: Query<DetailQuery>,
) -> Result<HttpResponse> {
    let module: SoftwareModule =
        request.call_service(move |app, actor| app.get_entity(actor, *id)).await?;
    let views = module
        .artifacts
        .into_iter()
        .map(|artifact| ArtifactView::new(artifact, &request.api_url, query.to_detail_level()));
    request.respond_ok(&views.collect::<Vec<_>>())
}

/// Upload an artifact.
#[utoipa::path(
    tag = "Modules",
    params(UploadParams),
    request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 201, body = ArtifactView)),
)]
#[post("/softwaremodules/{softwareModuleId}/artifacts")]
async fn upload_artifact(
    request: ApiRequest,
    id: Path<ModuleId>,
    query: Query<UploadParams>,
    form: Multipart,
) -> Result<HttpResponse> {
    let (module, mut metadata) = (*id, query.into_inner());
    request.call_service(move |app, actor| artifacts::validate_upload(app, actor, module)).await?;
    let staged_upload = upload::receive_upload(request.state(), form, &mut metadata).await?;
    let artifact = request
        .call_service(move |app, actor| {
            artifacts::add_artifact(app, actor, module, &metadata, staged_upload)
        })
        .await?;
    request.respond_created(&ArtifactView::new(artifact, &request.api_url, DetailLevel::Full))
}

/// Read an artifact's name, size and hashes.
#[utoipa::path(tag = "Modules", responses((status = 200, body = ArtifactView)))]
#[get("/softwaremodules/{softwareModuleId}/artifacts/{artifactId}")]
async fn get_artifact(
    request: ApiRequest,
    path: Path<(ModuleId, ArtifactId)>,
) -> Result<HttpResponse> {
    let artifact = request
        .call_service(move |app, actor| artifacts::get_artifact(app, actor, path.0, path.1))
        .await?;
    request.respond_ok(&ArtifactView::new(artifact, &request.api_url, DetailLevel::Full))
}

/// Delete an artifact.
#[utoipa::path(tag = "Modules", responses((status = 204)))]
#[delete("/softwaremodules/{softwareModuleId}/artifacts/{artifactId}")]
async fn delete_artifact(
    request: ApiRequest,
    path: Path<(ModuleId, ArtifactId)>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| artifacts::delete_artifact(app, actor, path.0, path.1))
        .await
        .map(respond_no_content)
}

/// Download an artifact or byte ranges of it.
#[utoipa::path(tag = "Modules", responses(
    (status = 200, content_type = "application/octet-stream"),
    (status = 206, content_type = "application/octet-stream"),
))]
#[route(
    "/softwaremodules/{softwareModuleId}/artifacts/{artifactId}/download",
    method = "GET",
    method = "HEAD"
)]
async fn download_artifact(
    request: ApiRequest,
    path: Path<(ModuleId, ArtifactId)>,
) -> Result<HttpResponse> {
    let artifact = request
        .call_service(move |app, actor| {
            artifacts::get_downloadable_artifact(app, actor, path.0, path.1)
        })
        .await?;
    let reader =
        artifacts::open_download(&request.state().app, request.actor().tenant, &artifact).await?;
    Ok(build_download_response(&request.http_request, &artifact, reader, || ()))
}
