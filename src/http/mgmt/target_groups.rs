//! Target groups. A group name that contains `/` must be passed as `?group=`, not in the path.

use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::{ListQuery, Paged};
use super::targets::{self, TargetView};
use crate::domain::fiql;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::target_groups::{self, TargetSelector};
use crate::service::targets::TargetScope;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, put};
use serde::Deserialize;
use utoipa::IntoParams;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_target_groups)
        .add_handler(group_matching_targets)
        .add_handler(ungroup_matching_targets)
        .add_handler(list_grouped_targets)
        .add_handler(group_targets)
        .add_handler(ungroup_targets)
        .add_handler(group_matching_targets_by_path)
        .add_handler(list_grouped_targets_by_path)
        .add_handler(group_targets_by_path);
}

#[derive(Deserialize, IntoParams)]
struct GroupQuery {
    group: String,
}

#[derive(Deserialize, IntoParams)]
struct SubgroupQuery {
    /// Include subgroups, whose names start with `<group>/`.
    subgroups: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
struct MemberQuery {
    /// A FIQL filter on targets.
    q: String,
}

impl MemberQuery {
    fn parse_members(&self) -> Result<TargetSelector> {
        Ok(TargetSelector::Matching(fiql::Query::parse(&self.q)?))
    }
}

async fn set_target_group(
    request: &ApiRequest,
    members: TargetSelector,
    group: Option<String>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            target_groups::set_target_group(app, actor, members, group.as_deref())
        })
        .await
        .map(respond_no_content)
}

async fn respond_with_group_targets(
    request: &ApiRequest,
    group_filter: fiql::Query,
    query: &ListQuery,
) -> Result<HttpResponse> {
    let mut list_params = query.to_list_params()?;
    list_params.filter =
        Some(fiql::Query::All(list_params.filter.into_iter().chain([group_filter]).collect()));
    targets::respond_with_target_page(request, TargetScope::All, list_params).await
}

/// List the names of the groups that have targets.
#[utoipa::path(tag = "Target groups", responses((status = 200, body = Vec<String>)))]
#[get("/targetgroups")]
async fn list_target_groups(request: ApiRequest) -> Result<HttpResponse> {
    request.respond_ok(&request.call_service(target_groups::list_group_names).await?)
}

/// Assign the targets that match `q` to a group.
#[utoipa::path(operation_id = "group_matching", tag = "Target groups", params(GroupQuery, MemberQuery), responses((status = 204)))]
#[put("/targetgroups", name = "group_matching")]
async fn group_matching_targets(
    request: ApiRequest,
    group_query: Query<GroupQuery>,
    query: Query<MemberQuery>,
) -> Result<HttpResponse> {
    set_target_group(&request, query.parse_members()?, Some(group_query.0.group)).await
}

/// Assign the targets that match `q` to the group in the path.
#[utoipa::path(operation_id = "group_matching_by_path", tag = "Target groups", params(MemberQuery), responses((status = 204)))]
#[put("/targetgroups/{group}", name = "group_matching_by_path")]
async fn group_matching_targets_by_path(
    request: ApiRequest,
    group: Path<String>,
    query: Query<MemberQuery>,
) -> Result<HttpResponse> {
    set_target_group(&request, query.parse_members()?, Some(group.into_inner())).await
}

/// Remove the targets that match `q` from their groups.
#[utoipa::path(operation_id = "ungroup_matching", tag = "Target groups", params(MemberQuery), responses((status = 204)))]
#[delete("/targetgroups", name = "ungroup_matching")]
async fn ungroup_matching_targets(
    request: ApiRequest,
    query: Query<MemberQuery>,
) -> Result<HttpResponse> {
    set_target_group(&request, query.parse_members()?, None).await
}

/// List a group's targets.
#[utoipa::path(
    operation_id = "list_grouped",
    tag = "Target groups",
    params(GroupQuery, SubgroupQuery, ListQuery),
    responses((status = 200, body = Paged<TargetView>)),
)]
#[get("/targetgroups/assigned", name = "list_grouped")]
async fn list_grouped_targets(
    request: ApiRequest,
    group_query: Query<GroupQuery>,
    subgroup_query: Query<SubgroupQuery>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_group_targets(
        &request,
        target_groups::build_group_query(
            &group_query.group,
            subgroup_query.subgroups == Some(true),
        )?,
        &query,
    )
    .await
}

/// List a group's targets.
#[utoipa::path(operation_id = "list_grouped_by_path", tag = "Target groups", params(ListQuery), responses((status = 200, body = Paged<TargetView>)))]
#[get("/targetgroups/{group}/assigned", name = "list_grouped_by_path")]
async fn list_grouped_targets_by_path(
    request: ApiRequest,
    group: Path<String>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_group_targets(&request, target_groups::build_group_query(&group, false)?, &query)
        .await
}

/// Assign the targets whose controller ids are in the body to a group.
#[utoipa::path(tag = "Target groups", params(GroupQuery), request_body = Vec<String>, responses((status = 204)))]
#[put("/targetgroups/assigned")]
async fn group_targets(
    request: ApiRequest,
    group_query: Query<GroupQuery>,
    body: Body<Vec<String>>,
) -> Result<HttpResponse> {
    set_target_group(&request, TargetSelector::ControllerIds(body.0), Some(group_query.0.group))
        .await
}

/// Assign the targets whose controller ids are in the body to the group in the path.
#[utoipa::path(tag = "Target groups", request_body = Vec<String>, responses((status = 204)))]
#[put("/targetgroups/{group}/assigned")]
async fn group_targets_by_path(
    request: ApiRequest,
    group: Path<String>,
    body: Body<Vec<String>>,
) -> Result<HttpResponse> {
    set_target_group(&request, TargetSelector::ControllerIds(body.0), Some(group.into_inner()))
        .await
}

/// Remove the targets whose controller ids are in the body from their groups.
#[utoipa::path(tag = "Target groups", request_body = Vec<String>, responses((status = 204)))]
#[delete("/targetgroups/assigned")]
async fn ungroup_targets(request: ApiRequest, body: Body<Vec<String>>) -> Result<HttpResponse> {
    set_target_group(&request, TargetSelector::ControllerIds(body.0), None).await
}
