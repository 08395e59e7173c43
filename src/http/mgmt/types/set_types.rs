//! Distribution set types.

use super::CommonTypeFields;
use crate::domain::catalog::types::SetType;
use crate::domain::ids::SetTypeId;
use crate::http::mgmt::extractors::{ApiRequest, Body, respond_no_content};
use crate::http::mgmt::pagination::{
    DeletedQuery, DetailLevel, ListQuery, Paged, View, ViewContext,
};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::types::{self, NewSetType, TypeUpdate};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_set_types)
        .add_handler(create_set_types)
        .add_handler(get_set_type)
        .add_handler(update_set_type)
        .add_handler(delete_set_type);
}

#[derive(Serialize, ToSchema)]
#[schema(as = DistributionSetType)]
pub struct SetTypeView(CommonTypeFields);

impl View for SetTypeView {
    type Entity = SetType;

    fn new(
        SetType { id, attributes, audit }: SetType,
        context: &ViewContext,
        detail: DetailLevel,
    ) -> Self {
        let self_url = context.api_url.join(format_args!("distributionsettypes/{id}"));
        let links = detail.build_links(&self_url, |links| {
            links
                .with_link("mandatorymodules", self_url.build_link("mandatorymoduletypes"))
                .with_link("optionalmodules", self_url.build_link("optionalmoduletypes"))
        });
        Self(CommonTypeFields::new(id.0, attributes, audit, links))
    }
}

/// List set types.
#[utoipa::path(
    tag = "Types",
    params(ListQuery, DeletedQuery),
    responses((status = 200, body = Paged<SetTypeView>)),
)]
#[get("/distributionsettypes")]
async fn list_set_types(
    request: ApiRequest,
    query: Query<ListQuery>,
    deleted: Query<DeletedQuery>,
) -> Result<HttpResponse> {
    request.respond_with_entities::<SetTypeView>(&query, Some(deleted.to_deleted_mode())).await
}

/// Create set types atomically.
#[utoipa::path(
    tag = "Types",
    request_body = Vec<NewSetType>,
    responses((status = 201, body = Vec<SetTypeView>)),
)]
#[post("/distributionsettypes")]
async fn create_set_types(
    request: ApiRequest,
    body: Body<Vec<NewSetType>>,
) -> Result<HttpResponse> {
    let created =
        request.call_service(|app, actor| types::create_set_types(app, actor, body.0)).await?;
    request.respond_created(&SetTypeView::from_entities(created, &request.build_view_context()))
}

/// Read a set type.
#[utoipa::path(tag = "Types", responses((status = 200, body = SetTypeView)))]
#[get("/distributionsettypes/{distributionSetTypeId}")]
async fn get_set_type(request: ApiRequest, id: Path<SetTypeId>) -> Result<HttpResponse> {
    request.respond_with_entity::<SetTypeView>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(
    tag = "Types",
    request_body = TypeUpdate,
    responses((status = 200, body = SetTypeView)),
)]
#[put("/distributionsettypes/{distributionSetTypeId}")]
async fn update_set_type(
    request: ApiRequest,
    id: Path<SetTypeId>,
    body: Body<TypeUpdate>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| types::update_type::<SetType>(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&SetTypeView::new(updated, &request.build_view_context(), DetailLevel::Full))
}

/// Delete a set type. A type that is in use is soft-deleted.
#[utoipa::path(tag = "Types", responses((status = 204)))]
#[delete("/distributionsettypes/{distributionSetTypeId}")]
async fn delete_set_type(request: ApiRequest, id: Path<SetTypeId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| types::delete_set_type(app, actor, *id))
        .await
        .map(respond_no_content)
}
