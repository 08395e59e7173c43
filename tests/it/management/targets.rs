//! Target endpoints and authentication of the management API.

use crate::support::PASSWORD;
use crate::support::helpers::*;

#[test]
fn management_api_requires_valid_credentials() {
    let server = Server::start();
    server.api.get("/targets").assert_status(200);
    let anonymous = Client::new(&server.api.base_url);
    let response = anonymous.get("/targets");
    assert_json_contains(&response.assert_status(401), json!({"content": null}));
    assert_message_contains(response.get_header("www-authenticate"), "Basic realm=");
    for invalid_header in [
        format_basic_auth("admin", "wrong"),
        format_basic_auth("admin", ""),
        format_basic_auth("ad\0min", PASSWORD),
        format_basic_auth("nobody", PASSWORD),
        "Basic !".into(),
    ] {
        assert_eq!(
            anonymous.with_header("Authorization", &invalid_header).get("/targets").status,
            401,
            "{invalid_header}"
        );
    }
    assert_eq!(anonymous.post("/targets", json!([{"controllerId": "a"}])).status, 401);
    assert_eq!(get_total_count(&server, "/targets"), 0);
}

#[test]
fn new_target_stores_provided_fields_and_applies_defaults() {
    let server = Server::start();
    let start_time = get_epoch_millis();
    let complete_target = json!({
        "controllerId": "full", "name": "<b>Full</b>", "description": "ünï", "securityToken": "secret",
        "address": "http://192.0.2.1"
    });
    let created = server
        .api
        .post("/targets", json!([{"controllerId": "plain", "unknown": 1}, complete_target]))
        .assert_status(201);
    assert_json_contains(
        &created,
        json!([{
        "controllerId": "plain", "name": "plain", "description": null, "updateStatus": "unknown",
        "requestAttributes": true, "installedAt": null, "createdBy": "admin", "lastModifiedBy": "admin"
    }, complete_target]),
    );
    assert!((start_time..=get_epoch_millis()).contains(&get_integer(&created[0]["createdAt"])));

    let target_body = server.api.get(get_href(&created[1], "self")).assert_status(200);
    assert_json_contains(&target_body, complete_target);
    assert_eq!(target_body["ipAddress"], "192.0.2.1");
    for relation in ["assignedDS", "installedDS", "attributes"] {
        server.api.get(get_href(&target_body, relation)).assert_status(204);
    }
    assert_json_contains(
        &server.api.get(get_href(&target_body, "actions")).assert_status(200),
        json!({"content": [], "total": 0, "size": 0}),
    );
}

#[test]
fn put_updates_only_provided_fields() {
    let server = Server::start();
    let device = server.create_device("dev");
    server.api.put("/targets/dev", json!({"description": "lab"})).assert_status(200);
    let updated = server.api.put("/targets/dev", json!({"name": "Bench"})).assert_status(200);
    assert_json_contains(
        &updated,
        json!({"name": "Bench", "description": "lab", "securityToken": device.token}),
    );
    assert_eq!(
        server.api.put("/targets/dev", json!({"name": "x", "requestAttributes": false})).status,
        400
    );
    assert_eq!(get_target(&server, &device)["name"], "Bench");
    server.api.put("/targets/nobody", json!({"name": "x"})).assert_error(404, NOT_FOUND);
}

#[test]
fn duplicate_controller_id_returns_409() {
    let server = Server::start();
    server.create_device("dev");
    for duplicate_id in ["dev", "new"] {
        let batch = json!([{"controllerId": "new"}, {"controllerId": duplicate_id}]);
        assert_message_contains(
            &server.api.post("/targets", batch).assert_error(409, ALREADY_EXISTS),
            duplicate_id,
        );
    }
    assert_eq!(get_total_count(&server, "/targets"), 1);
}

#[test]
fn concurrent_requests_with_same_controller_id_create_one_target() {
    let server = Server::start();
    let mut statuses = run_concurrently(4, || {
        server.api.post("/targets", json!([{"controllerId": "race"}])).status
    });
    statuses.sort();
    assert_eq!(statuses, [201, 409, 409, 409]);
    assert_eq!(get_total_count(&server, "/targets"), 1);
}

#[test]
fn deleting_target_deletes_actions_and_attributes() {
    let (server, device, _, action) = setup_assigned_device(build_long_delay_policy(1));
    fail_next_attempt(&device);
    device.ddi.put("/configData", json!({"data": {"a": "1"}})).assert_status(200);
    server.api.delete("/targets/dev").assert_status(204);
    server.api.delete("/targets/dev").assert_error(404, NOT_FOUND);
    server.api.get(&format!("/actions/{action}")).assert_error(404, NOT_FOUND);

    assert_eq!(
        get_target_state(&server, &server.create_device("dev")),
        json!(["unknown", null, null])
    );
    server.api.get("/targets/dev/attributes").assert_status(204);
}
