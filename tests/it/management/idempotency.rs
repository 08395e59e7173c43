//! The `Idempotency-Key` header.

use crate::support::helpers::*;

#[test]
fn replayed_request_returns_stored_response_without_side_effects() {
    let server = Server::start();
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let assert_idempotent = |path: &str, body: Value| {
        let api = server.api.with_header("Idempotency-Key", path);
        let first_response = api.post(path, body.clone()).assert_status(200);
        // After a failure, the same request without a key would take effect again.
        fail_next_attempt(&device);
        let actions_before = server.api.get("/actions").assert_status(200);
        assert_eq!(api.post(path, body).assert_status(200), first_response, "{path}");
        assert_eq!(server.api.get("/actions").assert_status(200), actions_before, "{path}");
        first_response
    };
    assert_idempotent("/targets/dev/assignedDS", json!({"id": set}));
    let assignment_result = assert_idempotent(
        &format!("/distributionsets/{set}/assignedTargets"),
        json!([{"id": "dev"}]),
    );
    let action = &assignment_result["assignedActions"][0]["id"];
    assert_idempotent(&format!("/actions/{action}/retry"), Value::Null);
    assert_idempotent("/actions/retry", json!({"ids": [action], "spreadSeconds": 0}));
}

#[test]
fn reused_key_with_different_request_returns_422() {
    let server = Server::start();
    let set = server.create_release("1");
    let (first_action, second_action) = (
        create_failed_action(&server, "a", set, json!({})).1,
        create_failed_action(&server, "b", set, json!({})).1,
    );
    let api = server.api.with_header("Idempotency-Key", "key");
    api.post(&format!("/actions/{first_action}/retry"), Value::Null).assert_status(200);
    api.post(&format!("/actions/{first_action}/retry"), json!({"reason": "other"}))
        .assert_status(422);
    api.post(&format!("/actions/{second_action}/retry"), Value::Null).assert_status(422);
    api.post("/targets/b/assignedDS", json!({"id": set})).assert_status(422);
    assert_eq!(get_total_count(&server, "/targets/b/actions?q=active==true"), 0);
}

#[test]
fn rejected_request_does_not_consume_key() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let (api, path) =
        (server.api.with_header("Idempotency-Key", "key"), format!("/actions/{action}/retry"));
    api.post(&path, Value::Null).assert_status(409);
    fail_next_attempt(&device);
    assert_eq!(api.post(&path, Value::Null).assert_status(200)["retry"]["retryCount"], 1);
}

#[test]
fn concurrent_requests_with_same_key_return_same_response() {
    let server = Server::start();
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let post_concurrently = |path: &str, body: Value| {
        let api = server.api.with_header("Idempotency-Key", path);
        let responses = run_concurrently(6, || api.post(path, body.clone()).assert_status(200));
        assert!(
            responses.iter().all(|response| *response == responses[0]),
            "{path}: {responses:?}"
        );
        fail_next_attempt(&device);
        responses[0].clone()
    };
    let action = get_integer(
        &post_concurrently("/targets/dev/assignedDS", json!({"id": set}))["assignedActions"][0]["id"],
    );
    post_concurrently(&format!("/actions/{action}/retry"), Value::Null);
    assert_eq!(
        post_concurrently("/actions/retry", json!({"q": "status==error", "spreadSeconds": 0}))["retried"],
        1
    );
    assert_eq!(server.get_action(action)["retry"]["retryCount"], 2);
}

#[test]
fn key_persists_across_restart_and_expires_after_24_hours() {
    let mut server = Server::start_binary();
    let device = server.create_device("dev");
    let action = server.assign_set(&device, server.create_release("1"), json!({}));
    let retry_and_get_count = |server: &Server| {
        let api = server.api.with_header("Idempotency-Key", "key");
        api.post(&format!("/actions/{action}/retry"), Value::Null).assert_status(200)["retry"]["retryCount"].clone()
    };
    let backdate_keys = |server: &Server, hours: i64| {
        let millis = hours * 3_600_000;
        server.database.execute_sql(&format!(
            "UPDATE idempotency_keys SET created_at = created_at - {millis}"
        ));
    };
    fail_next_attempt(&device);
    assert_eq!(retry_and_get_count(&server), 1);
    fail_next_attempt(&device);
    server.kill();
    backdate_keys(&server, 23);
    server.restart();
    assert_eq!(retry_and_get_count(&server), 1);
    backdate_keys(&server, 2);
    assert_eq!(retry_and_get_count(&server), 2);
}
