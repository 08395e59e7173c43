//! Sign-in, sign-out, and the authentication, role and origin checks of console requests.

use super::form::Form;
use super::response::{self, Page};
use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::string_enum::StringEnum;
use crate::http::body::{self, get_header_text};
use crate::http::{AppState, proxy_headers, request_context};
use crate::service::auth::{self, sessions};
use crate::service::{Actor, App, Error, Result};
use actix_web::cookie_0_18::{Cookie, SameSite};
use actix_web::dev::Payload;
use actix_web::http::Method;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::{self, ServiceConfig};
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, get, post};
use anyhow::anyhow;
use askama::Template;
use futures_util::TryFutureExt;
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;
use tokio::sync::OnceCell;

const SESSION_COOKIE: &str = "harrier_session";
/// Size limit of the sign-in body, the only body read without authentication. It allows for a
/// long URL in the `next` input.
const MAX_SIGN_IN_BYTES: usize = 64 << 10;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_sign_in).service(create_session).service(delete_session);
}

/// An authenticated request. Handlers can obtain an [`Actor`] only through this extractor, so
/// the origin, session and role checks always run.
pub struct ConsoleRequest {
    pub actor: Actor,
    pub http_request: HttpRequest,
}

impl FromRequest for ConsoleRequest {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        Box::pin(Self::authenticate_request(
            request.clone(),
            request_context::get_required_role(request),
        ))
    }
}

/// An extractor that requires at least the role `ROLE`, regardless of the HTTP method.
pub struct RequireRole<const ROLE: u8>(pub ConsoleRequest);
pub type Viewer = RequireRole<{ Role::Viewer as u8 }>;
pub type Admin = RequireRole<{ Role::Admin as u8 }>;

impl<const ROLE: u8> FromRequest for RequireRole<ROLE> {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        Box::pin(
            ConsoleRequest::authenticate_request(request.clone(), Role::ALL[usize::from(ROLE)])
                .map_ok(Self),
        )
    }
}

impl ConsoleRequest {
    pub(super) async fn authenticate_request(
        http_request: HttpRequest,
        required_role: Role,
    ) -> Result<Self> {
        validate_origin(&http_request)?;
        let actor = find_session_actor(&http_request)
            .await?
            .ok_or_else(|| DomainError::new(ErrorKind::Unauthenticated, "Sign in."))?;
        actor.role.require_role(required_role)?;
        Ok(Self { actor, http_request })
    }

    pub fn app_state(&self) -> &AppState {
        AppState::from_request(&self.http_request)
    }

    pub async fn run_blocking<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&App, &Actor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        request_context::call_service(&self.actor, &self.http_request, operation).await
    }
}

/// The result of a request's session lookup, shared by its concurrently running extractors.
#[derive(Clone, Default)]
struct SessionCache(Rc<OnceCell<Option<Actor>>>);

/// Returns the user of the session cookie, querying the database at most once per request.
async fn find_session_actor(request: &HttpRequest) -> Result<Option<Actor>> {
    let cache = request.extensions_mut().get_or_insert_with(SessionCache::default).clone();
    let load_actor = || {
        let token = get_session_token(request);
        AppState::from_request(request)
            .app
            .spawn_blocking_limited(move |app| sessions::authenticate_session(app, &token))
    };
    cache.0.get_or_try_init(load_actor).await.cloned()
}

fn get_session_token(request: &HttpRequest) -> String {
    request.cookie_0_18(SESSION_COOKIE).map(|cookie| cookie.value().to_owned()).unwrap_or_default()
}

/// Prevents CSRF: rejects a request other than GET unless its `Sec-Fetch-Site` or `Origin` header
/// shows that it is same-origin. Page scripts cannot set either header.
fn validate_origin(request: &HttpRequest) -> Result<(), DomainError> {
    // Browsers send `Sec-Fetch-Site` only over TLS and to loopback.
    let is_same_origin = match (
        get_header_text(request, "Sec-Fetch-Site"),
        get_header_text(request, header::ORIGIN),
    ) {
        _ if request.method() == Method::GET => true,
        (Some(fetch_site), _) => fetch_site == "same-origin",
        (None, Some(origin)) => {
            let public_url = AppState::from_request(request)
                .public_url
                .as_deref()
                .and_then(|url| url::Url::parse(url).ok());
            origin
                .split_once("://")
                .is_some_and(|(_, host)| Some(host) == proxy_headers::get_request_host(request))
                || public_url.is_some_and(|url| url.origin().ascii_serialization() == origin)
        }
        (None, None) => false,
    };
    let message = "The request's origin does not match the console's origin. Behind a proxy, set --public-url.";
    if is_same_origin { Ok(()) } else { Err(DomainError::new(ErrorKind::CrossSite, message)) }
}

/// Builds the `Set-Cookie` header value for `name`. A `value` of `None` removes the cookie.
pub fn build_cookie_header(
    request: &HttpRequest,
    name: &str,
    value: Option<&str>,
) -> Result<HeaderValue> {
    let is_https = get_header_text(request, header::ORIGIN)
        .is_some_and(|origin| origin.starts_with("https://"));
    let builder = Cookie::build((name, value.unwrap_or_default()))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax);
    let mut cookie = builder.secure(is_https).build();
    if value.is_none() {
        cookie.make_removal();
    }
    HeaderValue::try_from(cookie.encoded().to_string())
        .map_err(|error| Error::new_internal(anyhow!(error).context("cookie")))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    form: Form,
}

impl Page for SignInPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("sign-in", "Sign in".into())
    }
}

#[get("/sign-in")]
async fn show_sign_in(request: HttpRequest, form: Form) -> Result<HttpResponse> {
    response::render_page(&request, None, &SignInPage { form })
}

#[post("/sign-in", name = "sign_in")]
async fn create_session(request: HttpRequest, payload: web::Payload) -> Result<HttpResponse> {
    let bytes =
        body::read_body_with_limit(&request, payload.into_inner(), MAX_SIGN_IN_BYTES).await?;
    validate_origin(&request)?;
    let form = Form::from_urlencoded(&bytes)?;
    request_context::record_audit_details(&request, &form.to_audit_json());
    let app = &AppState::from_request(&request).app;
    let session_creation = async {
        let actor = auth::authenticate_password(
            app,
            form.get_value("user").trim(),
            form.get_value("password"),
            proxy_headers::resolve_client_address(&request),
        )
        .await?;
        let (actor, previous_token) = (
            request_context::attach_request_context(&actor, &request),
            get_session_token(&request),
        );
        app.spawn_blocking_limited(move |app| {
            sessions::create_session(app, &actor, &previous_token)
        })
        .await
    };
    let token = match session_creation.await {
        Ok(token) => token,
        Err(error) => {
            return response::render_form_error(form, error, async |form| {
                response::render_page(&request, None, &SignInPage { form })
            })
            .await;
        }
    };
    let mut response = response::build_redirect(
        &request,
        &resolve_console_path(form.get_value("next")).unwrap_or_default(),
    );
    response
        .headers_mut()
        .append(header::SET_COOKIE, build_cookie_header(&request, SESSION_COOKIE, Some(&token))?);
    Ok(response)
}

/// Resolves `link` against the console's root as a browser would, and returns the relative path.
/// Returns `None` if the result is outside the console, which prevents an open redirect.
fn resolve_console_path(link: &str) -> Option<String> {
    const ROOT: &str = "http://host/console/";
    let resolved = url::Url::parse(ROOT).ok()?.join(link).ok()?;
    resolved.as_str().strip_prefix(ROOT).map(str::to_owned)
}

#[post("/sign-out", name = "sign_out")]
async fn delete_session(RequireRole(request): Viewer) -> Result<HttpResponse> {
    let token = get_session_token(&request.http_request);
    request.run_blocking(move |app, _| sessions::delete_session(app, &token)).await?;
    let mut response = response::build_redirect(&request.http_request, "sign-in");
    response.headers_mut().append(
        header::SET_COOKIE,
        build_cookie_header(&request.http_request, SESSION_COOKIE, None)?,
    );
    Ok(response)
}
