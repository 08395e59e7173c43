//! Authentication with HTTP Basic credentials or an API token.

use crate::domain::error::{DomainError, ErrorKind};
use crate::http::body::get_header_text;
use crate::http::{AppState, proxy_headers};
use crate::service::auth::{self, tokens};
use crate::service::{Actor, Result};
use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpRequest};
use base64::prelude::{BASE64_STANDARD, Engine};

/// Middleware that authenticates every request of a scope, so that no handler can omit the check.
pub async fn require_user(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    match authenticate_user(request.request()).await {
        Ok(actor) => {
            request.extensions_mut().insert(actor);
            next.call(request).await
        }
        Err(error) => {
            let mut response = request.error_response(error);
            if response.status() == StatusCode::UNAUTHORIZED {
                let challenge = header::HeaderValue::from_static("Basic realm=\"hawkBit\"");
                response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
            }
            Ok(response)
        }
    }
}

async fn authenticate_user(request: &HttpRequest) -> Result<Actor> {
    let app = &AppState::from_request(request).app;
    let (scheme, value) = get_header_text(request, header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .unwrap_or_default();
    let credentials = scheme.eq_ignore_ascii_case("Basic").then_some(value.trim());
    let credentials = credentials
        .and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    let token = match credentials.as_deref().and_then(|credentials| credentials.split_once(':')) {
        // Clients that support only HTTP Basic send the API token as the password.
        Some((_, password)) if tokens::is_token(password) => password.to_owned(),
        Some((username, password)) => {
            return auth::authenticate_password(
                app,
                username,
                password,
                proxy_headers::resolve_client_address(request),
            )
            .await;
        }
        None if scheme.eq_ignore_ascii_case("Bearer") => value.trim().to_owned(),
        None => {
            let message =
                "Send a user name and password with HTTP Basic, or an API token as a Bearer token.";
            return Err(DomainError::new(ErrorKind::Unauthenticated, message).into());
        }
    };
    app.spawn_blocking_limited(move |app| tokens::authenticate_token(app, &token)).await
}
