//! Device API endpoints for deployments, cancellations, confirmations and their feedback.

use super::artifacts::Chunk;
use super::feedback::{ConfirmationFeedback, Feedback};
use super::{DeviceRequest, build_ok_response};
use crate::domain::action::spec::HandlingType;
use crate::domain::ids::AttemptId;
use crate::domain::string_enum::StringEnum;
use crate::service::Result;
use crate::service::device::DeploymentResource;
use actix_web::web::Query;
use actix_web::{HttpResponse, get, post, put};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const MAX_HISTORY_MESSAGES: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ActionPath {
    action_id: AttemptId,
}

impl DeviceRequest {
    fn parse_attempt_id(&self) -> Result<AttemptId> {
        Ok(self.parse_path::<ActionPath>()?.action_id)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct HistoryQuery {
    /// The number of action history messages to include, at most 100.
    action_history: Option<i64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct DeploymentBase {
    /// The id of this attempt.
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deployment: Option<Deployment>,
    /// Replaces `deployment` while the action is waiting for confirmation.
    #[serde(skip_serializing_if = "Option::is_none")]
    confirmation: Option<Deployment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    action_history: Option<ActionHistory>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Deployment {
    download: HandlingType,
    update: HandlingType,
    /// `available` or `unavailable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    maintenance_window: Option<&'static str>,
    chunks: Vec<Chunk>,
}

#[derive(Serialize, ToSchema)]
struct ActionHistory {
    status: String,
    messages: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Cancellation {
    id: String,
    cancel_action: CancelAction,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CancelAction {
    stop_id: String,
}

#[derive(Deserialize, ToSchema)]
struct InstalledSet {
    name: String,
    version: String,
}

async fn respond_with_deployment(
    request: &DeviceRequest,
    stage: DeploymentResource,
    query: &HistoryQuery,
) -> Result<HttpResponse> {
    let message_count = usize::try_from(query.action_history.unwrap_or(0))
        .map_or(MAX_HISTORY_MESSAGES, |count| count.min(MAX_HISTORY_MESSAGES));
    let details =
        request.device.get_deployment(stage, request.parse_attempt_id()?, message_count).await?;
    let instructions = details.instructions;
    let content = Some(Deployment {
        download: instructions.download,
        update: instructions.update,
        maintenance_window: instructions
            .window_open
            .map(|is_open| if is_open { "available" } else { "unavailable" }),
        chunks: details.set.modules.iter().map(|module| Chunk::new(module, request)).collect(),
    });
    let (deployment, confirmation) =
        if stage == DeploymentResource::Confirmation { (None, content) } else { (content, None) };
    let action_history = details.history.map(|history| ActionHistory {
        status: history.status.as_str().to_ascii_uppercase(),
        messages: history.messages,
    });
    request.respond_ok(&DeploymentBase {
        id: details.id.to_string(),
        deployment,
        confirmation,
        action_history,
    })
}

/// Get the deployment to install.
#[utoipa::path(params(HistoryQuery), responses((status = 200, body = DeploymentBase)))]
#[get("/deploymentBase/{actionId}")]
pub async fn get_deployment(
    request: DeviceRequest,
    query: Query<HistoryQuery>,
) -> Result<HttpResponse> {
    respond_with_deployment(&request, DeploymentResource::Deployment, &query).await
}

/// Send progress or result feedback. Late or duplicate feedback also returns 200.
#[utoipa::path(operation_id = "deployment_feedback", request_body = Feedback, responses((status = 200)))]
#[post("/deploymentBase/{actionId}/feedback", name = "deployment_feedback")]
pub async fn post_deployment_feedback(mut request: DeviceRequest) -> Result<HttpResponse> {
    let feedback: Feedback = request.read_body().await?;
    request
        .device
        .submit_feedback(request.parse_attempt_id()?, feedback.into())
        .await
        .map(build_ok_response)
}

/// Get a cancellation request.
#[utoipa::path(responses((status = 200, body = Cancellation)))]
#[get("/cancelAction/{actionId}")]
pub async fn get_cancellation(request: DeviceRequest) -> Result<HttpResponse> {
    let id = request.parse_attempt_id()?;
    request.device.fetch_cancellation(id).await?;
    request.respond_ok(&Cancellation {
        id: id.to_string(),
        cancel_action: CancelAction { stop_id: id.to_string() },
    })
}

/// Accept or reject a cancellation request.
#[utoipa::path(operation_id = "cancellation_feedback", request_body = Feedback, responses((status = 200)))]
#[post("/cancelAction/{actionId}/feedback", name = "cancellation_feedback")]
pub async fn post_cancellation_feedback(mut request: DeviceRequest) -> Result<HttpResponse> {
    let feedback: Feedback = request.read_body().await?;
    request
        .device
        .submit_cancel_feedback(request.parse_attempt_id()?, feedback.into())
        .await
        .map(build_ok_response)
}

/// Get a deployment that is waiting for confirmation.
#[utoipa::path(params(HistoryQuery), responses((status = 200, body = DeploymentBase)))]
#[get("/confirmationBase/{actionId}")]
pub async fn get_confirmation(
    request: DeviceRequest,
    query: Query<HistoryQuery>,
) -> Result<HttpResponse> {
    respond_with_deployment(&request, DeploymentResource::Confirmation, &query).await
}

/// Confirm or deny an update.
#[utoipa::path(operation_id = "confirmation_feedback", request_body = ConfirmationFeedback, responses((status = 200)))]
#[post("/confirmationBase/{actionId}/feedback", name = "confirmation_feedback")]
pub async fn post_confirmation_feedback(mut request: DeviceRequest) -> Result<HttpResponse> {
    let (confirmed, details) = request.read_body::<ConfirmationFeedback>().await?.into_parts();
    request
        .device
        .submit_confirmation(request.parse_attempt_id()?, confirmed, details)
        .await
        .map(build_ok_response)
}

/// Get the deployment of an action that has ended.
#[utoipa::path(operation_id = "get_installed", params(HistoryQuery), responses((status = 200, body = DeploymentBase)))]
#[get("/installedBase/{actionId}", name = "get_installed")]
pub async fn get_installed_base(
    request: DeviceRequest,
    query: Query<HistoryQuery>,
) -> Result<HttpResponse> {
    respond_with_deployment(&request, DeploymentResource::Installed, &query).await
}

/// Report the installed distribution set.
#[utoipa::path(operation_id = "put_installed", request_body = InstalledSet, responses(
    (status = 201, description = "Recorded."),
    (status = 200, description = "The set was already recorded, or the target has an active action."),
))]
#[put("/installedBase", name = "put_installed")]
pub async fn put_installed_base(mut request: DeviceRequest) -> Result<HttpResponse> {
    let InstalledSet { name, version } = request.read_body().await?;
    let is_recorded = request.device.record_installed_set(name, version).await?;
    Ok(if is_recorded { HttpResponse::Created() } else { HttpResponse::Ok() }.finish())
}
