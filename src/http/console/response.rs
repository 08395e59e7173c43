//! Console responses: pages, redirects, error pages and their common headers.

use super::assets;
use super::form::{Form, build_url};
use super::session::{ConsoleRequest, build_cookie_header};
use super::widgets::Icon;
use crate::domain::auth::DEFAULT_TENANT;
use crate::domain::error::ErrorKind;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use crate::domain::validation::truncate_text;
use crate::http::AppState;
use crate::http::content_negotiation::find_accepted_type;
use crate::service::{Actor, App, Error, Result};
use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use anyhow::anyhow;
use askama::Template;

const DEFAULT_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The cookie with the flash message: `+` for success or `-` for an error, then the text.
const FLASH_COOKIE: &str = "harrier_notice";

/// The path, title and icon of each navigation section.
const SECTIONS: [(&str, &str, Icon); 7] = [
    ("", "Overview", Icon::Overview),
    ("failures", "Failures", Icon::Warning),
    ("rollouts", "Rollouts", Icon::Rollout),
    ("auto-assignments", "Auto-assignments", Icon::Automatic),
    ("targets", "Targets", Icon::Target),
    ("releases", "Releases", Icon::Release),
    ("settings", "Settings", Icon::Settings),
];

/// A template that is rendered as the body of the page layout.
pub trait Page: Template {
    /// Whether the browser refreshes the page's content periodically.
    const AUTO_REFRESH: bool = false;

    /// Returns the path of the page's navigation section, and the page's title.
    fn get_section_and_title(&self) -> (&'static str, String);
}

#[derive(Template)]
#[template(path = "layout.html")]
struct Layout<'a> {
    root_path: String,
    section: &'a str,
    title: String,
    user: Option<&'a Actor>,
    theme: &'static str,
    flash_message: Option<(bool, String)>,
    auto_refresh: bool,
    now: Timestamp,
    asset_version: &'a str,
    body: String,
}

impl From<askama::Error> for Error {
    fn from(error: askama::Error) -> Self {
        Self::new_internal(anyhow!(error).context("template"))
    }
}

/// Returns the console's root path, relative to the path of `request`.
fn compute_root_path(request: &HttpRequest) -> String {
    format!("./{}", "../".repeat(request.uri().path().matches('/').count().saturating_sub(1)))
}

pub fn render_fragment(content: &impl Template) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().content_type("text/html; charset=utf-8").body(content.render()?))
}

pub fn render_page<P: Page>(
    request: &HttpRequest,
    user: Option<&Actor>,
    page: &P,
) -> Result<HttpResponse> {
    // A background request must not consume the flash message intended for the next navigation.
    let flash = request
        .cookie_0_18(FLASH_COOKIE)
        .filter(|_| !request.headers().contains_key("X-Background"));
    let theme = request.cookie_0_18("harrier_theme");
    let (section, title) = page.get_section_and_title();
    let mut response = render_fragment(&Layout {
        root_path: compute_root_path(request),
        section,
        title,
        user,
        theme: ["light", "dark"]
            .into_iter()
            .find(|name| theme.as_ref().is_some_and(|theme| theme.value() == *name))
            .unwrap_or("system"),
        flash_message: flash
            .as_ref()
            .and_then(|flash| flash.value().split_at_checked(1))
            .map(|(prefix, text)| (prefix == "+", text.to_owned())),
        auto_refresh: P::AUTO_REFRESH,
        now: AppState::from_request(request).app.now(),
        asset_version: &assets::VERSION,
        body: page.render()?,
    })?;
    if flash.is_some() {
        response
            .headers_mut()
            .append(header::SET_COOKIE, build_cookie_header(request, FLASH_COOKIE, None)?);
    }
    Ok(response)
}

pub fn build_redirect(request: &HttpRequest, path: &str) -> HttpResponse {
    HttpResponse::SeeOther()
        .insert_header((header::LOCATION, format!("{}{path}", compute_root_path(request))))
        .finish()
}

/// The redirect path and the flash message after a successful form submission.
pub struct FlashRedirect(pub String, pub String);

impl ConsoleRequest {
    pub fn render_page(&self, content: &impl Page) -> Result<HttpResponse> {
        render_page(&self.http_request, Some(&self.actor), content)
    }

    fn redirect_with_flash(&self, path: &str, prefix: char, message: &str) -> Result<HttpResponse> {
        let mut response = build_redirect(&self.http_request, path);
        let flash = format!("{prefix}{}", truncate_text(message, 300));
        response.headers_mut().append(
            header::SET_COOKIE,
            build_cookie_header(&self.http_request, FLASH_COOKIE, Some(&flash))?,
        );
        Ok(response)
    }

    /// Runs `operation` and redirects to `redirect_path`, with its success message or domain error
    /// as the flash message.
    pub async fn execute_command(
        &self,
        redirect_path: String,
        operation: impl FnOnce(&App, &Actor) -> Result<String> + Send + 'static,
    ) -> Result<HttpResponse> {
        match self.run_blocking(operation).await {
            Ok(message) => self.redirect_with_flash(&redirect_path, '+', &message),
            Err(Error::Domain(error)) => {
                self.redirect_with_flash(&redirect_path, '-', &error.to_string())
            }
            Err(error) => Err(error),
        }
    }

    /// Runs `operation` on `form` and redirects. On a domain error, calls `render_form` with the
    /// submitted values and the error.
    pub async fn submit_form(
        &self,
        form: Form,
        operation: impl FnOnce(&App, &Actor, &Form) -> Result<FlashRedirect> + Send + 'static,
        render_form: impl AsyncFnOnce(&Self, Form) -> Result<HttpResponse>,
    ) -> Result<HttpResponse> {
        let submitted_form = form.clone();
        match self.run_blocking(move |app, actor| operation(app, actor, &submitted_form)).await {
            Ok(FlashRedirect(path, message)) => self.redirect_with_flash(&path, '+', &message),
            Err(error) => {
                render_form_error(form, error, async |form| render_form(self, form).await).await
            }
        }
    }
}

/// Calls `render_form` with `error` attached to `form`, and sets the error's HTTP status.
/// Propagates any error other than `Error::Domain`.
pub async fn render_form_error(
    mut form: Form,
    error: Error,
    render_form: impl AsyncFnOnce(Form) -> Result<HttpResponse>,
) -> Result<HttpResponse> {
    let Error::Domain(rejection) = &error else { return Err(error) };
    form.set_error(rejection.clone());
    let mut response = render_form(form).await?;
    // Send 403 instead of 401, whose required challenge would open the browser's login dialog.
    *response.status_mut() = Some(error.status_code())
        .filter(|status| *status != StatusCode::UNAUTHORIZED)
        .unwrap_or(StatusCode::FORBIDDEN);
    Ok(response)
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    title: &'static str,
    message: &'a str,
}

impl Page for ErrorPage<'_> {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("error", self.title.to_owned())
    }
}

/// Converts `error` to a sign-in redirect or an HTML error page. Returns `None` for other errors
/// if the client does not accept `text/html`, so that it receives the API's error body.
fn build_error_response(request: &HttpRequest, error: &Error) -> Option<HttpResponse> {
    let message = match error {
        Error::Domain(error) if error.kind == ErrorKind::Unauthenticated => {
            let next = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
            return Some(build_redirect(
                request,
                &build_url("sign-in", &[("next", &next.map_or("", |next| &next.as_str()[1..]))]),
            ));
        }
        _ if find_accepted_type(request, &["text/html"]).is_none() => return None,
        _ => error.to_public_message(),
    };
    let status = error.status_code();
    let mut response = render_page(
        request,
        None,
        &ErrorPage { title: status.canonical_reason().unwrap_or("Error"), message: &message },
    )
    .ok()?;
    *response.status_mut() = status;
    Some(response)
}

pub async fn finalize_response(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let mut response = next.call(request).await?;
    let error = response.response().error().and_then(|error| error.as_error::<Error>());
    if let Some(error_response) =
        error.and_then(|error| build_error_response(response.request(), error))
    {
        response = response.into_response(error_response);
    }
    for (name, value) in DEFAULT_HEADERS {
        if !response.headers().contains_key(&name) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
    }
    Ok(response)
}
