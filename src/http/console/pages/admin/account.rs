//! The account page: the current user's password and API tokens.

use super::{GeneratedSecret, ROLE_OPTIONS, SettingsTabs, build_unpaginated_params, parse_role};
use crate::domain::api_token::Token;
use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind, validate_range};
use crate::domain::ids::TokenId;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::DAY;
use crate::http::console::form::Form;
use crate::http::console::response::{FlashRedirect, Page, render_form_error};
use crate::http::console::session::{ConsoleRequest, RequireRole, Viewer};
use crate::http::console::widgets::Cell;
use crate::http::proxy_headers;
use crate::service::auth::tokens::{self, NewToken};
use crate::service::auth::{self, users};
use crate::service::{Error, Result};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(show_account)
        .service(create_token)
        .service(revoke_token)
        .service(change_password);
}

#[derive(Template)]
#[template(path = "admin/account.html")]
struct AccountPage {
    tabs: SettingsTabs,
    roles: Vec<(&'static str, &'static str)>,
    tokens: Vec<Token>,
    secret: Option<GeneratedSecret>,
    token_form: Form,
    password_form: Form,
}

impl Page for AccountPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("settings", "Account".into())
    }
}

async fn load_account_page(request: &ConsoleRequest) -> Result<AccountPage> {
    Ok(AccountPage {
        tabs: SettingsTabs::new(request, "account"),
        roles: ROLE_OPTIONS
            .into_iter()
            .filter(|(role, _)| Role::parse(role) <= Some(request.actor.role))
            .collect(),
        tokens: request
            .run_blocking(|app, actor| tokens::list_tokens(app, actor, &build_unpaginated_params()))
            .await?
            .items,
        secret: None,
        token_form: Form::default(),
        password_form: Form::default(),
    })
}

#[get("/account")]
async fn show_account(request: ConsoleRequest) -> Result<HttpResponse> {
    request.render_page(&load_account_page(&request).await?)
}

#[post("/account")]
async fn create_token(RequireRole(request): Viewer, form: Form) -> Result<HttpResponse> {
    let submitted_form = form.clone();
    let creation = request.run_blocking(move |app, actor| {
        let days = submitted_form
            .parse_optional_value::<i64>("days")?
            .map(|days| validate_range("days", days, 1..=3650))
            .transpose()?;
        let expires_at = days.map(|days| app.now() + days * DAY);
        tokens::create_token(
            app,
            actor,
            NewToken {
                name: submitted_form.get_value("name").trim().into(),
                role: Some(parse_role(&submitted_form)?),
                expires_at,
                user: None,
            },
        )
    });
    match creation.await {
        Ok((token, secret)) => {
            let secret = Some(GeneratedSecret {
                description: format!("The token {}", token.fields.name),
                secret,
            });
            request.render_page(&AccountPage { secret, ..load_account_page(&request).await? })
        }
        Err(error) => {
            render_form_error(form, error, async |token_form| {
                request
                    .render_page(&AccountPage { token_form, ..load_account_page(&request).await? })
            })
            .await
        }
    }
}

#[post("/tokens/{id}/revoke")]
async fn revoke_token(RequireRole(request): Viewer, id: Path<TokenId>) -> Result<HttpResponse> {
    request
        .execute_command("account".into(), move |app, actor| {
            tokens::revoke_token(app, actor, *id).map(|()| "The token is revoked.".into())
        })
        .await
}

#[post("/account/password")]
async fn change_password(RequireRole(request): Viewer, form: Form) -> Result<HttpResponse> {
    let (login, client_address) = (
        format!("{}\\{}", request.actor.tenant_name, request.actor.name),
        proxy_headers::resolve_client_address(&request.http_request),
    );
    let authentication = auth::authenticate_password(
        &request.app_state().app,
        &login,
        form.get_value("presentPassword"),
        client_address,
    )
    .await
    .map_err(|error| match error {
        Error::Domain(error) if error.kind == ErrorKind::Unauthenticated => {
            DomainError::invalid_field("presentPassword", "is incorrect").into()
        }
        other => other,
    });
    let operation = move |app: &_, actor: &_, form: &Form| {
        authentication?;
        users::change_own_password(app, actor, form.get_value("password").into())?;
        Ok(FlashRedirect(
            "sign-in".into(),
            "The password is changed. Sign in with the new one.".into(),
        ))
    };
    let render_form = async |request: &ConsoleRequest, submitted_form: Form| {
        request.render_page(&AccountPage {
            password_form: submitted_form
                .with_value("presentPassword", "")
                .with_value("password", ""),
            ..load_account_page(request).await?
        })
    };
    request.submit_form(form, operation, render_form).await
}
