//! The content and search of the audit log.

use super::*;

fn search_audit_log(server: &Server, query: &str) -> Value {
    server.api.get_with_query("/audit", &[("q", query), ("sort", "id:ASC")]).assert_status(200)
}

#[test]
fn audit_log_retains_user_and_operation_after_action_deletion() {
    let server = Server::start();
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let operator = create_user_client(&server, "operator");
    let token_client = create_bearer_client(
        &operator,
        &operator.post("/tokens", json!({"name": "nightly"})).assert_status(201),
    );
    let action = server.assign_set(&device, set, json!({}));
    fail_next_attempt(&device);
    token_client
        .post(&format!("/actions/{action}/retry"), json!({"reason": "Disk cleared"}))
        .assert_status(200);
    operator.delete(&format!("/targets/dev/actions/{action}")).assert_status(204);
    send_cancel_feedback(
        &device,
        device.poll_link_id("cancelAction").unwrap(),
        "closed",
        "success",
    )
    .assert_status(200);
    operator.delete(&format!("/actions/{action}")).assert_status(204);
    server.api.delete("/targets/dev").assert_status(204);

    let entries = search_audit_log(&server, &format!("action=={action}"));

    assert_eq!(
        collect_field(&entries, "user"),
        json!(["admin", "operator", "operator", "operator"])
    );
    assert_eq!(entries, search_audit_log(&server, &format!("target==dev;distributionSet=={set}")));
    assert_eq!(
        collect_field(&search_audit_log(&server, "operation==create_set*"), "path"),
        json!(["POST /rest/v1/distributionsets"])
    );
    let retry_entry = server.api.get(get_href(&entries["content"][1], "self")).assert_status(200);
    assert_json_contains(
        &retry_entry,
        json!({
            "operation": "retry_action", "token": "nightly", "address": "127.0.0.1",
            "details": r#"{"reason":"Disk cleared"}"#,
            "actions": [{"id": action, "controllerId": "dev", "distributionSetId": set}],
        }),
    );
}

#[test]
fn bulk_retry_audit_entry_is_searchable_by_each_target() {
    let fleet = Fleet::with_devices(3);
    fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);

    fleet.api.post("/actions/retry", json!({"q": "status==error"})).assert_status(200);

    for device in &fleet.devices {
        assert_json_contains(
            &search_audit_log(&fleet, &format!("target=={}", device.id)),
            json!({"total": 1, "content": [{"actionCount": 3}]}),
        );
    }
}

#[test]
fn rejected_read_only_and_replayed_requests_add_no_audit_entry() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    fail_next_attempt(&device);
    let idempotent_client = server.api.with_header("Idempotency-Key", "once");
    idempotent_client.post(&format!("/actions/{action}/retry"), json!({})).assert_status(200);
    let tag = server.api.post("/targettags", json!([{"name": "a"}])).assert_status(201);
    let audit_entry_count = get_total_count(&server, "/audit");

    idempotent_client.post(&format!("/actions/{action}/retry"), json!({})).assert_status(200);
    server.api.post("/targets", json!([{"controllerId": device.id}])).assert_status(409);
    server
        .api
        .post(&format!("/targettags/{}/assigned", tag[0]["id"]), json!(["unknown"]))
        .assert_status(404);
    server.api.post("/actions/retry", json!({"q": "id>0", "dryRun": true})).assert_status(200);

    assert_eq!(get_total_count(&server, "/audit"), audit_entry_count);
}

#[test]
fn audit_log_contains_no_secrets() {
    let server = Server::start();
    let secret = "a-secret-of-some-length";
    server
        .api
        .post("/targets", json!([{"controllerId": "a", "securityToken": secret}]))
        .assert_status(201);
    server
        .api
        .post("/targets/a/metadata", json!([{"key": "wifi-password", "value": secret}]))
        .assert_status(201);
    server
        .api
        .put("/targets/a/metadata/wifi-password", json!({"value": secret}))
        .assert_status(204);
    server
        .api
        .post("/users", json!({"name": "a", "role": "viewer", "password": secret}))
        .assert_status(201);
    server
        .api
        .put("/system/configs/authentication.gatewaytoken.key", json!({"value": secret}))
        .assert_status(204);
    server.update_settings(json!({"authentication.gatewaytoken.key": secret}));

    let audit_log = server.api.get("/audit");

    assert_eq!(audit_log.assert_status(200)["total"], 6);
    assert!(!audit_log.to_text().contains(secret), "{}", audit_log.to_text());
}
