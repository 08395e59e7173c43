//! The pages for the current user's account, users, tenants and the audit log.

mod account;
mod audit_log;
mod tenants;
mod users;

use crate::domain::auth::Role;
use crate::domain::error::DomainError;
use crate::domain::pagination::ListParams;
use crate::domain::string_enum::StringEnum;
use crate::http::console::form::Form;
use crate::http::console::session::ConsoleRequest;
use actix_web::web::ServiceConfig;
use askama::Template;
use askama::filters::HtmlSafe;

const ROLE_OPTIONS: [(&str, &str); 4] = [
    ("viewer", "Viewer: read-only, without access to tokens"),
    ("operator", "Operator: also assigns, retries and rolls out"),
    ("admin", "Admin: also approves, configures and manages users"),
    ("metrics", "Metrics: only scrapes /metrics"),
];

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .configure(account::register_routes)
        .configure(users::register_routes)
        .configure(tenants::register_routes)
        .configure(audit_log::register_routes);
}

/// The heading of the settings pages, with a tab for each page that the user's role permits.
#[derive(Template)]
#[template(path = "admin/tabs.html")]
pub struct SettingsTabs {
    active_path: &'static str,
    pages: Vec<(&'static str, &'static str)>,
}

impl HtmlSafe for SettingsTabs {}

impl SettingsTabs {
    pub fn new(request: &ConsoleRequest, active_path: &'static str) -> Self {
        let is_admin = request.actor.role == Role::Admin;
        let pages = [
            (is_admin, "settings", "General"),
            (is_admin, "users", "Users"),
            (request.actor.require_global_role(Role::Admin).is_ok(), "tenants", "Tenants"),
            (is_admin, "audit", "Audit log"),
            (true, "account", "Account and API tokens"),
        ];
        Self {
            active_path,
            pages: pages
                .into_iter()
                .filter(|(is_allowed, ..)| *is_allowed)
                .map(|(_, path, name)| (path, name))
                .collect(),
        }
    }
}

/// A generated password or token. It is shown only in the response to the creating request,
/// and never put in a URL or cookie.
#[derive(Template)]
#[template(path = "admin/secret.html")]
struct GeneratedSecret {
    description: String,
    secret: String,
}

impl HtmlSafe for GeneratedSecret {}

fn parse_role(form: &Form) -> Result<Role, DomainError> {
    Role::parse(form.get_value("role")).ok_or_else(|| {
        DomainError::invalid_field("role", "must be viewer, operator, admin or metrics")
    })
}

/// Returns list parameters for up to 10,000 rows. User and token lists are not paginated.
fn build_unpaginated_params() -> ListParams {
    ListParams::from_limit(10_000)
}
