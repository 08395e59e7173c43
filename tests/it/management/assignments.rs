//! The `assignedDS` and `assignedTargets` assignment endpoints.

use crate::support::helpers::*;

#[test]
fn target_assignment_accepts_object_or_array_and_is_idempotent() {
    let server = Server::start();
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let first_result =
        server.api.post("/targets/dev/assignedDS", json!([{"id": set}])).assert_status(200);
    assert_json_contains(
        &first_result,
        json!({"assigned": 1, "alreadyAssigned": 0, "total": 1, "assignedActions": [{}]}),
    );
    let action =
        server.api.get(get_href(&first_result["assignedActions"][0], "self")).assert_status(200);
    assert_eq!(action["id"], device.poll_deployment_id().unwrap());
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));

    let repeat_assignment = || {
        server
            .api
            .post("/targets/dev/assignedDS", json!({"id": set.to_string()}))
            .assert_status(200)
    };
    let already_assigned =
        json!({"assigned": 0, "alreadyAssigned": 1, "total": 1, "assignedActions": []});
    assert_json_contains(&repeat_assignment(), already_assigned.clone());
    device.report_success(device.start_attempt());
    assert_json_contains(&repeat_assignment(), already_assigned);
}

#[test]
fn bulk_assignment_applies_per_target_options() {
    let (server, _, set, _) = setup_assigned_device(json!({}));
    let other_devices = server.create_devices(&["a", "b"]);
    let path = format!("/distributionsets/{set}/assignedTargets");
    let items = json!([
        {"id": "a", "type": "soft", "weight": 7}, {"id": "b", "retry": {"maxRetries": 2}},
        {"id": "dev"}, {"id": "nobody"}
    ]);
    assert_json_contains(
        &server.api.post(&path, items).assert_status(200),
        json!({"assigned": 2, "alreadyAssigned": 1, "total": 3}),
    );
    assert_json_contains(
        &server.get_action(other_devices[0].poll_deployment_id().unwrap()),
        json!({"forceType": "soft", "weight": 7, "retry": null}),
    );
    assert_json_contains(
        &server.get_action(other_devices[1].poll_deployment_id().unwrap()),
        json!({"forceType": "forced", "retry": {"maxRetries": 2}}),
    );
}

#[test]
fn set_lists_assigned_and_installed_targets() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    server.create_devices(&["a", "b"]);
    let path = format!("/distributionsets/{set}/assignedTargets");
    server.api.post(&path, json!([{"id": "a"}, {"id": "b"}])).assert_status(200);
    device.report_success(action);
    let list_controller_ids =
        |path: &str| collect_field(&server.api.get(path).assert_status(200), "controllerId");
    assert_eq!(list_controller_ids(&format!("{path}?sort=name:ASC")), json!(["a", "b", "dev"]));
    assert_eq!(
        list_controller_ids(&format!("/distributionsets/{set}/installedTargets")),
        json!(["dev"])
    );
}

#[test]
fn rejected_assignment_creates_no_action() {
    let server = Server::start();
    server.create_devices(&["a", "b"]);
    let (set, other_set) = (server.create_release("1"), server.create_release("2"));
    server.api.post("/targets/nobody/assignedDS", json!({"id": set})).assert_error(404, NOT_FOUND);
    server.api.post("/targets/a/assignedDS", json!({"id": 999})).assert_error(404, NOT_FOUND);
    server
        .api
        .post("/targets/a/assignedDS", json!([{"id": set}, {"id": other_set}]))
        .assert_error(400, "multiAssignmentNotEnabled");

    let assign_in_bulk = |item: Value| {
        server
            .api
            .post(&format!("/distributionsets/{set}/assignedTargets"), json!([{"id": "a"}, item]))
    };
    assign_in_bulk(json!({"id": "a", "type": "soft"}))
        .assert_error(400, "multiAssignmentNotEnabled");
    assert_message_contains(
        &assign_in_bulk(json!({"id": "b", "weight": 1001})).assert_error(400, CONSTRAINT_VIOLATION),
        "weight",
    );
    assert_message_contains(
        &assign_in_bulk(json!({"id": "b", "type": "gentle"})).assert_error(400, BODY_NOT_READABLE),
        "type",
    );
    for (key, value) in [
        ("schedule", "soon"),
        ("schedule", "0 0 0 1 1 ? 2001"),
        ("duration", "long"),
        ("timezone", "+99:00"),
    ] {
        let mut window = build_maintenance_window(60);
        window[key] = json!(value);
        assign_in_bulk(json!({"id": "b", "maintenanceWindow": window}))
            .assert_error(400, "maintenanceScheduleInvalid");
    }
    assert_eq!(get_total_count(&server, "/actions"), 0);
    assert_eq!(
        server.api.get(&format!("/distributionsets/{set}")).assert_status(200)["locked"],
        false
    );
}

#[test]
fn new_assignment_waits_for_cancellation_of_previous_action() {
    let (server, device, _, old_action) = setup_assigned_device(json!({}));
    let set = server.create_release("2");
    let new_action = server.assign_set(&device, set, json!({}));
    assert_eq!(server.get_action(old_action)["status"], "canceling");
    assert_eq!(
        (device.poll_link_id("cancelAction"), device.poll_deployment_id()),
        (Some(old_action), None)
    );
    send_cancel_feedback(&device, old_action, "closed", "success").assert_status(200);
    assert_eq!(device.poll_deployment_id(), Some(new_action));
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));
}

#[test]
fn action_with_higher_weight_is_offered_first() {
    let (server, device, _, _) = setup_assigned_device(json!({"weight": 1}));
    let new_action = server.assign_set(&device, server.create_release("2"), json!({"weight": 2}));
    assert_eq!(
        (device.poll_link_id("cancelAction"), device.poll_deployment_id()),
        (None, Some(new_action))
    );
}

#[test]
fn autoclose_cancels_previous_action_immediately() {
    let (server, device, _, old_action) = setup_assigned_device(json!({}));
    server.update_settings(json!({"repository.actions.autoclose.enabled": true}));
    let new_action = server.assign_set(&device, server.create_release("2"), json!({}));
    assert_json_contains(
        &server.get_action(old_action),
        json!({"status": "canceled", "active": false}),
    );
    assert_eq!(device.poll_deployment_id(), Some(new_action));
}

#[test]
fn offline_assignment_records_installation_and_skips_pending_targets() {
    let (server, pending_device, old_set, _) = setup_assigned_device(json!({}));
    let (devices, set) = (server.create_devices(&["a", "b"]), server.create_release("2"));
    let path = format!("/distributionsets/{set}/assignedTargets?offline=true");
    let result = server.api.post(&path, json!([{"id": "a"}, {"id": "dev"}])).assert_status(200);
    assert_json_contains(&result, json!({"assigned": 1, "alreadyAssigned": 1}));
    server.api.post("/targets/b/assignedDS?offline=true", json!({"id": set})).assert_status(200);
    for device in devices {
        assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
        assert_eq!(device.poll_deployment_id(), None);
        assert_eq!(
            server.get_action(device.poll_link_id("installedBase").unwrap())["status"],
            "finished"
        );
    }
    assert_eq!(get_target_state(&server, &pending_device), json!(["pending", old_set, null]));
}

#[test]
fn concurrent_assignments_of_same_set_create_one_action() {
    let server = Server::start();
    let (_, set) = (server.create_device("dev"), server.create_release("1"));
    let assign_set =
        || server.api.post("/targets/dev/assignedDS", json!({"id": set})).assert_status(200);
    assert_eq!(
        run_concurrently(6, || get_integer(&assign_set()["assigned"])).iter().sum::<i64>(),
        1
    );
    assert_eq!(get_total_count(&server, "/actions"), 1);
}
