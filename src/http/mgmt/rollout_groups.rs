//! The groups of a rollout.

use super::action_sources::{ProgressView, build_source_url};
use super::extractors::ApiRequest;
use super::pagination::{DetailLevel, DetailQuery, ListQuery, Paged, ViewContext};
use super::targets::{self, TargetView};
use crate::domain::action_source::ActionSource;
use crate::domain::action_source::rollout_group::{GroupSize, GroupStatus, RolloutGroup};
use crate::domain::audit::AuditFields;
use crate::domain::ids::{GroupId, SourceId};
use crate::domain::settings::Settings;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::action_sources::rollout_group_input::GroupConditionFields;
use crate::service::action_sources::rollouts::{self, GroupsWithContext};
use crate::service::targets::TargetScope;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, get};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(list_groups).add_handler(get_group).add_handler(list_group_targets);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RolloutGroup)]
pub(super) struct GroupView {
    id: GroupId,
    name: String,
    description: Option<String>,
    status: GroupStatus,
    target_filter_query: String,
    /// The percentage of targets or, for a dynamic group, the maximum number of targets.
    target_percentage: f32,
    total_targets: i64,
    confirmation_required: Option<bool>,
    dynamic: bool,
    #[serde(flatten)]
    conditions: GroupConditionFields,
    /// Included in list responses only with `representation=full`.
    #[serde(flatten)]
    progress: Option<ProgressView>,
    /// The audit fields of the rollout.
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl GroupView {
    fn new(
        group: RolloutGroup,
        rollout: &ActionSource,
        settings: &Settings,
        context: &ViewContext,
        detail: DetailLevel,
    ) -> Self {
        let RolloutGroup { id, definition, status, total_targets, counts, .. } = group;
        let (target_percentage, dynamic) = match definition.size {
            GroupSize::Percent(percent) => (percent, false),
            GroupSize::Capacity(capacity) => (capacity as f64, true),
        };
        let self_link = build_source_url(&context.api_url, rollout)
            .build_link(format_args!("deploygroups/{id}"));
        Self {
            id,
            name: definition.name,
            description: definition.description,
            status,
            target_filter_query: definition.query.unwrap_or_default(),
            target_percentage: target_percentage as f32,
            total_targets,
            confirmation_required: settings
                .confirmation_flow
                .then_some(definition.confirmation_required),
            dynamic,
            conditions: definition.conditions.into(),
            progress: (detail == DetailLevel::Full)
                .then(|| ProgressView::new(rollout, counts, total_targets, context.now)),
            audit: rollout.audit.clone(),
            links: Links::default().with_link("self", self_link),
        }
    }
}

/// List a rollout's groups.
#[utoipa::path(tag = "Rollouts", params(ListQuery, DetailQuery), responses((status = 200, body = Paged<GroupView>)))]
#[get("/rollouts/{rolloutId}/deploygroups")]
async fn list_groups(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<ListQuery>,
    detail: Query<DetailQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let GroupsWithContext { groups: page, rollout, settings } = request
        .call_service(move |app, actor| rollouts::list_groups(app, actor, *id, &list_params))
        .await?;
    let context = request.build_view_context();
    request.respond_ok(&Paged::from_page(page, |group| {
        GroupView::new(group, &rollout, &settings, &context, detail.to_detail_level())
    }))
}

/// Read a group.
#[utoipa::path(tag = "Rollouts", responses((status = 200, body = GroupView)))]
#[get("/rollouts/{rolloutId}/deploygroups/{groupId}")]
async fn get_group(request: ApiRequest, path: Path<(SourceId, GroupId)>) -> Result<HttpResponse> {
    let GroupsWithContext { groups: group, rollout, settings } = request
        .call_service(move |app, actor| rollouts::get_group(app, actor, path.0, path.1))
        .await?;
    request.respond_ok(&GroupView::new(
        group,
        &rollout,
        &settings,
        &request.build_view_context(),
        DetailLevel::Full,
    ))
}

/// List a group's targets.
#[utoipa::path(tag = "Rollouts", params(ListQuery), responses((status = 200, body = Paged<TargetView>)))]
#[get("/rollouts/{rolloutId}/deploygroups/{groupId}/targets")]
async fn list_group_targets(
    request: ApiRequest,
    path: Path<(SourceId, GroupId)>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    targets::respond_with_targets(&request, TargetScope::Group(path.0, path.1), &query).await
}
