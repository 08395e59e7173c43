//! The page that lists and manages a tenant's users.

use super::{GeneratedSecret, ROLE_OPTIONS, SettingsTabs, build_unpaginated_params, parse_role};
use crate::domain::string_enum::StringEnum;
use crate::domain::user::User;
use crate::http::console::form::Form;
use crate::http::console::response::{Page, render_form_error};
use crate::http::console::session::{Admin, ConsoleRequest, RequireRole};
use crate::http::console::widgets::Cell;
use crate::http::links::encode_segment;
use crate::service::Result;
use crate::service::auth::users::{self, NewUser, UserUpdate, UserWithPassword};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(list_users)
        .service(create_user)
        .service(change_role)
        .service(reset_password)
        .service(delete_user);
}

#[derive(Template)]
#[template(path = "admin/users.html")]
struct UsersPage {
    tabs: SettingsTabs,
    users: Vec<User>,
    secret: Option<GeneratedSecret>,
    form: Form,
}

impl Page for UsersPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("settings", "Users".into())
    }
}

async fn render_users_page(
    request: &ConsoleRequest,
    form: Form,
    secret: Option<GeneratedSecret>,
) -> Result<HttpResponse> {
    let users = request
        .run_blocking(|app, actor| users::list_users(app, actor, &build_unpaginated_params()))
        .await?
        .items;
    request.render_page(&UsersPage {
        tabs: SettingsTabs::new(request, "users"),
        users,
        secret,
        form,
    })
}

async fn render_password_result(
    request: &ConsoleRequest,
    form: Form,
    result: Result<UserWithPassword>,
) -> Result<HttpResponse> {
    match result {
        Ok((user, password)) => {
            let secret = password.map(|secret| GeneratedSecret {
                description: format!("The password of {}", user.name),
                secret,
            });
            render_users_page(request, Form::default(), secret).await
        }
        Err(error) => {
            render_form_error(form, error, async |form| {
                render_users_page(request, form, None).await
            })
            .await
        }
    }
}

#[get("/users")]
async fn list_users(RequireRole(request): Admin) -> Result<HttpResponse> {
    render_users_page(&request, Form::default(), None).await
}

#[post("/users")]
async fn create_user(RequireRole(request): Admin, form: Form) -> Result<HttpResponse> {
    let new_user = parse_role(&form).map(|role| NewUser {
        name: form.get_value("name").trim().into(),
        role,
        password: None,
    });
    render_password_result(
        &request,
        form,
        request.run_blocking(|app, actor| users::create_user(app, actor, new_user?)).await,
    )
    .await
}

#[post("/users/{name}/role")]
async fn change_role(
    RequireRole(request): Admin,
    name: Path<String>,
    form: Form,
) -> Result<HttpResponse> {
    let redirect_path = if *name == request.actor.name { "settings" } else { "users" };
    let operation = move |app: &_, actor: &_| {
        let (user, _) = users::update_user(
            app,
            actor,
            &name,
            UserUpdate { role: Some(parse_role(&form)?), ..UserUpdate::default() },
        )?;
        Ok(format!("{name} now has the role {}.", user.role.as_str()))
    };
    request.execute_command(redirect_path.into(), operation).await
}

#[post("/users/{name}/password")]
async fn reset_password(RequireRole(request): Admin, name: Path<String>) -> Result<HttpResponse> {
    let change = UserUpdate { reset_password: Some(true), ..UserUpdate::default() };
    render_password_result(
        &request,
        Form::default(),
        request.run_blocking(move |app, actor| users::update_user(app, actor, &name, change)).await,
    )
    .await
}

#[post("/users/{name}/delete")]
async fn delete_user(RequireRole(request): Admin, name: Path<String>) -> Result<HttpResponse> {
    request
        .execute_command("users".into(), move |app, actor| {
            users::delete_user(app, actor, &name).map(|()| format!("{name} is deleted."))
        })
        .await
}
