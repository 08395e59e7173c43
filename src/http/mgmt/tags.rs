//! Tags on targets and on sets.

use super::distribution_sets::SetView;
use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::{DetailLevel, FIRST_PAGE_QUERY, ListQuery, Paged, View, ViewContext};
use super::targets::{self, TargetView};
use crate::domain::audit::AuditFields;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::{DistributionSetId, TagId};
use crate::domain::tag::{Tag, TagFields};
use crate::domain::target_record::Target;
use crate::http::links::{Links, Url};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::distribution_sets;
use crate::service::tags::{self, OnNotFound, TagInput};
use crate::service::targets::TargetScope;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::{IntoParams, ToSchema};

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_target_tags)
        .add_handler(create_target_tags)
        .add_handler(get_target_tag)
        .add_handler(update_target_tag)
        .add_handler(delete_target_tag)
        .add_handler(list_set_tags)
        .add_handler(create_set_tags)
        .add_handler(get_set_tag)
        .add_handler(update_set_tag)
        .add_handler(delete_set_tag)
        .add_handler(list_tagged_targets)
        .add_handler(tag_targets)
        .add_handler(untag_targets)
        .add_handler(tag_target)
        .add_handler(untag_target)
        .add_handler(list_tags_of_target)
        .add_handler(list_tagged_sets)
        .add_handler(tag_sets)
        .add_handler(untag_sets)
        .add_handler(tag_set)
        .add_handler(untag_set);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[schema(as = Tag)]
struct TagView {
    id: TagId,
    name: String,
    description: Option<String>,
    colour: Option<String>,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl TagView {
    /// `link_relation` is the relation of the link to the tagged entities.
    fn new<On>(
        tag: Tag<On>,
        collection_path: &str,
        link_relation: &'static str,
        api_url: &Url,
        detail: DetailLevel,
    ) -> Self {
        let Tag { id, fields: TagFields { name, description, colour }, audit, .. } = tag;
        let self_url = api_url.join(format_args!("{collection_path}/{id}"));
        let links = detail.build_links(&self_url, |links| {
            links.with_link(
                link_relation,
                self_url.build_link(format_args!("assigned?{FIRST_PAGE_QUERY}")),
            )
        });
        Self { id, name, description, colour, audit, links }
    }
}

#[derive(Serialize, ToSchema)]
struct TargetTag(TagView);

impl View for TargetTag {
    type Entity = Tag<Target>;

    fn new(tag: Self::Entity, context: &ViewContext, detail: DetailLevel) -> Self {
        Self(TagView::new(tag, "targettags", "assignedTargets", &context.api_url, detail))
    }
}

#[derive(Serialize, ToSchema)]
struct SetTag(TagView);

impl View for SetTag {
    type Entity = Tag<DistributionSet>;

    fn new(tag: Self::Entity, context: &ViewContext, detail: DetailLevel) -> Self {
        Self(TagView::new(
            tag,
            "distributionsettags",
            "assignedDistributionSets",
            &context.api_url,
            detail,
        ))
    }
}

/// List target tags.
#[utoipa::path(tag = "Tags", params(ListQuery), responses((status = 200, body = Paged<TargetTag>)))]
#[get("/targettags")]
async fn list_target_tags(request: ApiRequest, query: Query<ListQuery>) -> Result<HttpResponse> {
    request.respond_with_entities::<TargetTag>(&query, None).await
}

/// Create target tags atomically.
#[utoipa::path(
    tag = "Tags",
    request_body = Vec<TagInput>,
    responses((status = 201, body = Vec<TargetTag>)),
)]
#[post("/targettags")]
async fn create_target_tags(
    request: ApiRequest,
    body: Body<Vec<TagInput>>,
) -> Result<HttpResponse> {
    let created =
        request.call_service(|app, actor| tags::create_tags::<Target>(app, actor, body.0)).await?;
    request.respond_created(&TargetTag::from_entities(created, &request.build_view_context()))
}

/// Read a target tag.
#[utoipa::path(tag = "Tags", responses((status = 200, body = TargetTag)))]
#[get("/targettags/{targetTagId}")]
async fn get_target_tag(request: ApiRequest, id: Path<TagId>) -> Result<HttpResponse> {
    request.respond_with_entity::<TargetTag>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(tag = "Tags", request_body = TagInput, responses((status = 200, body = TargetTag)))]
#[put("/targettags/{targetTagId}")]
async fn update_target_tag(
    request: ApiRequest,
    id: Path<TagId>,
    body: Body<TagInput>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| tags::update_tag::<Target>(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&TargetTag::new(updated, &request.build_view_context(), DetailLevel::Full))
}

/// Delete a target tag. It is removed from all targets.
#[utoipa::path(tag = "Tags", responses((status = 204)))]
#[delete("/targettags/{targetTagId}")]
async fn delete_target_tag(request: ApiRequest, id: Path<TagId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| tags::delete_tag::<Target>(app, actor, *id))
        .await
        .map(respond_no_content)
}

/// List set tags.
#[utoipa::path(tag = "Tags", params(ListQuery), responses((status = 200, body = Paged<SetTag>)))]
#[get("/distributionsettags")]
async fn list_set_tags(request: ApiRequest, query: Query<ListQuery>) -> Result<HttpResponse> {
    request.respond_with_entities::<SetTag>(&query, None).await
}

/// Create set tags atomically.
#[utoipa::path(
    tag = "Tags",
    request_body = Vec<TagInput>,
    responses((status = 201, body = Vec<SetTag>)),
)]
#[post("/distributionsettags")]
async fn create_set_tags(request: ApiRequest, body: Body<Vec<TagInput>>) -> Result<HttpResponse> {
    let created = request
        .call_service(|app, actor| tags::create_tags::<DistributionSet>(app, actor, body.0))
        .await?;
    request.respond_created(&SetTag::from_entities(created, &request.build_view_context()))
}

/// Read a set tag.
#[utoipa::path(tag = "Tags", responses((status = 200, body = SetTag)))]
#[get("/distributionsettags/{distributionsetTagId}")]
async fn get_set_tag(request: ApiRequest, id: Path<TagId>) -> Result<HttpResponse> {
    request.respond_with_entity::<SetTag>(*id).await
}

/// Update the fields that are present in the body.
#[utoipa::path(tag = "Tags", request_body = TagInput, responses((status = 200, body = SetTag)))]
#[put("/distributionsettags/{distributionsetTagId}")]
async fn update_set_tag(
    request: ApiRequest,
    id: Path<TagId>,
    body: Body<TagInput>,
) -> Result<HttpResponse> {
    let updated = request
        .call_service(move |app, actor| {
            tags::update_tag::<DistributionSet>(app, actor, *id, body.0)
        })
        .await?;
    request.respond_ok(&SetTag::new(updated, &request.build_view_context(), DetailLevel::Full))
}

/// Delete a set tag. It is removed from all distribution sets.
#[utoipa::path(tag = "Tags", responses((status = 204)))]
#[delete("/distributionsettags/{distributionsetTagId}")]
async fn delete_set_tag(request: ApiRequest, id: Path<TagId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| tags::delete_tag::<DistributionSet>(app, actor, *id))
        .await
        .map(respond_no_content)
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct PolicyQuery {
    #[param(inline)]
    on_not_found_policy: Option<OnNotFound>,
}

async fn update_target_tagging(
    request: &ApiRequest,
    tag_id: TagId,
    is_tagged: bool,
    controller_ids: Vec<String>,
    query: &PolicyQuery,
) -> Result<HttpResponse> {
    let policy = query.on_not_found_policy.unwrap_or_default();
    request
        .call_service(move |app, actor| {
            tags::update_target_tagging(app, actor, tag_id, is_tagged, &controller_ids, policy)
        })
        .await
        .map(respond_no_content)
}

/// List the targets that have a tag.
#[utoipa::path(tag = "Tags", params(ListQuery), responses((status = 200, body = Paged<TargetView>)))]
#[get("/targettags/{targetTagId}/assigned")]
async fn list_tagged_targets(
    request: ApiRequest,
    id: Path<TagId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    targets::respond_with_targets(&request, TargetScope::Tagged(*id), &query).await
}

/// Assign a tag to the targets whose controller ids are in the body.
#[utoipa::path(tag = "Tags", params(PolicyQuery), request_body = Vec<String>, responses((status = 204)))]
#[post("/targettags/{targetTagId}/assigned")]
async fn tag_targets(
    request: ApiRequest,
    id: Path<TagId>,
    query: Query<PolicyQuery>,
    body: Body<Vec<String>>,
) -> Result<HttpResponse> {
    update_target_tagging(&request, *id, true, body.0, &query).await
}

/// Remove a tag from the targets whose controller ids are in the body.
#[utoipa::path(tag = "Tags", params(PolicyQuery), request_body = Vec<String>, responses((status = 204)))]
#[delete("/targettags/{targetTagId}/assigned")]
async fn untag_targets(
    request: ApiRequest,
    id: Path<TagId>,
    query: Query<PolicyQuery>,
    body: Body<Vec<String>>,
) -> Result<HttpResponse> {
    update_target_tagging(&request, *id, false, body.0, &query).await
}

/// Assign a tag to a target.
#[utoipa::path(tag = "Tags", responses((status = 204)))]
#[post("/targettags/{targetTagId}/assigned/{controllerId}")]
async fn tag_target(request: ApiRequest, path: Path<(TagId, String)>) -> Result<HttpResponse> {
    update_target_tagging(&request, path.0, true, vec![path.1.clone()], &PolicyQuery::default())
        .await
}

/// Remove a tag from a target.
#[utoipa::path(tag = "Tags", responses((status = 204)))]
#[delete("/targettags/{targetTagId}/assigned/{controllerId}")]
async fn untag_target(request: ApiRequest, path: Path<(TagId, String)>) -> Result<HttpResponse> {
    update_target_tagging(&request, path.0, false, vec![path.1.clone()], &PolicyQuery::default())
        .await
}

/// List a target's tags.
#[utoipa::path(tag = "Tags", responses((status = 200, body = Vec<TargetTag>)))]
#[get("/targets/{targetId}/tags")]
async fn list_tags_of_target(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    request.respond_ok(&TargetTag::from_entities(
        request.call_service(move |app, actor| tags::list_tags_for_target(app, actor, &id)).await?,
        &request.build_view_context(),
    ))
}

async fn update_set_tagging(
    request: &ApiRequest,
    tag_id: TagId,
    is_tagged: bool,
    set_ids: Vec<DistributionSetId>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            tags::update_set_tagging(app, actor, tag_id, is_tagged, set_ids)
        })
        .await
        .map(respond_no_content)
}

/// List the sets that have a tag.
#[utoipa::path(tag = "Tags", params(ListQuery), responses((status = 200, body = Paged<SetView>)))]
#[get("/distributionsettags/{distributionsetTagId}/assigned")]
async fn list_tagged_sets(
    request: ApiRequest,
    id: Path<TagId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page = request
        .call_service(move |app, actor| {
            distribution_sets::list_sets_by_tag(app, actor, *id, &list_params)
        })
        .await?;
    request.respond_with_page::<SetView>(page, DetailLevel::Brief)
}

/// Assign a tag to distribution sets atomically.
#[utoipa::path(tag = "Tags", request_body = Vec<DistributionSetId>, responses((status = 204)))]
#[post("/distributionsettags/{distributionsetTagId}/assigned")]
async fn tag_sets(
    request: ApiRequest,
    id: Path<TagId>,
    body: Body<Vec<DistributionSetId>>,
) -> Result<HttpResponse> {
    update_set_tagging(&request, *id, true, body.0).await
}

/// Remove a tag from distribution sets atomically.
#[utoipa::path(tag = "Tags", request_body = Vec<DistributionSetId>, responses((status = 204)))]
#[delete("/distributionsettags/{distributionsetTagId}/assigned")]
async fn untag_sets(
    request: ApiRequest,
    id: Path<TagId>,
    body: Body<Vec<DistributionSetId>>,
) -> Result<HttpResponse> {
    update_set_tagging(&request, *id, false, body.0).await
}

/// Assign a tag to a distribution set.
#[utoipa::path(tag = "Tags", responses((status = 204)))]
#[post("/distributionsettags/{distributionsetTagId}/assigned/{distributionsetId}")]
async fn tag_set(
    request: ApiRequest,
    path: Path<(TagId, DistributionSetId)>,
) -> Result<HttpResponse> {
    update_set_tagging(&request, path.0, true, vec![path.1]).await
}

/// Remove a tag from a distribution set.
#[utoipa::path(tag = "Tags", responses((status = 204)))]
#[delete("/distributionsettags/{distributionsetTagId}/assigned/{distributionsetId}")]
async fn untag_set(
    request: ApiRequest,
    path: Path<(TagId, DistributionSetId)>,
) -> Result<HttpResponse> {
    update_set_tagging(&request, path.0, false, vec![path.1]).await
}
