//! Software modules.

use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::{DeletedQuery, DetailLevel, ListQuery, Paged, View, ViewContext};
use crate::domain::audit::AuditFields;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::ids::ModuleId;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::software_modules::{self, ModuleUpdate, NewModule};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_modules)
        .add_handler(create_modules)
        .add_handler(get_module)
        .add_handler(update_module)
        .add_handler(delete_module);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SoftwareModule)]
pub struct ModuleView {
    id: ModuleId,
    name: String,
    version: String,
    description: Option<String>,
    #[serde(rename = "type")]
    type_key: String,
    type_name: String,
    vendor: Option<String>,
    encrypted: bool,
    locked: bool,
    deleted: bool,
    complete: bool,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl View for ModuleView {
    type Entity = SoftwareModule;

    fn new(
        SoftwareModule { id, fields, type_key, type_name, complete, audit, .. }: SoftwareModule,
        context: &ViewContext,
        detail: DetailLevel,
    ) -> Self {
        let self_url = context.api_url.join(format_args!("softwaremodules/{id}"));
        let links = detail.build_links(&self_url, |links| {
            let type_link =
                context.api_url.build_link(format_args!("softwaremoduletypes/{}", fields.type_id));
            links
                .with_link("artifacts", self_url.build_link("artifacts"))
                .with_link("type", type_link)
                .with_link("metadata", self_url.build_link("metadata"))
        });
        Self {
            id,
            name: fields.name,
            version: fields.version,
            description: fields.description,
            type_key,
            type_name,
            vendor: fields.vendor,
            encrypted: false,
            locked: fields.locked,
            deleted: fields.deleted,
            complete,
            audit,
            links,
        }
    }
}

/// List software modules.
#[utoipa::path(
    tag = "Modules",
    params(ListQuery, DeletedQuery),
    responses((status = 200, body = Paged<ModuleView>)),
)]
#[get("/softwaremodules")]
async fn list_modules(
    request: ApiRequest,
    query: Query<ListQuery>,
    deleted: Query<DeletedQuery>,
) -> Result<HttpResponse> {
    request.respond_with_entities::<ModuleView>(&query, Some(deleted.to_deleted_mode())).await
}

/// Create software modules atomically.
#[utoipa::path(
    tag = "Modules",
    request_body = Vec<NewModule>,
    responses((status = 201, body = Vec<ModuleView>)),
)]
#[post("/softwaremodules")]
async fn create_modules(request: ApiRequest, body: Body<Vec<NewModule>>) -> Result<HttpResponse> {
    let created = request
        .call_service(|app, actor| software_modules::create_modules(app, actor, body.0))
        .await?;
    request.respond_created(&ModuleView::from_entities(created, &request.build_view_context()))
}

/// Read a software module.
#[utoipa::path(tag = "Modules", responses((status = 200, body = ModuleView)))]
#[get("/softwaremodules/{softwareModuleId}")]
async fn get_module(request: ApiRequest, id: Path<ModuleId>) -> Result<HttpResponse> {
    request.respond_with_entity::<ModuleView>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(
    tag = "Modules",
    request_body = ModuleUpdate,
    responses((status = 200, body = ModuleView)),
)]
#[put("/softwaremodules/{softwareModuleId}")]
async fn update_module(
    request: ApiRequest,
    id: Path<ModuleId>,
    body: Body<ModuleUpdate>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| software_modules::update_module(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&ModuleView::new(updated, &request.build_view_context(), DetailLevel::Full))
}

/// Delete a software module. Its artifact files are also deleted.
#[utoipa::path(tag = "Modules", responses((status = 204)))]
#[delete("/softwaremodules/{softwareModuleId}")]
async fn delete_module(request: ApiRequest, id: Path<ModuleId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| software_modules::delete_module(app, actor, *id))
        .await
        .map(respond_no_content)
}
