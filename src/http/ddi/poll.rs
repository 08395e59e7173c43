//! Device API endpoints for polling, target attributes and auto-confirmation.

use super::{DeviceRequest, build_ok_response};
use crate::domain::action::spec::{DeploymentInstructions, HandlingType};
use crate::domain::attributes::AttributeUpdate;
use crate::domain::ids::AttemptId;
use crate::domain::poll_instruction::PollInstruction;
use crate::domain::time::{Timestamp, format_hms_duration};
use crate::http::auto_confirm::AutoConfirmState;
use crate::http::links::{Link, Links, Url};
use crate::http::proxy_headers;
use crate::service::Result;
use crate::service::device::PollResult;
use crate::service::targets::AutoConfirmInput;
use actix_web::{HttpRequest, HttpResponse, get, post, put};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
struct ControllerBase {
    config: ControllerConfig,
    #[serde(rename = "_links", skip_serializing_if = "Links::is_empty")]
    links: Links,
}

#[derive(Serialize, ToSchema)]
struct ControllerConfig {
    polling: PollingConfig,
}

#[derive(Serialize, ToSchema)]
struct PollingConfig {
    /// The interval until the next poll, as `HH:MM:SS`.
    sleep: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ConfirmationBase {
    auto_confirm: AutoConfirmState,
    #[serde(rename = "_links")]
    links: Links,
}

async fn process_poll(http_request: HttpRequest) -> Result<(DeviceRequest, PollResult)> {
    let client_address = proxy_headers::resolve_client_address(&http_request);
    let request = DeviceRequest::authenticate_and_register_target(http_request).await?;
    let poll_result = request.device.handle_poll(client_address).await?;
    Ok((request, poll_result))
}

/// Builds the `deploymentBase` link. Its `c` parameter changes whenever `instructions` change.
fn build_deployment_link(url: &Url, id: AttemptId, instructions: DeploymentInstructions) -> Link {
    let change_tag = 1
        + u8::from(instructions.download == HandlingType::Attempt)
        + 2 * u8::from(instructions.update == HandlingType::Skip)
        + 4 * u8::from(instructions.window_open == Some(false));
    url.build_link(format_args!("deploymentBase/{id}?c={change_tag}"))
}

/// Builds the link for `instruction`. The deployment link has a query string and the cancel link
/// has none, because clients depend on that when parsing them.
fn build_instruction_links(
    url: &Url,
    instruction: Option<&PollInstruction>,
    now: Timestamp,
) -> Links {
    let links = Links::default();
    match instruction {
        Some(PollInstruction::Confirm(id)) => links.with_link(
            "confirmationBase",
            url.build_link(format_args!("confirmationBase/{id}?c=1")),
        ),
        Some(PollInstruction::Cancel(id)) => {
            links.with_link("cancelAction", url.build_link(format_args!("cancelAction/{id}")))
        }
        Some(PollInstruction::Install { id, action, schedule, .. }) => links.with_link(
            "deploymentBase",
            build_deployment_link(url, *id, schedule.compute_instructions(*action, now)),
        ),
        Some(PollInstruction::AwaitResult { id, .. }) => links.with_link(
            "deploymentBase",
            build_deployment_link(url, *id, DeploymentInstructions::SKIP),
        ),
        Some(PollInstruction::Wait { .. } | PollInstruction::Held) | None => links,
    }
}

/// Poll for the pending action. With a gateway token, the first poll creates the target.
#[utoipa::path(operation_id = "poll", responses((status = 200, body = ControllerBase)))]
#[get("", name = "poll")]
pub async fn get_controller_base(http_request: HttpRequest) -> Result<HttpResponse> {
    let (request, poll_result) = process_poll(http_request).await?;
    let url = request.build_base_url();
    let links = build_instruction_links(&url, poll_result.instruction.as_ref(), poll_result.now)
        .with_optional_link(
            "installedBase",
            poll_result
                .installed_attempt
                .map(|id| url.build_link(format_args!("installedBase/{id}"))),
        )
        .with_optional_link(
            "configData",
            poll_result.request_attributes.then(|| url.build_link("configData")),
        );
    request.respond_ok(&ControllerBase {
        config: ControllerConfig {
            polling: PollingConfig { sleep: format_hms_duration(poll_result.sleep) },
        },
        links,
    })
}

/// Update the target's attributes.
#[utoipa::path(request_body = AttributeUpdate, responses((status = 200)))]
#[put("/configData")]
pub async fn put_config_data(mut request: DeviceRequest) -> Result<HttpResponse> {
    let update = request.read_body().await?;
    request.device.update_attributes(update).await.map(build_ok_response)
}

/// Get the auto-confirmation state. This request counts as a poll.
#[utoipa::path(responses((status = 200, body = ConfirmationBase)))]
#[get("/confirmationBase")]
pub async fn get_confirmation_base(http_request: HttpRequest) -> Result<HttpResponse> {
    let (request, poll_result) = process_poll(http_request).await?;
    let auto_confirm = request.device.get_auto_confirm().await?;
    let toggle_relation =
        if auto_confirm.is_some() { "deactivateAutoConfirm" } else { "activateAutoConfirm" };
    let (url, pending_confirmation) = (
        request.build_base_url(),
        poll_result
            .instruction
            .filter(|instruction| matches!(instruction, PollInstruction::Confirm(_))),
    );
    let links = build_instruction_links(&url, pending_confirmation.as_ref(), poll_result.now)
        .with_link(toggle_relation, url.join("confirmationBase").build_link(toggle_relation));
    request.respond_ok(&ConfirmationBase { auto_confirm: auto_confirm.into(), links })
}

/// Activate auto-confirmation for pending and future actions.
#[utoipa::path(request_body = Option<AutoConfirmInput>, responses((status = 200)))]
#[post("/confirmationBase/activateAutoConfirm")]
pub async fn activate_auto_confirm(mut request: DeviceRequest) -> Result<HttpResponse> {
    let input: Option<AutoConfirmInput> = request.read_body().await?;
    request.device.set_auto_confirm(Some(input.unwrap_or_default())).await.map(build_ok_response)
}

/// Deactivate auto-confirmation.
#[utoipa::path(responses((status = 200)))]
#[post("/confirmationBase/deactivateAutoConfirm")]
pub async fn deactivate_auto_confirm(request: DeviceRequest) -> Result<HttpResponse> {
    request.device.set_auto_confirm(None).await.map(build_ok_response)
}
