//! Target types, their compatible distribution set types, and their assignment to targets.

use super::CommonTypeFields;
use super::set_types::SetTypeView;
use crate::domain::catalog::types::TargetType;
use crate::domain::ids::{SetTypeId, TargetTypeId};
use crate::http::mgmt::extractors::{ApiRequest, Body, respond_no_content};
use crate::http::mgmt::pagination::{DetailLevel, ListQuery, Paged, View, ViewContext};
use crate::http::route_registry::RouteRegistry;
use crate::service::catalog::types::{self, NewTargetType, SetTypeReference, TypeUpdate};
use crate::service::{Result, targets};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_target_types)
        .add_handler(create_target_types)
        .add_handler(get_target_type)
        .add_handler(update_target_type)
        .add_handler(delete_target_type)
        .add_handler(list_compatible_types)
        .add_handler(add_compatible_types)
        .add_handler(remove_compatible_type)
        .add_handler(assign_target_type)
        .add_handler(unassign_target_type);
}

#[derive(Serialize, ToSchema)]
#[schema(as = TargetType)]
struct TargetTypeView(CommonTypeFields);

impl View for TargetTypeView {
    type Entity = TargetType;

    fn new(
        TargetType { id, attributes, audit }: TargetType,
        context: &ViewContext,
        detail: DetailLevel,
    ) -> Self {
        const COMPATIBLE_TYPES_RELATION: &str = "compatibledistributionsettypes";
        let self_url = context.api_url.join(format_args!("targettypes/{id}"));
        let links = detail.build_links(&self_url, |links| {
            links.with_link(
                COMPATIBLE_TYPES_RELATION,
                self_url.build_link(COMPATIBLE_TYPES_RELATION),
            )
        });
        Self(CommonTypeFields::new(id.0, attributes, audit, links))
    }
}

#[derive(Deserialize, ToSchema)]
struct TargetTypeReference {
    id: TargetTypeId,
}

/// List target types.
#[utoipa::path(
    tag = "Types",
    params(ListQuery),
    responses((status = 200, body = Paged<TargetTypeView>)),
)]
#[get("/targettypes")]
async fn list_target_types(request: ApiRequest, query: Query<ListQuery>) -> Result<HttpResponse> {
    request.respond_with_entities::<TargetTypeView>(&query, None).await
}

/// Create target types atomically.
#[utoipa::path(
    tag = "Types",
    request_body = Vec<NewTargetType>,
    responses((status = 201, body = Vec<TargetTypeView>)),
)]
#[post("/targettypes")]
async fn create_target_types(
    request: ApiRequest,
    body: Body<Vec<NewTargetType>>,
) -> Result<HttpResponse> {
    let created =
        request.call_service(|app, actor| types::create_target_types(app, actor, body.0)).await?;
    request.respond_created(&TargetTypeView::from_entities(created, &request.build_view_context()))
}

/// Read a target type.
#[utoipa::path(tag = "Types", responses((status = 200, body = TargetTypeView)))]
#[get("/targettypes/{targetTypeId}")]
async fn get_target_type(request: ApiRequest, id: Path<TargetTypeId>) -> Result<HttpResponse> {
    request.respond_with_entity::<TargetTypeView>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(
    tag = "Types",
    request_body = TypeUpdate,
    responses((status = 200, body = TargetTypeView)),
)]
#[put("/targettypes/{targetTypeId}")]
async fn update_target_type(
    request: ApiRequest,
    id: Path<TargetTypeId>,
    body: Body<TypeUpdate>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| types::update_target_type(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&TargetTypeView::new(
        updated,
        &request.build_view_context(),
        DetailLevel::Full,
    ))
}

/// Delete a target type. Fails if a target has this type.
#[utoipa::path(tag = "Types", responses((status = 204)))]
#[delete("/targettypes/{targetTypeId}")]
async fn delete_target_type(request: ApiRequest, id: Path<TargetTypeId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| types::delete_target_type(app, actor, *id))
        .await
        .map(respond_no_content)
}

/// List the distribution set types that are compatible with a target type.
#[utoipa::path(tag = "Types", responses((status = 200, body = Vec<SetTypeView>)))]
#[get("/targettypes/{targetTypeId}/compatibledistributionsettypes")]
async fn list_compatible_types(
    request: ApiRequest,
    id: Path<TargetTypeId>,
) -> Result<HttpResponse> {
    let set_types = request
        .call_service(move |app, actor| types::list_compatible_set_types(app, actor, *id))
        .await?;
    request.respond_ok(&SetTypeView::from_entities(set_types, &request.build_view_context()))
}

/// Add compatible distribution set types to a target type.
#[utoipa::path(tag = "Types", request_body = Vec<SetTypeReference>, responses((status = 204)))]
#[post("/targettypes/{targetTypeId}/compatibledistributionsettypes")]
async fn add_compatible_types(
    request: ApiRequest,
    id: Path<TargetTypeId>,
    body: Body<Vec<SetTypeReference>>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            types::set_type_compatibility(app, actor, *id, &body.0, true)
        })
        .await
        .map(respond_no_content)
}

/// Remove a compatible distribution set type from a target type.
#[utoipa::path(tag = "Types", responses((status = 204)))]
#[delete("/targettypes/{targetTypeId}/compatibledistributionsettypes/{distributionSetTypeId}")]
async fn remove_compatible_type(
    request: ApiRequest,
    path: Path<(TargetTypeId, SetTypeId)>,
) -> Result<HttpResponse> {
    let removed = [SetTypeReference { id: path.1 }];
    request
        .call_service(move |app, actor| {
            types::set_type_compatibility(app, actor, path.0, &removed, false)
        })
        .await
        .map(respond_no_content)
}

/// Assign a target type to a target.
#[utoipa::path(tag = "Targets", request_body = TargetTypeReference, responses((status = 204)))]
#[post("/targets/{targetId}/targettype")]
async fn assign_target_type(
    request: ApiRequest,
    id: Path<String>,
    body: Body<TargetTypeReference>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| targets::set_target_type(app, actor, &id, Some(body.0.id)))
        .await
        .map(respond_no_content)
}

/// Unassign a target's type, which makes it compatible with every distribution set.
#[utoipa::path(tag = "Targets", responses((status = 204)))]
#[delete("/targets/{targetId}/targettype")]
async fn unassign_target_type(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| targets::set_target_type(app, actor, &id, None))
        .await
        .map(respond_no_content)
}
