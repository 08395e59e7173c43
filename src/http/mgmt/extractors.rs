//! Request extractors of the management API: the authorized user and the JSON body.

use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::string_enum::StringEnum;
use crate::http::links::Url;
use crate::http::{AppState, body, content_negotiation, proxy_headers, request_context};
use crate::service::idempotency::IdempotencyKey;
use crate::service::{Actor, App, Error, Result};
use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse};
use anyhow::anyhow;
use futures_util::future::{LocalBoxFuture, Ready, ready};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use utoipa::IntoParams;

const MAX_IDEMPOTENCY_KEY_LENGTH: usize = 255;

/// An authenticated request. GET and HEAD require the `Viewer` role, other methods `Operator`.
pub struct ApiRequest {
    actor: Actor,
    pub http_request: HttpRequest,
    /// The base URL of the management API, ending in `/rest/v1`.
    pub api_url: Url,
}

/// Extracts an [`ApiRequest`] that requires at least `ROLE`, regardless of the HTTP method.
pub struct RequireRole<const ROLE: u8>(pub ApiRequest);
pub type RequireViewer = RequireRole<{ Role::Viewer as u8 }>;
pub type RequireAdmin = RequireRole<{ Role::Admin as u8 }>;
pub type RequireAnyRole = RequireRole<{ Role::Metrics as u8 }>;

impl FromRequest for ApiRequest {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::authorize_request(request, request_context::get_required_role(request)))
    }
}

impl<const ROLE: u8> FromRequest for RequireRole<ROLE> {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(ApiRequest::authorize_request(request, Role::ALL[usize::from(ROLE)]).map(Self))
    }
}

impl ApiRequest {
    fn authorize_request(request: &HttpRequest, required_role: Role) -> Result<Self> {
        let actor = request.extensions().get::<Actor>().cloned();
        let actor = actor.ok_or_else(|| {
            Error::new_internal(anyhow!("a route is outside the authenticated scope"))
        })?;
        actor.role.require_role(required_role)?;
        Ok(Self {
            actor,
            http_request: request.clone(),
            api_url: proxy_headers::resolve_base_url(request).join("rest/v1"),
        })
    }

    pub fn state(&self) -> &AppState {
        AppState::from_request(&self.http_request)
    }

    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub async fn call_service<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&App, &Actor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        request_context::call_service(&self.actor, &self.http_request, operation).await
    }

    pub fn respond_ok(&self, body: &impl Serialize) -> Result<HttpResponse> {
        content_negotiation::build_negotiated_response(&self.http_request, StatusCode::OK, body)
    }

    pub fn respond_created(&self, body: &impl Serialize) -> Result<HttpResponse> {
        content_negotiation::build_negotiated_response(
            &self.http_request,
            StatusCode::CREATED,
            body,
        )
    }
}

pub fn respond_no_content(_: ()) -> HttpResponse {
    HttpResponse::NoContent().finish()
}

/// A JSON request body. `Body<Option<T>>` also accepts an empty body.
pub struct Body<T>(pub T);

/// A JSON request body, with the request's `Idempotency-Key` if present.
pub struct IdempotentBody<T>(pub T, pub Option<IdempotencyKey>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Header)]
pub struct IdempotencyHeader {
    /// Repeating the key within 24 hours returns the first response and has no further effect.
    #[serde(rename = "Idempotency-Key")]
    _key: Option<String>,
}

async fn read_json_body(request: &HttpRequest, payload: Payload) -> Result<Value, DomainError> {
    let bytes = body::read_body(request, payload).await?;
    // CSRF protection: a cross-site form can send cached Basic credentials, but not JSON.
    let media_type = request.content_type().to_ascii_lowercase();
    if !bytes.is_empty() && media_type != "application/json" && !media_type.ends_with("+json") {
        return Err(DomainError::new(
            ErrorKind::MediaType,
            "Send the body with Content-Type: application/json.",
        ));
    }
    body::parse_json(&bytes).inspect(|body| request_context::record_audit_details(request, body))
}

/// Deserializes `value`. As in hawkBit, a single object is accepted where an array is expected, and
/// a missing field is reported as a constraint violation.
pub fn deserialize_body<T: DeserializeOwned>(value: Value) -> Result<T, DomainError> {
    let expects_array =
        || T::deserialize(json!({})).is_err_and(|error| error.to_string().ends_with("a sequence"));
    let value = if value.is_object() && expects_array() { json!([value]) } else { value };
    body::deserialize_value(value).map_err(|error| match error.to_string() {
        message if !message.contains("missing field") => error,
        message if message.contains("maintenanceWindow") => {
            DomainError::new(ErrorKind::InvalidWindow, message)
        }
        message => DomainError::new(ErrorKind::Invalid, message),
    })
}

fn parse_idempotency_key(
    request: &HttpRequest,
    body: &Value,
) -> Result<Option<IdempotencyKey>, DomainError> {
    let Some(header) = request.headers().get("Idempotency-Key") else { return Ok(None) };
    let key = header
        .to_str()
        .ok()
        .filter(|key| (1..=MAX_IDEMPOTENCY_KEY_LENGTH).contains(&key.len()))
        .ok_or_else(|| {
            DomainError::new(
                ErrorKind::Invalid,
                format!(
                    "Idempotency-Key must have 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} ASCII characters."
                ),
            )
        })?;
    let fingerprint =
        hex::encode(Sha256::digest(format!("{} {} {body}", request.method(), request.uri())));
    Ok(Some(IdempotencyKey { key: key.to_owned(), fingerprint }))
}

impl<T: DeserializeOwned> FromRequest for Body<T> {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        Box::pin(
            async move { Ok(Self(deserialize_body(read_json_body(&request, payload).await?)?)) },
        )
    }
}

impl<T: DeserializeOwned> FromRequest for IdempotentBody<T> {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        Box::pin(async move {
            let value = read_json_body(&request, payload).await?;
            let key = parse_idempotency_key(&request, &value)?;
            Ok(Self(deserialize_body(value)?, key))
        })
    }
}
