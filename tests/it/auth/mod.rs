//! Users, roles, API tokens, tenants and the audit log.

mod audit_log;
mod cli;
mod console;
mod proxies;
mod route_permissions;
mod tenants;
mod tokens;
mod users;

use crate::support::PASSWORD;
use crate::support::fleet::*;

const FORBIDDEN: &str = "insufficientPermission";
const UNAUTHENTICATED: &str = "unauthenticated";

/// Creates a user whose name and role are both `role`, and returns a client for that user.
fn create_user_client(server: &Server, role: &str) -> Client {
    server
        .api
        .post("/users", json!({"name": role, "role": role, "password": PASSWORD}))
        .assert_status(201);
    server.api.with_basic_auth(role, PASSWORD)
}

/// Creates the tenant `OTHER` and returns a client for its `admin` user.
fn create_other_tenant(server: &Server) -> Client {
    let created = server.api.post("/tenants", json!({"name": "other", "password": PASSWORD}));
    server.api.with_basic_auth(created.assert_status(201)["login"].as_str().unwrap(), PASSWORD)
}

fn create_bearer_client(api: &Client, token_response: &Value) -> Client {
    api.with_header(
        "Authorization",
        &format!("Bearer {}", token_response["token"].as_str().unwrap()),
    )
}
