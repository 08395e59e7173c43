//! User management, and the current user's information and password.

use super::extractors::{Body, RequireAdmin, RequireRole, RequireViewer, respond_no_content};
use super::pagination::{ListQuery, Paged};
use crate::domain::audit::AuditFields;
use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::user::User;
use crate::http::links::{Links, Url, encode_segment};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::auth::users::{self, NewUser, UserUpdate};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

const PERMISSION_RESOURCES: [&str; 7] = [
    "TARGET",
    "TARGET_TYPE",
    "SOFTWARE_MODULE",
    "SOFTWARE_MODULE_TYPE",
    "DISTRIBUTION_SET",
    "DISTRIBUTION_SET_TYPE",
    "ROLLOUT",
];

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(get_user_info)
        .add_handler(change_password)
        .add_handler(list_users)
        .add_handler(create_user)
        .add_handler(get_user)
        .add_handler(update_user)
        .add_handler(delete_user);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[schema(as = User)]
struct UserView {
    name: String,
    role: Role,
    /// The generated password, if one was generated. It is returned only in this response.
    password: Option<String>,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl UserView {
    fn new(user: User, password: Option<String>, api_url: &Url) -> Self {
        let links = Links::default().with_link(
            "self",
            api_url.build_link(format_args!("users/{}", encode_segment(&user.name))),
        );
        Self { name: user.name, role: user.role, password, audit: user.audit, links }
    }
}

#[derive(Serialize, ToSchema)]
struct UserInfo {
    tenant: String,
    username: String,
    role: Role,
    /// The hawkBit permission names that correspond to `role`.
    permissions: Vec<String>,
}

fn list_permissions(role: Role) -> Vec<String> {
    let combine = |verbs: &[&str], resources: &[&str]| -> Vec<String> {
        verbs
            .iter()
            .flat_map(|verb| resources.iter().map(move |resource| format!("{verb}_{resource}")))
            .collect()
    };
    let (write_verbs, configuration) = (["CREATE", "UPDATE", "DELETE"], ["TENANT_CONFIGURATION"]);
    let grants = [
        (Role::Viewer, combine(&["READ"], &PERMISSION_RESOURCES)),
        (Role::Viewer, combine(&["READ"], &["SOFTWARE_MODULE_ARTIFACT", configuration[0]])),
        (Role::Operator, combine(&write_verbs, &PERMISSION_RESOURCES)),
        (Role::Operator, combine(&["READ"], &["TARGET_SECURITY_TOKEN", "GATEWAY_SECURITY_TOKEN"])),
        (Role::Operator, combine(&["HANDLE"], &["ROLLOUT"])),
        (Role::Admin, combine(&["APPROVE"], &["ROLLOUT"])),
        (Role::Admin, combine(&write_verbs, &configuration)),
    ];
    grants
        .into_iter()
        .filter(|(min_role, _)| role >= *min_role)
        .flat_map(|(_, names)| names)
        .collect()
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PasswordChange {
    password: String,
}

/// Read the authenticated user's name, tenant, role and permissions.
#[utoipa::path(tag = "Access", responses((status = 200, body = UserInfo)))]
#[get("/userinfo")]
async fn get_user_info(RequireRole(request): RequireViewer) -> Result<HttpResponse> {
    let actor = request.actor();
    request.respond_ok(&UserInfo {
        tenant: actor.tenant_name.clone(),
        username: actor.name.clone(),
        role: actor.role,
        permissions: list_permissions(actor.role),
    })
}

/// Change the current user's password. Requires password authentication, not an API token.
#[utoipa::path(tag = "Access", request_body = PasswordChange, responses((status = 204)))]
#[put("/userinfo/password")]
async fn change_password(
    RequireRole(request): RequireViewer,
    body: Body<PasswordChange>,
) -> Result<HttpResponse> {
    if request.actor().token_name.is_some() {
        return Err(DomainError::new(
            ErrorKind::Forbidden,
            "Authenticate with the current password, not with an API token.",
        )
        .into());
    }
    request
        .call_service(|app, actor| users::change_own_password(app, actor, body.0.password))
        .await
        .map(respond_no_content)
}

/// List users.
#[utoipa::path(tag = "Access", params(ListQuery), responses((status = 200, body = Paged<UserView>)))]
#[get("/users")]
async fn list_users(
    RequireRole(request): RequireAdmin,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page =
        request.call_service(move |app, actor| users::list_users(app, actor, &list_params)).await?;
    request.respond_ok(&Paged::from_page(page, |user| UserView::new(user, None, &request.api_url)))
}

/// Create a user.
#[utoipa::path(tag = "Access", request_body = NewUser, responses((status = 201, body = UserView)))]
#[post("/users")]
async fn create_user(
    RequireRole(request): RequireAdmin,
    body: Body<NewUser>,
) -> Result<HttpResponse> {
    let (user, password) =
        request.call_service(|app, actor| users::create_user(app, actor, body.0)).await?;
    request.respond_created(&UserView::new(user, password, &request.api_url))
}

/// Read a user.
#[utoipa::path(tag = "Access", responses((status = 200, body = UserView)))]
#[get("/users/{userName}")]
async fn get_user(RequireRole(request): RequireAdmin, name: Path<String>) -> Result<HttpResponse> {
    let user = request.call_service(move |app, actor| users::get_user(app, actor, &name)).await?;
    request.respond_ok(&UserView::new(user, None, &request.api_url))
}

/// Change a user's role or password.
#[utoipa::path(tag = "Access", request_body = UserUpdate, responses((status = 200, body = UserView)))]
#[put("/users/{userName}")]
async fn update_user(
    RequireRole(request): RequireAdmin,
    name: Path<String>,
    body: Body<UserUpdate>,
) -> Result<HttpResponse> {
    let (user, password) = request
        .call_service(move |app, actor| users::update_user(app, actor, &name, body.0))
        .await?;
    request.respond_ok(&UserView::new(user, password, &request.api_url))
}

/// Delete a user, including the user's sessions and API tokens.
#[utoipa::path(tag = "Access", responses((status = 204)))]
#[delete("/users/{userName}")]
async fn delete_user(
    RequireRole(request): RequireAdmin,
    name: Path<String>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| users::delete_user(app, actor, &name))
        .await
        .map(respond_no_content)
}
