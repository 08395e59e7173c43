//! API tokens.

use super::*;

/// Creates the user `operator` and returns a client that authenticates with that user's token.
fn create_operator_token_client(server: &Server) -> Client {
    let operator = create_user_client(server, "operator");
    let created = operator.post("/tokens", json!({"name": "a"})).assert_status(201);
    create_bearer_client(&operator, &created)
}

/// Creates a `metrics` token for `admin` that expires in 10 minutes. Returns the response body.
fn create_metrics_token(server: &Server) -> Value {
    let token = json!({"name": "a", "role": "metrics", "expiresAt": get_epoch_millis() + 600_000});
    server.api.post("/tokens", token).assert_status(201)
}

fn get_metrics_status(server: &Server, token_response: &Value) -> u16 {
    create_bearer_client(&server.api, token_response).get(&format!("{}/metrics", server.url)).status
}

#[test]
fn token_authenticates_as_bearer_or_password_until_revoked() {
    let server = Server::start_binary();
    let created = server.api.post("/tokens", json!({"name": "pipeline"})).assert_status(201);
    let secret = created["token"].as_str().unwrap();
    let clients =
        [create_bearer_client(&server.api, &created), server.api.with_basic_auth("any", secret)];

    for client in &clients {
        assert_json_contains(
            &client.get("/userinfo").assert_status(200),
            json!({"username": "admin", "role": "admin"}),
        );
    }
    assert!(!server.api.get("/tokens").to_text().contains(secret));
    server.database.execute_sql(&format!("DELETE FROM api_tokens WHERE token_hash = '{secret}'"));
    clients[0].get("/userinfo").assert_status(200);

    server.api.delete(&format!("/tokens/{}", created["id"])).assert_status(204);
    for client in &clients {
        client.get("/userinfo").assert_error(401, UNAUTHENTICATED);
    }
    assert!(
        !server.read_log().contains(secret) && !server.api.get("/audit").to_text().contains(secret)
    );
}

#[test]
fn operator_cannot_create_token_for_higher_role_or_other_user() {
    let server = Server::start();
    let operator = create_user_client(&server, "operator");
    operator
        .post("/tokens", json!({"name": "a", "role": "admin"}))
        .assert_error(400, CONSTRAINT_VIOLATION);
    operator.post("/tokens", json!({"name": "a", "user": "admin"})).assert_error(403, FORBIDDEN);
}

#[test]
fn token_cannot_create_tokens_or_change_password() {
    let server = Server::start();
    let token_client = create_operator_token_client(&server);

    token_client.post("/tokens", json!({"name": "b"})).assert_error(403, FORBIDDEN);
    token_client
        .put("/userinfo/password", json!({"password": "another-password"}))
        .assert_error(403, FORBIDDEN);
}

#[test]
fn demoting_or_deleting_user_applies_to_token() {
    let server = Server::start();
    let token_client = create_operator_token_client(&server);
    token_client.post("/targets", json!([])).assert_status(201);

    server.api.put("/users/operator", json!({"role": "viewer"})).assert_status(200);
    token_client.post("/targets", json!([])).assert_error(403, FORBIDDEN);
    server.api.delete("/users/operator").assert_status(204);
    token_client.get("/targets").assert_error(401, UNAUTHENTICATED);
}

#[test]
fn viewer_cannot_list_or_revoke_token_of_other_user() {
    let server = Server::start();
    let viewer = create_user_client(&server, "viewer");
    let created = create_metrics_token(&server);

    assert_eq!(viewer.get("/tokens").assert_status(200)["total"], 0);
    viewer.delete(&format!("/tokens/{}", created["id"])).assert_error(404, NOT_FOUND);
    assert_eq!(get_metrics_status(&server, &created), 200);
}

#[test]
fn expired_token_returns_401() {
    let server = Server::start();
    let created = create_metrics_token(&server);
    assert_eq!(get_metrics_status(&server, &created), 200);

    server
        .database
        .execute_sql(&format!("UPDATE api_tokens SET expires_at = {}", get_epoch_millis() - 1));

    assert_eq!(get_metrics_status(&server, &created), 401);
}
