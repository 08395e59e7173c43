//! Software module types.

use super::CommonTypeFields;
use crate::domain::catalog::types::ModuleType;
use crate::domain::ids::ModuleTypeId;
use crate::http::mgmt::extractors::{ApiRequest, Body, respond_no_content};
use crate::http::mgmt::pagination::{
    DeletedQuery, DetailLevel, ListQuery, Paged, View, ViewContext,
};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::types::{self, NewModuleType, TypeUpdate};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_module_types)
        .add_handler(create_module_types)
        .add_handler(get_module_type)
        .add_handler(update_module_type)
        .add_handler(delete_module_type);
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SoftwareModuleType)]
pub struct ModuleTypeView {
    #[serde(flatten)]
    common: CommonTypeFields,
    min_artifacts: i32,
    max_assignments: i32,
}

impl View for ModuleTypeView {
    type Entity = ModuleType;

    fn new(
        ModuleType { id, attributes, min_artifacts, max_assignments, audit }: ModuleType,
        context: &ViewContext,
        detail: DetailLevel,
    ) -> Self {
        let links = detail.build_links(
            &context.api_url.join(format_args!("softwaremoduletypes/{id}")),
            |links| links,
        );
        Self {
            common: CommonTypeFields::new(id.0, attributes, audit, links),
            min_artifacts,
            max_assignments,
        }
    }
}

/// List module types.
#[utoipa::path(
    tag = "Types",
    params(ListQuery, DeletedQuery),
    responses((status = 200, body = Paged<ModuleTypeView>)),
)]
#[get("/softwaremoduletypes")]
async fn list_module_types(
    request: ApiRequest,
    query: Query<ListQuery>,
    deleted: Query<DeletedQuery>,
) -> Result<HttpResponse> {
    request.respond_with_entities::<ModuleTypeView>(&query, Some(deleted.to_deleted_mode())).await
}

/// Create module types atomically.
#[utoipa::path(
    tag = "Types",
    request_body = Vec<NewModuleType>,
    responses((status = 201, body = Vec<ModuleTypeView>)),
)]
#[post("/softwaremoduletypes")]
async fn create_module_types(
    request: ApiRequest,
    body: Body<Vec<NewModuleType>>,
) -> Result<HttpResponse> {
    let created =
        request.call_service(|app, actor| types::create_module_types(app, actor, body.0)).await?;
    request.respond_created(&ModuleTypeView::from_entities(created, &request.build_view_context()))
}

/// Read a module type.
#[utoipa::path(tag = "Types", responses((status = 200, body = ModuleTypeView)))]
#[get("/softwaremoduletypes/{softwareModuleTypeId}")]
async fn get_module_type(request: ApiRequest, id: Path<ModuleTypeId>) -> Result<HttpResponse> {
    request.respond_with_entity::<ModuleTypeView>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(
    tag = "Types",
    request_body = TypeUpdate,
    responses((status = 200, body = ModuleTypeView)),
)]
#[put("/softwaremoduletypes/{softwareModuleTypeId}")]
async fn update_module_type(
    request: ApiRequest,
    id: Path<ModuleTypeId>,
    body: Body<TypeUpdate>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| types::update_type::<ModuleType>(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&ModuleTypeView::new(
        updated,
        &request.build_view_context(),
        DetailLevel::Full,
    ))
}

/// Delete a module type. A type that is in use is soft-deleted.
#[utoipa::path(tag = "Types", responses((status = 204)))]
#[delete("/softwaremoduletypes/{softwareModuleTypeId}")]
async fn delete_module_type(request: ApiRequest, id: Path<ModuleTypeId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| types::delete_module_type(app, actor, *id))
        .await
        .map(respond_no_content)
}
