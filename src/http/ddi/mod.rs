//! hawkBit's Direct Device Integration API.

mod actions;
mod artifacts;
mod feedback;
mod poll;

use super::body::{self, get_header_text};
use super::links::{Url, encode_segment};
use super::route_registry::RouteRegistry;
use super::{AppState, content_negotiation, proxy_headers};
use crate::domain::error::{DomainError, ErrorKind};
use crate::service::device::{AuthenticatedDevice, Credential, RegisteredDevice};
use crate::service::{Error, Result};
use actix_web::dev::{HttpServiceFactory, Payload};
use actix_web::http::{StatusCode, header};
use actix_web::web::scope;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse};
use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub use feedback::ConfirmationFeedback;

pub const PATH_PREFIX: &str = "/{tenant}/controller/v1/{controllerId}";

pub fn build_scope() -> impl HttpServiceFactory {
    scope(PATH_PREFIX).configure(|config| register_routes(&mut RouteRegistry::Server(config)))
}

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    // Routes are matched in registration order, so the most frequently requested come first.
    registry
        .add_handler(poll::get_controller_base)
        .add_handler(actions::post_deployment_feedback)
        .add_handler(actions::get_deployment)
        .add_handler(artifacts::download_artifact)
        .add_handler(poll::put_config_data)
        .add_handler(poll::get_confirmation_base)
        .add_handler(poll::activate_auto_confirm)
        .add_handler(poll::deactivate_auto_confirm)
        .add_handler(actions::get_confirmation)
        .add_handler(actions::post_confirmation_feedback)
        .add_handler(actions::get_cancellation)
        .add_handler(actions::post_cancellation_feedback)
        .add_handler(actions::get_installed_base)
        .add_handler(actions::put_installed_base)
        .add_handler(artifacts::list_artifacts);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DevicePath {
    tenant: String,
    controller_id: String,
}

async fn authenticate_device(request: &HttpRequest) -> Result<AuthenticatedDevice> {
    let token = match get_header_text(request, header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
    {
        Some(("TargetToken", token)) => Some(Credential::TargetToken(token.trim())),
        Some(("GatewayToken", token)) => Some(Credential::GatewayToken(token.trim())),
        _ => None,
    };
    let DevicePath { tenant, controller_id } = parse_path(request)?;
    let certificate = proxy_headers::get_client_certificate(request)
        .filter(|(subject, _)| *subject == controller_id);
    let certificate = certificate.as_ref().map(|(_, issuers)| Credential::Certificate(issuers));
    let credentials: Vec<Credential<'_>> = token.into_iter().chain(certificate).collect();
    if credentials.is_empty() {
        let message = "Send Authorization: TargetToken <token>, or GatewayToken <token>.";
        return Err(DomainError::new(ErrorKind::Unauthenticated, message).into());
    }
    AuthenticatedDevice::authenticate(
        Arc::clone(&AppState::from_request(request).app),
        &tenant,
        controller_id,
        &credentials,
    )
    .await
}

fn parse_path<T: DeserializeOwned>(request: &HttpRequest) -> Result<T> {
    let to_path_error = |error| {
        DomainError::new(
            ErrorKind::MalformedRequest,
            format!("The URL's path cannot be read: {error}."),
        )
        .into()
    };
    request.match_info().load().map_err(to_path_error)
}

/// A request from an authenticated device. The body is read only after authentication.
pub struct DeviceRequest {
    device: RegisteredDevice,
    http_request: HttpRequest,
    payload: Payload,
}

impl FromRequest for DeviceRequest {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (http_request, payload) = (request.clone(), payload.take());
        Box::pin(async move {
            Ok(Self {
                device: authenticate_device(&http_request).await?.require_target()?,
                http_request,
                payload,
            })
        })
    }
}

impl DeviceRequest {
    /// Authenticates a request that counts as a poll, and registers an unknown target.
    async fn authenticate_and_register_target(http_request: HttpRequest) -> Result<Self> {
        Ok(Self {
            device: authenticate_device(&http_request).await?.get_or_create_target().await?,
            http_request,
            payload: Payload::None,
        })
    }

    fn parse_path<T: DeserializeOwned>(&self) -> Result<T> {
        parse_path(&self.http_request)
    }

    /// Parses any non-CBOR body as JSON, because devices often send an incorrect `Content-Type`.
    async fn read_body<T: DeserializeOwned>(&mut self) -> Result<T> {
        let bytes = body::read_body(&self.http_request, self.payload.take()).await?;
        let value =
            if self.http_request.content_type() == content_negotiation::CBOR && !bytes.is_empty() {
                ciborium::de::from_reader_with_recursion_limit(&bytes[..], 128)
                    .map_err(body::build_body_error)?
            } else {
                let text = String::from_utf8_lossy(&bytes);
                body::parse_json(text.as_bytes())
                    .or_else(|error| feedback::parse_unescaped_feedback(&text).ok_or(error))?
            };
        Ok(body::deserialize_value(value)?)
    }

    fn build_base_url(&self) -> Url {
        let (tenant, id) = (
            encode_segment(self.device.tenant_name()),
            encode_segment(self.device.controller_id()),
        );
        proxy_headers::resolve_base_url(&self.http_request)
            .join(format_args!("{tenant}/controller/v1/{id}"))
    }

    fn respond_ok(&self, body: &impl Serialize) -> Result<HttpResponse> {
        content_negotiation::build_negotiated_response(&self.http_request, StatusCode::OK, body)
    }
}

/// Builds an empty 200 response. Clients treat any other status, including 204, as a failure.
fn build_ok_response(_: ()) -> HttpResponse {
    HttpResponse::Ok().finish()
}
