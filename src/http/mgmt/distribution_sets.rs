//! Distribution sets and their modules.

use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::{
    DeletedQuery, DetailLevel, FIRST_PAGE_QUERY, ListQuery, Paged, View, ViewContext,
};
use super::software_modules::ModuleView;
use crate::domain::audit::AuditFields;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::{DistributionSetId, ModuleId};
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::distribution_sets::{self, ModuleReference, NewSet, SetUpdate};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_sets)
        .add_handler(create_sets)
        .add_handler(get_set)
        .add_handler(update_set)
        .add_handler(delete_set)
        .add_handler(list_set_modules)
        .add_handler(add_set_modules)
        .add_handler(remove_set_module);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = DistributionSet)]
pub struct SetView {
    id: DistributionSetId,
    name: String,
    version: String,
    description: Option<String>,
    #[serde(rename = "type")]
    type_key: String,
    type_name: String,
    modules: Vec<ModuleView>,
    required_migration_step: bool,
    locked: bool,
    deleted: bool,
    valid: bool,
    complete: bool,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl View for SetView {
    type Entity = DistributionSet;

    fn new(set: DistributionSet, context: &ViewContext, detail: DetailLevel) -> Self {
        let complete = set.find_incomplete_reason().is_none();
        let DistributionSet { id, fields, type_key, type_name, modules, audit, .. } = set;
        let self_url = context.api_url.join(format_args!("distributionsets/{id}"));
        let links = detail.build_links(&self_url, |links| {
            let type_link =
                context.api_url.build_link(format_args!("distributionsettypes/{}", fields.type_id));
            links
                .with_link(
                    "modules",
                    self_url.build_link(format_args!("assignedSM?{FIRST_PAGE_QUERY}")),
                )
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
            modules: ModuleView::from_entities(modules, context),
            required_migration_step: fields.migration_step,
            locked: fields.locked,
            deleted: fields.deleted,
            valid: fields.valid,
            complete,
            audit,
            links,
        }
    }
}

/// List distribution sets.
#[utoipa::path(
    tag = "Sets",
    params(ListQuery, DeletedQuery),
    responses((status = 200, body = Paged<SetView>)),
)]
#[get("/distributionsets")]
async fn list_sets(
    request: ApiRequest,
    query: Query<ListQuery>,
    deleted: Query<DeletedQuery>,
) -> Result<HttpResponse> {
    request.respond_with_entities::<SetView>(&query, Some(deleted.to_deleted_mode())).await
}

/// Create distribution sets atomically.
#[utoipa::path(
    tag = "Sets",
    request_body = Vec<NewSet>,
    responses((status = 201, body = Vec<SetView>)),
)]
#[post("/distributionsets")]
async fn create_sets(request: ApiRequest, body: Body<Vec<NewSet>>) -> Result<HttpResponse> {
    let created = request
        .call_service(|app, actor| distribution_sets::create_sets(app, actor, body.0))
        .await?;
    request.respond_created(&SetView::from_entities(created, &request.build_view_context()))
}

/// Read a distribution set.
#[utoipa::path(tag = "Sets", responses((status = 200, body = SetView)))]
#[get("/distributionsets/{distributionSetId}")]
async fn get_set(request: ApiRequest, id: Path<DistributionSetId>) -> Result<HttpResponse> {
    request.respond_with_entity::<SetView>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(tag = "Sets", request_body = SetUpdate, responses((status = 200, body = SetView)))]
#[put("/distributionsets/{distributionSetId}")]
async fn update_set(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    body: Body<SetUpdate>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| distribution_sets::update_set(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&SetView::new(updated, &request.build_view_context(), DetailLevel::Full))
}

/// Delete a distribution set. Its auto-assignments are also deleted.
#[utoipa::path(tag = "Sets", responses((status = 204)))]
#[delete("/distributionsets/{distributionSetId}")]
async fn delete_set(request: ApiRequest, id: Path<DistributionSetId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| distribution_sets::delete_set(app, actor, *id))
        .await
        .map(respond_no_content)
}

/// List a set's modules.
#[utoipa::path(tag = "Sets", params(ListQuery), responses((status = 200, body = Paged<ModuleView>)))]
#[get("/distributionsets/{distributionSetId}/assignedSM")]
async fn list_set_modules(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page = request
        .call_service(move |app, actor| {
            distribution_sets::list_modules(app, actor, *id, &list_params)
        })
        .await?;
    request.respond_with_page::<ModuleView>(page, DetailLevel::Brief)
}

/// Add modules to a set. If a type's `maxAssignments` is exceeded, an existing module is replaced.
#[utoipa::path(tag = "Sets", request_body = Vec<ModuleReference>, responses((status = 204)))]
#[post("/distributionsets/{distributionSetId}/assignedSM")]
async fn add_set_modules(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    body: Body<Vec<ModuleReference>>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| distribution_sets::add_modules(app, actor, *id, &body.0))
        .await
        .map(respond_no_content)
}

/// Remove a software module from a distribution set.
#[utoipa::path(tag = "Sets", responses((status = 204)))]
#[delete("/distributionsets/{distributionSetId}/assignedSM/{softwareModuleId}")]
async fn remove_set_module(
    request: ApiRequest,
    path: Path<(DistributionSetId, ModuleId)>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            distribution_sets::remove_module(app, actor, path.0, path.1)
        })
        .await
        .map(respond_no_content)
}
