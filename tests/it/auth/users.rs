//! Users, roles and passwords.

use super::*;

#[test]
fn role_change_applies_to_next_request() {
    let server = Server::start();
    let operator = create_user_client(&server, "operator");
    operator.post("/targets", json!([{"controllerId": "a"}])).assert_status(201);
    assert_json_contains(
        &server.api.get("/targets/a").assert_status(200),
        json!({"createdBy": "operator"}),
    );

    server.api.put("/users/operator", json!({"role": "viewer"})).assert_status(200);
    assert_message_contains(
        &operator.delete("/targets/a").assert_error(403, FORBIDDEN),
        "operator",
    );
}

#[test]
fn password_change_applies_to_next_request() {
    let server = Server::start();
    let operator = create_user_client(&server, "operator");
    operator.get("/targets").assert_status(200);

    let reset =
        server.api.put("/users/operator", json!({"resetPassword": true})).assert_status(200);
    operator.get("/targets").assert_error(401, UNAUTHENTICATED);
    let reset_password_client =
        operator.with_basic_auth("operator", reset["password"].as_str().unwrap());
    reset_password_client
        .put("/userinfo/password", json!({"password": PASSWORD}))
        .assert_status(204);
    reset_password_client.get("/targets").assert_error(401, UNAUTHENTICATED);
    operator.get("/targets").assert_status(200);
}

#[test]
fn user_deletion_applies_to_next_request() {
    let server = Server::start();
    let operator = create_user_client(&server, "operator");
    operator.get("/targets").assert_status(200);

    server.api.delete("/users/operator").assert_status(204);
    operator.get("/targets").assert_error(401, UNAUTHENTICATED);
}

#[test]
fn last_admin_cannot_be_deleted_or_demoted() {
    let server = Server::start();

    server.api.delete("/users/admin").assert_error(409, "user.lastAdmin");
    server.api.put("/users/admin", json!({"role": "viewer"})).assert_error(409, "user.lastAdmin");

    server.api.post("/users", json!({"name": "second", "role": "admin"})).assert_status(201);
    server.api.delete("/users/admin").assert_status(204);
}

#[test]
fn invalid_user_is_rejected_with_cause() {
    let server = Server::start();
    let create_user = |overrides: Value| {
        server.api.post("/users", merge_json(json!({"name": "a", "role": "viewer"}), overrides))
    };

    create_user(json!({"name": "ADMIN"})).assert_error(409, ALREADY_EXISTS);
    for name in ["", "a:b", "OTHER\\a", "system", "command-line", "a\0"] {
        assert_message_contains(
            &create_user(json!({"name": name})).assert_error(400, CONSTRAINT_VIOLATION),
            "name",
        );
    }
    assert_message_contains(
        &create_user(json!({"password": "short"})).assert_error(400, CONSTRAINT_VIOLATION),
        "10 to",
    );
    assert_message_contains(
        &create_user(json!({"role": "root"})).assert_error(400, BODY_NOT_READABLE),
        "viewer",
    );
    assert_eq!(get_total_count(&server, "/users"), 1);
}

#[test]
fn operator_can_read_security_tokens_and_viewer_cannot() {
    let server = Server::start();
    let device = server.create_device("dev");
    let key = "/system/configs/authentication.gatewaytoken.key";
    server.api.put(key, json!({"value": "shared"})).assert_status(204);
    let (viewer, operator) =
        (create_user_client(&server, "viewer"), create_user_client(&server, "operator"));

    assert_eq!(operator.get("/targets/dev").assert_status(200)["securityToken"], device.token);
    assert_eq!(operator.get(key).assert_status(200)["value"], "shared");
    assert_eq!(viewer.get("/targets/dev").assert_status(200).get("securityToken"), None);
    viewer.get(key).assert_error(403, FORBIDDEN);
}
