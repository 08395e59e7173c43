//! Metadata of targets, sets and modules.

use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::Paged;
use crate::domain::ids::{DistributionSetId, ModuleId};
use crate::domain::pagination::Page;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::metadata::{self, OwnerRef, Pair};
use actix_web::web::Path;
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Deserialize;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_target_metadata)
        .add_handler(add_target_metadata)
        .add_handler(get_target_metadata)
        .add_handler(put_target_metadata)
        .add_handler(delete_target_metadata)
        .add_handler(list_set_metadata)
        .add_handler(add_set_metadata)
        .add_handler(get_set_metadata)
        .add_handler(put_set_metadata)
        .add_handler(delete_set_metadata)
        .add_handler(list_module_metadata)
        .add_handler(add_module_metadata)
        .add_handler(get_module_metadata)
        .add_handler(put_module_metadata)
        .add_handler(delete_module_metadata);
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct MetadataValue {
    value: Option<String>,
    /// Whether the entry is sent to devices. Applies only to software modules.
    target_visible: Option<bool>,
}

async fn list_entries(request: &ApiRequest, owner: OwnerRef) -> Result<HttpResponse> {
    let items =
        request.call_service(move |app, actor| metadata::list_metadata(app, actor, &owner)).await?;
    request.respond_ok(&Paged::from_page(Page { total: items.len() as i64, items }, |pair| pair))
}

async fn add_entries(
    request: &ApiRequest,
    owner: OwnerRef,
    entries: Vec<Pair>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| metadata::add_metadata_entries(app, actor, &owner, entries))
        .await?;
    Ok(HttpResponse::Created().finish())
}

async fn get_entry(request: &ApiRequest, owner: OwnerRef, key: String) -> Result<HttpResponse> {
    let entry = request
        .call_service(move |app, actor| metadata::get_metadata_entry(app, actor, &owner, &key))
        .await?;
    request.respond_ok(&entry)
}

async fn put_entry(
    request: &ApiRequest,
    owner: OwnerRef,
    key: String,
    MetadataValue { value, target_visible }: MetadataValue,
) -> Result<HttpResponse> {
    let entry = Pair { key, value, target_visible };
    request
        .call_service(move |app, actor| metadata::set_metadata_entry(app, actor, &owner, entry))
        .await
        .map(respond_no_content)
}

async fn delete_entry(request: &ApiRequest, owner: OwnerRef, key: String) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| metadata::delete_metadata_entry(app, actor, &owner, &key))
        .await
        .map(respond_no_content)
}

/// List all metadata entries.
#[utoipa::path(tag = "Targets", responses((status = 200, body = Paged<Pair>)))]
#[get("/targets/{targetId}/metadata")]
async fn list_target_metadata(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    list_entries(&request, OwnerRef::Target(id.into_inner())).await
}

/// Add metadata entries atomically. An existing key is overwritten, except on a target.
#[utoipa::path(tag = "Targets", request_body = Vec<Pair>, responses((status = 201)))]
#[post("/targets/{targetId}/metadata")]
async fn add_target_metadata(
    request: ApiRequest,
    id: Path<String>,
    body: Body<Vec<Pair>>,
) -> Result<HttpResponse> {
    add_entries(&request, OwnerRef::Target(id.into_inner()), body.0).await
}

/// Read a metadata entry.
#[utoipa::path(tag = "Targets", responses((status = 200, body = Pair)))]
#[get("/targets/{targetId}/metadata/{metadataKey}")]
async fn get_target_metadata(
    request: ApiRequest,
    path: Path<(String, String)>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    get_entry(&request, OwnerRef::Target(id), key).await
}

/// Create or replace a metadata entry.
#[utoipa::path(tag = "Targets", request_body = MetadataValue, responses((status = 204)))]
#[put("/targets/{targetId}/metadata/{metadataKey}")]
async fn put_target_metadata(
    request: ApiRequest,
    path: Path<(String, String)>,
    body: Body<MetadataValue>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    put_entry(&request, OwnerRef::Target(id), key, body.0).await
}

/// Delete a metadata entry.
#[utoipa::path(tag = "Targets", responses((status = 204)))]
#[delete("/targets/{targetId}/metadata/{metadataKey}")]
async fn delete_target_metadata(
    request: ApiRequest,
    path: Path<(String, String)>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    delete_entry(&request, OwnerRef::Target(id), key).await
}

/// List all metadata entries.
#[utoipa::path(tag = "Sets", responses((status = 200, body = Paged<Pair>)))]
#[get("/distributionsets/{distributionSetId}/metadata")]
async fn list_set_metadata(
    request: ApiRequest,
    id: Path<DistributionSetId>,
) -> Result<HttpResponse> {
    list_entries(&request, OwnerRef::Set(*id)).await
}

/// Add metadata entries atomically. An existing key is overwritten, except on a target.
#[utoipa::path(tag = "Sets", request_body = Vec<Pair>, responses((status = 201)))]
#[post("/distributionsets/{distributionSetId}/metadata")]
async fn add_set_metadata(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    body: Body<Vec<Pair>>,
) -> Result<HttpResponse> {
    add_entries(&request, OwnerRef::Set(*id), body.0).await
}

/// Read a metadata entry.
#[utoipa::path(tag = "Sets", responses((status = 200, body = Pair)))]
#[get("/distributionsets/{distributionSetId}/metadata/{metadataKey}")]
async fn get_set_metadata(
    request: ApiRequest,
    path: Path<(DistributionSetId, String)>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    get_entry(&request, OwnerRef::Set(id), key).await
}

/// Create or replace a metadata entry.
#[utoipa::path(tag = "Sets", request_body = MetadataValue, responses((status = 204)))]
#[put("/distributionsets/{distributionSetId}/metadata/{metadataKey}")]
async fn put_set_metadata(
    request: ApiRequest,
    path: Path<(DistributionSetId, String)>,
    body: Body<MetadataValue>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    put_entry(&request, OwnerRef::Set(id), key, body.0).await
}

/// Delete a metadata entry.
#[utoipa::path(tag = "Sets", responses((status = 204)))]
#[delete("/distributionsets/{distributionSetId}/metadata/{metadataKey}")]
async fn delete_set_metadata(
    request: ApiRequest,
    path: Path<(DistributionSetId, String)>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    delete_entry(&request, OwnerRef::Set(id), key).await
}

/// List all metadata entries.
#[utoipa::path(tag = "Modules", responses((status = 200, body = Paged<Pair>)))]
#[get("/softwaremodules/{softwareModuleId}/metadata")]
async fn list_module_metadata(request: ApiRequest, id: Path<ModuleId>) -> Result<HttpResponse> {
    list_entries(&request, OwnerRef::Module(*id)).await
}

/// Add metadata entries atomically. An existing key is overwritten, except on a target.
#[utoipa::path(tag = "Modules", request_body = Vec<Pair>, responses((status = 201)))]
#[post("/softwaremodules/{softwareModuleId}/metadata")]
async fn add_module_metadata(
    request: ApiRequest,
    id: Path<ModuleId>,
    body: Body<Vec<Pair>>,
) -> Result<HttpResponse> {
    add_entries(&request, OwnerRef::Module(*id), body.0).await
}

/// Read a metadata entry.
#[utoipa::path(tag = "Modules", responses((status = 200, body = Pair)))]
#[get("/softwaremodules/{softwareModuleId}/metadata/{metadataKey}")]
async fn get_module_metadata(
    request: ApiRequest,
    path: Path<(ModuleId, String)>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    get_entry(&request, OwnerRef::Module(id), key).await
}

/// Create or replace a metadata entry.
#[utoipa::path(tag = "Modules", request_body = MetadataValue, responses((status = 204)))]
#[put("/softwaremodules/{softwareModuleId}/metadata/{metadataKey}")]
async fn put_module_metadata(
    request: ApiRequest,
    path: Path<(ModuleId, String)>,
    body: Body<MetadataValue>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    put_entry(&request, OwnerRef::Module(id), key, body.0).await
}

/// Delete a metadata entry.
#[utoipa::path(tag = "Modules", responses((status = 204)))]
#[delete("/softwaremodules/{softwareModuleId}/metadata/{metadataKey}")]
async fn delete_module_metadata(
    request: ApiRequest,
    path: Path<(ModuleId, String)>,
) -> Result<HttpResponse> {
    let (id, key) = path.into_inner();
    delete_entry(&request, OwnerRef::Module(id), key).await
}
