//! Targets.

use super::distribution_sets::SetView;
use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::{DetailLevel, ListQuery, NEWEST_PAGE_QUERY, Paged, View};
use crate::domain::attributes::Attributes;
use crate::domain::audit::AuditFields;
use crate::domain::ids::{DistributionSetId, TargetTypeId};
use crate::domain::pagination::ListParams;
use crate::domain::settings::Settings;
use crate::domain::target_record::Target;
use crate::domain::time::Timestamp;
use crate::domain::update_status::UpdateStatus;
use crate::http::auto_confirm::AutoConfirmState;
use crate::http::links::{Links, Url, encode_segment};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::targets::{self, AutoConfirmInput, TargetInput, TargetScope};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_targets)
        .add_handler(create_targets)
        .add_handler(get_target)
        .add_handler(update_target)
        .add_handler(delete_target)
        .add_handler(get_attributes)
        .add_handler(get_assigned_set)
        .add_handler(get_installed_set)
        .add_handler(list_assigned_targets)
        .add_handler(list_installed_targets)
        .add_handler(get_auto_confirm)
        .add_handler(activate_auto_confirm)
        .add_handler(deactivate_auto_confirm);
}

pub fn build_target_url(api_url: &Url, controller_id: &str) -> Url {
    api_url.join(format_args!("targets/{}", encode_segment(controller_id)))
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Target)]
pub(super) struct TargetView {
    controller_id: String,
    name: String,
    description: Option<String>,
    group: Option<String>,
    target_type: Option<TargetTypeId>,
    target_type_name: Option<String>,
    update_status: UpdateStatus,
    /// Omitted for users with the `viewer` role.
    security_token: Option<String>,
    address: Option<String>,
    ip_address: Option<String>,
    last_controller_request_at: Option<Timestamp>,
    installed_at: Option<Timestamp>,
    /// True if an attempt ended without the device's result, so `installedDS` may be incorrect.
    installed_uncertain: bool,
    request_attributes: bool,
    auto_confirm_active: Option<bool>,
    poll_status: Option<PollStatus>,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PollStatus {
    last_request_at: Timestamp,
    next_expected_request_at: Timestamp,
    overdue: bool,
}

impl TargetView {
    fn new(target: Target, settings: &Settings, request: &ApiRequest, detail: DetailLevel) -> Self {
        let Target { fields, type_name, polling_interval, state, last_seen, audit, .. } = target;
        let interval = polling_interval.unwrap_or(settings.polling.default_interval);
        let self_url = build_target_url(&request.api_url, &fields.controller_id);
        let links = detail.build_links(&self_url, |links| {
            let relations = ["assignedDS", "installedDS", "attributes", "metadata"].into_iter();
            let relations = relations.chain(settings.confirmation_flow.then_some("autoConfirm"));
            let type_link = fields
                .type_id
                .map(|id| request.api_url.build_link(format_args!("targettypes/{id}")));
            let links = links.with_link(
                "actions",
                self_url.build_link(format_args!("actions?{NEWEST_PAGE_QUERY}")),
            );
            relations.fold(links.with_optional_link("targetType", type_link), |links, relation| {
                links.with_link(relation, self_url.build_link(relation))
            })
        });
        let parse_host =
            |address: &str| Some(url::Url::parse(address).ok()?.host_str()?.to_owned());
        Self {
            controller_id: fields.controller_id,
            name: fields.name,
            description: fields.description,
            group: fields.group_name,
            target_type: fields.type_id,
            target_type_name: type_name,
            update_status: state.status,
            security_token: request.actor().can_read_tokens().then_some(fields.token),
            ip_address: last_seen.address.as_deref().and_then(parse_host),
            address: last_seen.address,
            last_controller_request_at: last_seen.polled_at,
            installed_at: state.installed.map(|installed| installed.installed_at),
            installed_uncertain: state.installed_uncertain,
            request_attributes: state.request_attributes,
            auto_confirm_active: settings.confirmation_flow.then_some(state.auto_confirm.is_some()),
            poll_status: last_seen.polled_at.map(|polled_at| PollStatus {
                last_request_at: polled_at,
                next_expected_request_at: polled_at + interval.mean,
                overdue: request.actor().now()
                    > polled_at + settings.compute_overdue_threshold(interval),
            }),
            audit,
            links,
        }
    }
}

pub(super) async fn respond_with_targets(
    request: &ApiRequest,
    scope: TargetScope,
    query: &ListQuery,
) -> Result<HttpResponse> {
    respond_with_target_page(request, scope, query.to_list_params()?).await
}

pub(super) async fn respond_with_target_page(
    request: &ApiRequest,
    scope: TargetScope,
    list_params: ListParams,
) -> Result<HttpResponse> {
    let (page, settings) = request
        .call_service(move |app, actor| targets::list_targets(app, actor, scope, &list_params))
        .await?;
    request.respond_ok(&Paged::from_page(page, |target| {
        TargetView::new(target, &settings, request, DetailLevel::Brief)
    }))
}

async fn respond_with_set(
    request: &ApiRequest,
    id: String,
    select_set_id: fn(&Target) -> Option<DistributionSetId>,
) -> Result<HttpResponse> {
    match request
        .call_service(move |app, actor| {
            targets::find_set_for_target(app, actor, &id, select_set_id)
        })
        .await?
    {
        Some(set) => {
            request.respond_ok(&SetView::new(set, &request.build_view_context(), DetailLevel::Full))
        }
        None => Ok(respond_no_content(())),
    }
}

/// List targets.
#[utoipa::path(tag = "Targets", params(ListQuery), responses((status = 200, body = Paged<TargetView>)))]
#[get("/targets")]
async fn list_targets(request: ApiRequest, query: Query<ListQuery>) -> Result<HttpResponse> {
    respond_with_targets(&request, TargetScope::All, &query).await
}

/// Create targets atomically.
#[utoipa::path(tag = "Targets", request_body = Vec<TargetInput>, responses((status = 201, body = Vec<TargetView>)))]
#[post("/targets")]
async fn create_targets(request: ApiRequest, body: Body<Vec<TargetInput>>) -> Result<HttpResponse> {
    let (created, settings) =
        request.call_service(|app, actor| targets::create_targets(app, actor, body.0)).await?;
    let views = created
        .into_iter()
        .map(|target| TargetView::new(target, &settings, &request, DetailLevel::Brief));
    request.respond_created(&views.collect::<Vec<_>>())
}

/// Read a target.
#[utoipa::path(tag = "Targets", responses((status = 200, body = TargetView)))]
#[get("/targets/{targetId}")]
async fn get_target(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    let (target, settings) =
        request.call_service(move |app, actor| targets::get_target(app, actor, &id)).await?;
    request.respond_ok(&TargetView::new(target, &settings, &request, DetailLevel::Full))
}

/// Update the target fields that are present in the body.
#[utoipa::path(tag = "Targets", request_body = TargetInput, responses((status = 200, body = TargetView)))]
#[put("/targets/{targetId}")]
async fn update_target(
    request: ApiRequest,
    id: Path<String>,
    body: Body<TargetInput>,
) -> Result<HttpResponse> {
    let (target, settings) = request
        .call_service(move |app, actor| targets::update_target(app, actor, &id, body.0))
        .await?;
    request.respond_ok(&TargetView::new(target, &settings, &request, DetailLevel::Full))
}

/// Delete a target and its actions.
#[utoipa::path(tag = "Targets", responses((status = 204)))]
#[delete("/targets/{targetId}")]
async fn delete_target(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| targets::delete_target(app, actor, &id))
        .await
        .map(respond_no_content)
}

/// Read the attributes that a target has sent.
#[utoipa::path(tag = "Targets", responses((status = 200, body = BTreeMap<String, String>), (status = 204)))]
#[get("/targets/{targetId}/attributes")]
async fn get_attributes(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    let attributes: Attributes =
        request.call_service(move |app, actor| targets::get_attributes(app, actor, &id)).await?;
    if attributes.is_empty() { Ok(respond_no_content(())) } else { request.respond_ok(&attributes) }
}

/// Read a target's assigned distribution set.
#[utoipa::path(tag = "Targets", responses((status = 200, body = SetView), (status = 204)))]
#[get("/targets/{targetId}/assignedDS")]
async fn get_assigned_set(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    respond_with_set(&request, id.into_inner(), |target| target.state.assigned_set).await
}

/// Read a target's installed distribution set.
#[utoipa::path(tag = "Targets", responses((status = 200, body = SetView), (status = 204)))]
#[get("/targets/{targetId}/installedDS")]
async fn get_installed_set(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    respond_with_set(&request, id.into_inner(), |target| Some(target.state.installed?.set)).await
}

/// List the targets to which a distribution set is assigned.
#[utoipa::path(tag = "Sets", params(ListQuery), responses((status = 200, body = Paged<TargetView>)))]
#[get("/distributionsets/{distributionSetId}/assignedTargets")]
async fn list_assigned_targets(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_targets(&request, TargetScope::Assigned(*id), &query).await
}

/// List the targets on which a distribution set is installed.
#[utoipa::path(tag = "Sets", params(ListQuery), responses((status = 200, body = Paged<TargetView>)))]
#[get("/distributionsets/{distributionSetId}/installedTargets")]
async fn list_installed_targets(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_targets(&request, TargetScope::Installed(*id), &query).await
}

/// Read a target's auto-confirmation state.
#[utoipa::path(tag = "Targets", responses((status = 200, body = AutoConfirmState)))]
#[get("/targets/{targetId}/autoConfirm")]
async fn get_auto_confirm(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    let self_url = build_target_url(&request.api_url, &id).join("autoConfirm");
    let (target, _) =
        request.call_service(move |app, actor| targets::get_target(app, actor, &id)).await?;
    let state = AutoConfirmState::from(target.state.auto_confirm);
    let toggle_relation = if state.active { "deactivate" } else { "activate" };
    request.respond_ok(&AutoConfirmState {
        activated_at: state.activated_at.filter(|_| state.active),
        links: Some(
            Links::default().with_link(toggle_relation, self_url.build_link(toggle_relation)),
        ),
        ..state
    })
}

/// Activate auto-confirmation for a target's pending and future actions.
#[utoipa::path(tag = "Targets", request_body = Option<AutoConfirmInput>, responses((status = 204)))]
#[post("/targets/{targetId}/autoConfirm/activate")]
async fn activate_auto_confirm(
    request: ApiRequest,
    id: Path<String>,
    body: Body<Option<AutoConfirmInput>>,
) -> Result<HttpResponse> {
    let input = Some(body.0.unwrap_or_default());
    request
        .call_service(move |app, actor| targets::set_auto_confirm(app, actor, &id, input))
        .await
        .map(respond_no_content)
}

/// Deactivate auto-confirmation for a target.
#[utoipa::path(tag = "Targets", responses((status = 204)))]
#[post("/targets/{targetId}/autoConfirm/deactivate")]
async fn deactivate_auto_confirm(request: ApiRequest, id: Path<String>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| targets::set_auto_confirm(app, actor, &id, None))
        .await
        .map(respond_no_content)
}
