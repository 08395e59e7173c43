//! Actions and their status history in the management API.

use crate::support::helpers::*;

#[test]
fn action_without_retry_policy_matches_hawkbit_response() {
    let (server, _, set, action) = setup_assigned_device(json!({}));
    let expected = json!({
        "id": action, "type": "update", "active": true, "status": "running", "forceType": "forced",
        "weight": 1000, "createdBy": "admin", "forceTime": null, "lastStatusCode": null, "retry": null
    });
    for list_path in ["/actions", "/targets/dev/actions"] {
        assert_json_contains(
            &server.api.get(list_path).assert_status(200)["content"],
            json!([expected]),
        );
        let action_body = server.api.get(&format!("{list_path}/{action}")).assert_status(200);
        assert_json_contains(&action_body, expected.clone());
        assert_json_contains(
            &action_body["_links"],
            json!({"target": {"name": "dev"}, "distributionset": {"name": "firmware:1"}}),
        );
        assert_eq!(
            server.api.get(get_href(&action_body, "distributionset")).assert_status(200)["id"],
            set
        );
        assert_json_contains(
            &server.api.get(get_href(&action_body, "status")).assert_status(200)["content"],
            json!([{"type": "running"}]),
        );
    }
}

#[test]
fn action_path_with_wrong_target_returns_404() {
    let (server, _, _, action) = setup_assigned_device(json!({}));
    server.create_device("other");
    assert_eq!(get_total_count(&server, "/targets/other/actions"), 0);
    let path = format!("/targets/other/actions/{action}");
    server.api.get(&path).assert_error(404, NOT_FOUND);
    server.api.get(&format!("{path}/status")).assert_error(404, NOT_FOUND);
    server.api.put(&path, json!({"forceType": "forced"})).assert_error(404, NOT_FOUND);
    server.api.get("/targets/nobody/actions").assert_error(404, NOT_FOUND);
}

#[test]
fn status_history_is_listed_newest_first_by_default() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    report_progress(&device, device.start_attempt(), "download", &["a", "b"]);
    device.report_success(action);
    assert_eq!(
        collect_field(&get_status_history(&server, &device, action), "type"),
        json!(["finished", "download", "retrieved", "running"])
    );
    let page = server
        .api
        .get(&format!("/targets/dev/actions/{action}/status?sort=id:ASC&offset=2&limit=1"));
    assert_json_contains(
        &page.assert_status(200),
        json!({"total": 4, "size": 1, "content": [{"messages": ["a", "b"]}]}),
    );
}

#[test]
fn actions_are_listed_newest_first() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    device.report_success(action);
    let newer_action = server.assign_set(&device, server.create_release("2"), json!({}));
    for list_path in ["/actions", "/targets/dev/actions"] {
        assert_eq!(
            collect_field(&server.api.get(list_path).assert_status(200), "id"),
            json!([newer_action, action])
        );
    }
}

#[test]
fn forcing_soft_action_changes_link_and_deployment() {
    let (server, device, _, action) = setup_assigned_device(json!({"type": "soft"}));
    let (initial_poll, path) = (device.send_poll(), format!("/targets/dev/actions/{action}"));
    assert_eq!(server.api.put(&path, json!({"forceType": "soft"})).status, 400);
    assert_eq!(
        server.api.put(&path, json!({"forceType": "forced"})).assert_status(200)["forceType"],
        "forced"
    );
    assert_ne!(
        get_href(&device.send_poll(), "deploymentBase"),
        get_href(&initial_poll, "deploymentBase")
    );
    assert_eq!(
        device.fetch_deployment(action).assert_status(200)["deployment"]["update"],
        "forced"
    );
}

#[test]
fn action_ids_are_limited_to_i32_max() {
    let server = Server::start();
    let (set, max_id) = (server.create_release("1"), i64::from(i32::MAX));
    server.database.execute_sql(&match server.database.url() {
        Some(_) => format!("SELECT setval('action_ids', {})", max_id - 2),
        None => format!("UPDATE action_ids SET last = {}", max_id - 2),
    });
    let (_, failed_action) = create_failed_action(&server, "ended", set, json!({}));
    let device = server.create_device("dev");
    assert_eq!(server.assign_set(&device, set, build_short_delay_policy(1)), max_id);
    assert_eq!(device.fetch_deployment(max_id).assert_status(200)["id"], "2147483647");

    server.create_device("late");
    let response = server.api.post("/targets/late/assignedDS", json!({"id": set}));
    assert_message_contains(&response.assert_error(429, "quota.tooManyEntries"), "2147483647");
    retry_action(&server, failed_action, Value::Null).assert_error(429, "quota.tooManyEntries");
    assert_eq!(
        (get_total_count(&server, "/actions"), &server.get_action(failed_action)["status"]),
        (2, &json!("error"))
    );

    // The final feedback is stored even though no ID is available for a retry.
    device.report_failure(max_id, &["Installation failed !"]);
    assert_json_contains(
        &server.get_action(max_id)["retry"]["history"],
        json!([{"cause": "install"}]),
    );
    sleep_until(get_epoch_millis() + 1000);
    assert_eq!(device.poll_deployment_id(), None);
}
