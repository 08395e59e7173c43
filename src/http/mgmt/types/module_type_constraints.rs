//! The mandatory and optional module types of a distribution set type.

use super::module_types::ModuleTypeView;
use crate::domain::ids::{ModuleTypeId, SetTypeId};
use crate::http::mgmt::extractors::{ApiRequest, Body, respond_no_content};
use crate::http::mgmt::pagination::{DetailLevel, View};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::types::{self, ModuleTypeReference};
use actix_web::web::Path;
use actix_web::{HttpResponse, delete, get, post};

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_mandatory_module_types)
        .add_handler(add_mandatory_module_type)
        .add_handler(get_mandatory_module_type)
        .add_handler(remove_mandatory_module_type)
        .add_handler(list_optional_module_types)
        .add_handler(add_optional_module_type)
        .add_handler(get_optional_module_type)
        .add_handler(remove_optional_module_type);
}

async fn respond_with_module_types(
    request: &ApiRequest,
    set_type_id: SetTypeId,
    mandatory: bool,
) -> Result<HttpResponse> {
    let module_types = request
        .call_service(move |app, actor| {
            types::list_module_types_for_set_type(app, actor, set_type_id, mandatory)
        })
        .await?;
    request.respond_ok(&ModuleTypeView::from_entities(module_types, &request.build_view_context()))
}

async fn respond_with_module_type(
    request: &ApiRequest,
    set_type_id: SetTypeId,
    module_type_id: ModuleTypeId,
    mandatory: bool,
) -> Result<HttpResponse> {
    let module_type = request
        .call_service(move |app, actor| {
            types::get_module_type_for_set_type(app, actor, set_type_id, module_type_id, mandatory)
        })
        .await?;
    request.respond_ok(&ModuleTypeView::new(
        module_type,
        &request.build_view_context(),
        DetailLevel::Full,
    ))
}

/// Adds the module type to the set type, or removes it if `mandatory` is `None`.
async fn set_module_type_constraint(
    request: &ApiRequest,
    set_type_id: SetTypeId,
    module_type_id: ModuleTypeId,
    mandatory: Option<bool>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            types::set_module_type_constraint(app, actor, set_type_id, module_type_id, mandatory)
        })
        .await
        .map(respond_no_content)
}

/// List the mandatory or optional module types of a set type.
#[utoipa::path(tag = "Types", responses((status = 200, body = Vec<ModuleTypeView>)))]
#[get("/distributionsettypes/{distributionSetTypeId}/mandatorymoduletypes")]
async fn list_mandatory_module_types(
    request: ApiRequest,
    id: Path<SetTypeId>,
) -> Result<HttpResponse> {
    respond_with_module_types(&request, *id, true).await
}

/// Add a module type to a set type that no distribution set uses.
#[utoipa::path(tag = "Types", request_body = ModuleTypeReference, responses((status = 204)))]
#[post("/distributionsettypes/{distributionSetTypeId}/mandatorymoduletypes")]
async fn add_mandatory_module_type(
    request: ApiRequest,
    id: Path<SetTypeId>,
    body: Body<ModuleTypeReference>,
) -> Result<HttpResponse> {
    set_module_type_constraint(&request, *id, body.0.id, Some(true)).await
}

/// Read a mandatory or optional module type of a set type.
#[utoipa::path(tag = "Types", responses((status = 200, body = ModuleTypeView)))]
#[get("/distributionsettypes/{distributionSetTypeId}/mandatorymoduletypes/{softwareModuleTypeId}")]
async fn get_mandatory_module_type(
    request: ApiRequest,
    path: Path<(SetTypeId, ModuleTypeId)>,
) -> Result<HttpResponse> {
    respond_with_module_type(&request, path.0, path.1, true).await
}

/// Remove a module type from a set type that no distribution set uses.
#[utoipa::path(tag = "Types", responses((status = 204)))]
#[delete(
    "/distributionsettypes/{distributionSetTypeId}/mandatorymoduletypes/{softwareModuleTypeId}"
)]
async fn remove_mandatory_module_type(
    request: ApiRequest,
    path: Path<(SetTypeId, ModuleTypeId)>,
) -> Result<HttpResponse> {
    set_module_type_constraint(&request, path.0, path.1, None).await
}

/// List the mandatory or optional module types of a set type.
#[utoipa::path(tag = "Types", responses((status = 200, body = Vec<ModuleTypeView>)))]
#[get("/distributionsettypes/{distributionSetTypeId}/optionalmoduletypes")]
async fn list_optional_module_types(
    request: ApiRequest,
    id: Path<SetTypeId>,
) -> Result<HttpResponse> {
    respond_with_module_types(&request, *id, false).await
}

/// Add a module type to a set type that no distribution set uses.
#[utoipa::path(tag = "Types", request_body = ModuleTypeReference, responses((status = 204)))]
#[post("/distributionsettypes/{distributionSetTypeId}/optionalmoduletypes")]
async fn add_optional_module_type(
    request: ApiRequest,
    id: Path<SetTypeId>,
    body: Body<ModuleTypeReference>,
) -> Result<HttpResponse> {
    set_module_type_constraint(&request, *id, body.0.id, Some(false)).await
}

/// Read a mandatory or optional module type of a set type.
#[utoipa::path(tag = "Types", responses((status = 200, body = ModuleTypeView)))]
#[get("/distributionsettypes/{distributionSetTypeId}/optionalmoduletypes/{softwareModuleTypeId}")]
async fn get_optional_module_type(
    request: ApiRequest,
    path: Path<(SetTypeId, ModuleTypeId)>,
) -> Result<HttpResponse> {
    respond_with_module_type(&request, path.0, path.1, false).await
}

/// Remove a module type from a set type that no distribution set uses.
#[utoipa::path(tag = "Types", responses((status = 204)))]
#[delete(
    "/distributionsettypes/{distributionSetTypeId}/optionalmoduletypes/{softwareModuleTypeId}"
)]
async fn remove_optional_module_type(
    request: ApiRequest,
    path: Path<(SetTypeId, ModuleTypeId)>,
) -> Result<HttpResponse> {
    set_module_type_constraint(&request, path.0, path.1, None).await
}
