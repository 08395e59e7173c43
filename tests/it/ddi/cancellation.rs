//! Action cancellation through the management API and the device API.

use crate::support::helpers::*;

#[test]
fn cancellation_remains_active_until_device_confirms() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let path = format!("/cancelAction/{action}");
    assert_eq!(device.ddi.get(&path).status, 404);
    assert_eq!(send_cancel_feedback(&device, action, "closed", "success").status, 405);

    cancel_action(&server, &device, action).assert_status(204);
    let id = action.to_string();
    assert_eq!(
        device.ddi.get(&path).assert_status(200),
        json!({"id": id, "cancelAction": {"stopId": id}})
    );
    assert_eq!(device.fetch_deployment(action).status, 404);
    send_cancel_feedback(&device, action, "proceeding", "none").assert_status(200);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "canceling", "type": "cancel", "active": true}),
    );

    for _ in 0..2 {
        send_cancel_feedback(&device, action, "closed", "success").assert_status(200);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "canceled", "type": "cancel", "active": false}),
        );
    }
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", null, null]));
    assert_json_contains(
        &device.send_poll()["_links"],
        json!({"cancelAction": null, "deploymentBase": null}),
    );
    assert_eq!(device.ddi.get(&format!("/installedBase/{action}")).status, 404);
}

#[test]
fn rejected_cancellation_offers_deployment_again() {
    let (server, device, _, action) = setup_assigned_device(build_long_delay_policy(1));
    for (execution, finished, entry_type) in
        [("rejected", "none", "cancel_rejected"), ("closed", "failure", "error")]
    {
        cancel_action(&server, &device, action).assert_status(204);
        send_cancel_feedback(&device, action, execution, finished).assert_status(200);
        assert_eq!(get_status_history(&server, &device, action)["content"][0]["type"], entry_type);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "running", "type": "update", "retry": {"retryCount": 0}}),
        );
        assert_eq!(
            (device.poll_deployment_id(), device.poll_link_id("cancelAction")),
            (Some(action), None)
        );
    }
}

#[test]
fn completed_cancellation_resets_assigned_set_to_installed_set() {
    let (server, device, old_set, first_action) = setup_assigned_device(json!({}));
    device.report_success(first_action);
    let action = server.assign_set(&device, server.create_release("2"), json!({}));
    cancel_action(&server, &device, action).assert_status(204);
    send_cancel_feedback(&device, action, "closed", "none").assert_status(200);
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", old_set, old_set]));
}

#[test]
fn force_cancel_requires_canceling_status() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    cancel_action(&server, &server.create_device("other"), action).assert_error(404, NOT_FOUND);
    force_cancel_action(&server, &device, action).assert_error(405, "action.notForceQuitable");
    cancel_action(&server, &device, action).assert_status(204);
    cancel_action(&server, &device, action).assert_error(405, "action.notCancelable");
    force_cancel_action(&server, &device, action).assert_status(204);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "canceled", "active": false}),
    );
    cancel_action(&server, &device, action).assert_error(405, "action.notCancelable");
}

#[test]
fn success_during_cancellation_finishes_action() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    device.start_attempt();
    cancel_action(&server, &device, action).assert_status(204);
    device.report_success(action);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "active": false}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
}

#[test]
fn failure_during_cancellation_is_not_retried_and_preserves_newer_assignment() {
    let (server, device, _, old_action) = setup_assigned_device(build_short_delay_policy(3));
    device.start_attempt();
    let set = server.create_release("2");
    let new_action = server.assign_set(&device, set, json!({}));
    device.report_failure(old_action, &["Installation failed !"]);
    assert_json_contains(
        &server.get_action(old_action),
        json!({"active": false, "retry": {"state": "failed", "retryCount": 0}}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));

    assert_eq!(device.start_attempt(), new_action);
    device.report_success(new_action);
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
}

#[test]
fn set_can_be_reassigned_while_its_action_is_canceling() {
    let (server, device, set, old_action) = setup_assigned_device(json!({}));
    cancel_action(&server, &device, old_action).assert_status(204);
    let new_action = server.assign_set(&device, set, json!({}));
    send_cancel_feedback(&device, old_action, "closed", "success").assert_status(200);
    assert_eq!(device.poll_deployment_id(), Some(new_action));
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));
}
