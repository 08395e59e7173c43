//! Actions and their status history.

use super::action_sources::build_source_url;
use super::extractors::{ApiRequest, Body, respond_no_content};
use super::pagination::{
    DetailLevel, DetailQuery, ListQuery, NEWEST_PAGE_QUERY, Paged, View, ViewContext,
};
use super::retries::RetryView;
use super::targets::build_target_url;
use crate::domain::action::spec::ActionType;
use crate::domain::action::state::Status;
use crate::domain::action::status_history::{StatusEntry, StatusEntryType};
use crate::domain::action::verification::Verification;
use crate::domain::action_details::ActionDetails;
use crate::domain::action_source::ActionSourceKind;
use crate::domain::audit::AuditFields;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, SourceId};
use crate::domain::maintenance_window::WindowSpec;
use crate::domain::time::Timestamp;
use crate::http::ddi::ConfirmationFeedback;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::actions::{self, ActionRef};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, put};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::{IntoParams, ToSchema};

/// A status entry's id is `action_id * ENTRY_IDS_PER_ACTION + number`, which is globally unique.
const ENTRY_IDS_PER_ACTION: i64 = 1_000_000;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_actions)
        .add_handler(get_action)
        .add_handler(list_target_actions)
        .add_handler(get_target_action)
        .add_handler(cancel_action)
        .add_handler(force_action)
        .add_handler(confirm_action)
        .add_handler(list_action_status);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActionPath {
    action_id: ActionId,
    target_id: Option<String>,
}

impl From<Path<ActionPath>> for ActionRef {
    fn from(path: Path<ActionPath>) -> Self {
        let ActionPath { action_id, target_id } = path.into_inner();
        Self { id: action_id, controller_id: target_id }
    }
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Action)]
pub struct ActionView {
    id: ActionId,
    /// `cancel` if `status` is `canceling` or `canceled`, otherwise `update`.
    #[serde(rename = "type")]
    kind: &'static str,
    active: bool,
    status: Status,
    force_type: ActionType,
    force_time: Option<Timestamp>,
    weight: i32,
    maintenance_window: Option<WindowView>,
    last_status_code: Option<i32>,
    rollout: Option<SourceId>,
    rollout_name: Option<String>,
    auto_assignment: Option<SourceId>,
    /// Present if the action has a retry policy or has failed at least once.
    retry: Option<RetryView>,
    /// Present if `safety` has verification, once the action has succeeded, fallen back or gone
    /// silent.
    verification: Option<Verification>,
    /// Whether the thresholds do not wait for this offline target. Omitted if false.
    straggler: Option<bool>,
    /// Whether the target is excluded from the rollout. Omitted if false.
    excluded: Option<bool>,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = MaintenanceWindow)]
struct WindowView {
    #[serde(flatten)]
    spec: WindowSpec,
    next_start_at: Option<Timestamp>,
}

impl View for ActionView {
    type Entity = ActionDetails;

    fn new(
        ActionDetails { action, names, source, .. }: ActionDetails,
        context: &ViewContext,
        detail: DetailLevel,
    ) -> Self {
        let target_resource_url = build_target_url(&context.api_url, &names.controller_id);
        let self_url = target_resource_url.join(format_args!("actions/{}", action.id));
        let is_cancel = matches!(action.status(), Status::Canceling | Status::Canceled);
        let source_with_kind = |kind| source.as_deref().filter(|source| source.kind == kind);
        let rollout = source_with_kind(ActionSourceKind::Rollout);
        let links = detail.build_links(&self_url, |links| {
            let set_link =
                context.api_url.build_link(format_args!("distributionsets/{}", action.spec.set));
            links
                .with_link("target", target_resource_url.into_link().with_name(names.target_name))
                .with_link(
                    "distributionset",
                    set_link.with_name(format!("{}:{}", names.set_name, names.set_version)),
                )
                .with_link(
                    "status",
                    self_url.build_link(format_args!("status?{NEWEST_PAGE_QUERY}")),
                )
                .with_optional_link(
                    "rollout",
                    rollout.map(|rollout| {
                        build_source_url(&context.api_url, rollout)
                            .into_link()
                            .with_name(rollout.info.name.clone())
                    }),
                )
                .with_optional_link(
                    "canceledaction",
                    is_cancel.then(|| self_url.clone().into_link()),
                )
        });
        let timing = &action.spec.schedule;
        Self {
            id: action.id,
            kind: if is_cancel { "cancel" } else { "update" },
            active: action.is_active(),
            status: action.status(),
            force_type: timing.action_type,
            force_time: timing.force_time,
            weight: action.spec.weight,
            maintenance_window: timing.window.as_ref().map(|window| WindowView {
                spec: window.spec().clone(),
                next_start_at: window
                    .find_occurrence(action.id, context.now)
                    .map(|opening| opening.start),
            }),
            verification: action.verification(),
            straggler: action.is_straggler().then_some(true),
            excluded: action.is_excluded().then_some(true),
            last_status_code: action.last_status_code,
            rollout: rollout.map(|rollout| rollout.id),
            rollout_name: rollout.map(|rollout| rollout.info.name.clone()),
            auto_assignment: source_with_kind(ActionSourceKind::AutoAssignment)
                .map(|source| source.id),
            retry: RetryView::from_action(&action, source.as_deref()),
            audit: action.audit,
            links,
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = StatusEntry)]
struct StatusEntryView {
    id: i64,
    #[serde(rename = "type")]
    entry_type: StatusEntryType,
    messages: Vec<String>,
    /// The time at which the server recorded the entry.
    reported_at: Timestamp,
    /// The timestamp that the device sent, or `reportedAt` if it sent none.
    timestamp: Timestamp,
    code: Option<i32>,
}

impl StatusEntryView {
    fn new(action_id: ActionId, entry: &StatusEntry) -> Self {
        Self {
            id: action_id.0 * ENTRY_IDS_PER_ACTION + entry.number,
            entry_type: entry.entry_type,
            messages: entry.format_messages(),
            reported_at: entry.reported_at,
            timestamp: entry.feedback.timestamp.unwrap_or(entry.reported_at),
            code: entry.feedback.code,
        }
    }
}

#[derive(Deserialize, IntoParams)]
struct ForceQuery {
    /// Force-quit an action in status `canceling`, without waiting for the device's feedback.
    force: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ActionChange {
    /// Must be `forced`.
    force_type: ActionType,
}

async fn respond_with_actions(
    request: &ApiRequest,
    controller_id: Option<String>,
    query: &ListQuery,
    detail: &DetailQuery,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page = request
        .call_service(move |app, actor| {
            actions::list_actions(app, actor, controller_id.as_deref(), &list_params)
        })
        .await?;
    request.respond_with_page::<ActionView>(page, detail.to_detail_level())
}

async fn respond_with_action(request: &ApiRequest, action: ActionRef) -> Result<HttpResponse> {
    let details =
        request.call_service(move |app, actor| actions::get_action(app, actor, &action)).await?;
    request.respond_ok(&ActionView::new(details, &request.build_view_context(), DetailLevel::Full))
}

/// List actions, newest first.
#[utoipa::path(tag = "Actions", params(ListQuery, DetailQuery), responses((status = 200, body = Paged<ActionView>)))]
#[get("/actions")]
async fn list_actions(
    request: ApiRequest,
    query: Query<ListQuery>,
    detail: Query<DetailQuery>,
) -> Result<HttpResponse> {
    respond_with_actions(&request, None, &query, &detail).await
}

/// List a target's actions, newest first.
#[utoipa::path(tag = "Actions", params(ListQuery, DetailQuery), responses((status = 200, body = Paged<ActionView>)))]
#[get("/targets/{targetId}/actions")]
async fn list_target_actions(
    request: ApiRequest,
    id: Path<String>,
    query: Query<ListQuery>,
    detail: Query<DetailQuery>,
) -> Result<HttpResponse> {
    respond_with_actions(&request, Some(id.into_inner()), &query, &detail).await
}

/// Read an action.
#[utoipa::path(tag = "Actions", responses((status = 200, body = ActionView)))]
#[get("/actions/{actionId}")]
async fn get_action(request: ApiRequest, path: Path<ActionPath>) -> Result<HttpResponse> {
    respond_with_action(&request, path.into()).await
}

/// Read a target's action.
#[utoipa::path(tag = "Actions", responses((status = 200, body = ActionView)))]
#[get("/targets/{targetId}/actions/{actionId}")]
async fn get_target_action(request: ApiRequest, path: Path<ActionPath>) -> Result<HttpResponse> {
    respond_with_action(&request, path.into()).await
}

/// Cancel an action. A pending retry ends immediately; otherwise the device must confirm.
#[utoipa::path(tag = "Actions", params(ForceQuery), responses((status = 204)))]
#[delete("/targets/{targetId}/actions/{actionId}")]
async fn cancel_action(
    request: ApiRequest,
    path: Path<ActionPath>,
    query: Query<ForceQuery>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            actions::cancel_action(app, actor, &path.into(), query.force == Some(true))
        })
        .await
        .map(|_| respond_no_content(()))
}

/// Change an action's `forceType` to `forced`.
#[utoipa::path(tag = "Actions", request_body = ActionChange, responses((status = 200, body = ActionView)))]
#[put("/targets/{targetId}/actions/{actionId}")]
async fn force_action(
    request: ApiRequest,
    path: Path<ActionPath>,
    body: Body<ActionChange>,
) -> Result<HttpResponse> {
    if body.0.force_type != ActionType::Forced {
        return Err(DomainError::invalid_field("forceType", "can only be changed to forced").into());
    }
    let details = request
        .call_service(move |app, actor| actions::force_action(app, actor, &path.into()))
        .await?;
    request.respond_ok(&ActionView::new(details, &request.build_view_context(), DetailLevel::Full))
}

/// Confirm or deny an action on behalf of the device.
#[utoipa::path(tag = "Actions", request_body = ConfirmationFeedback, responses((status = 204)))]
#[put("/targets/{targetId}/actions/{actionId}/confirmation")]
async fn confirm_action(
    request: ApiRequest,
    path: Path<ActionPath>,
    body: Body<ConfirmationFeedback>,
) -> Result<HttpResponse> {
    let (confirmed, details) = body.0.into_parts();
    request
        .call_service(move |app, actor| {
            actions::confirm_action(app, actor, &path.into(), confirmed, &details)
        })
        .await
        .map(respond_no_content)
}

/// List an action's status history, newest first. The last 1000 entries are kept.
#[utoipa::path(tag = "Actions", params(ListQuery), responses((status = 200, body = Paged<StatusEntryView>)))]
#[get("/targets/{targetId}/actions/{actionId}/status")]
async fn list_action_status(
    request: ApiRequest,
    path: Path<ActionPath>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let (id, list_params) = (path.action_id, query.to_list_params()?);
    let page = request
        .call_service(move |app, actor| {
            actions::list_status_history(app, actor, &path.into(), &list_params)
        })
        .await?;
    request.respond_ok(&Paged::from_page(page, |entry| StatusEntryView::new(id, &entry)))
}
