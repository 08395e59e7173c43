//! The confirmation flow and auto-confirmation.

use crate::support::helpers::*;

fn setup_confirmation_flow(options: Value) -> (Server, Device, i64, i64) {
    let server = Server::start();
    server.update_settings(json!({"user.confirmation.flow.enabled": true}));
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let action = server.assign_set(&device, set, options);
    (server, device, set, action)
}

fn send_confirmation(device: &Device, id: i64, confirmation: &str) -> Response {
    device
        .ddi
        .post(&format!("/confirmationBase/{id}/feedback"), json!({"confirmation": confirmation}))
}

#[test]
fn deployment_is_not_offered_before_confirmation() {
    let (server, device, _, action) = setup_confirmation_flow(json!({}));
    let poll = device.send_poll();
    assert_json_contains(&poll["_links"], json!({"deploymentBase": null}));
    let body = device.ddi.get(get_href(&poll, "confirmationBase")).assert_status(200);
    assert_json_contains(
        &body,
        json!({"id": action.to_string(), "deployment": null, "confirmation": {"chunks": [{"part": "os"}]}}),
    );
    assert_eq!(device.fetch_deployment(action).status, 404);
    assert_eq!(
        device.send_feedback(action, Device::build_feedback("closed", "success", None, &[])).status,
        404
    );

    send_confirmation(&device, action, "denied").assert_status(200);
    send_confirmation(&device, action, "perhaps").assert_error(400, BODY_NOT_READABLE);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "wait_for_confirmation", "active": true}),
    );

    send_confirmation(&device, action, "confirmed").assert_status(200);
    assert_eq!(server.get_action(action)["status"], "running");
    assert_eq!(
        (device.poll_deployment_id(), device.poll_link_id("confirmationBase")),
        (Some(action), None)
    );
    assert_eq!(device.ddi.get(&format!("/confirmationBase/{action}")).status, 404);
}

#[test]
fn confirmation_is_skipped_if_not_required_or_flow_is_disabled() {
    let (server, _, set, preconfirmed_action) =
        setup_confirmation_flow(json!({"confirmationRequired": false}));
    assert_eq!(server.get_action(preconfirmed_action)["status"], "running");
    server.update_settings(json!({"user.confirmation.flow.enabled": false}));
    let action = server.assign_set(
        &server.create_device("other"),
        set,
        json!({"confirmationRequired": true}),
    );
    assert_eq!(server.get_action(action)["status"], "running");
}

#[test]
fn operator_can_confirm_action_for_device() {
    let (server, device, _, action) = setup_confirmation_flow(json!({}));
    let path = format!("/targets/dev/actions/{action}/confirmation");
    let body = json!({"confirmation": "confirmed", "code": 5, "details": ["by phone"]});
    server.api.put(&path, body.clone()).assert_status(204);
    assert_message_contains(&get_status_history(&server, &device, action).to_string(), "by phone");
    assert_eq!(server.api.put(&path, body.clone()).status, 404);
    device.report_success(device.start_attempt());
    assert_eq!(server.api.put(&path, body).status, 410);
}

#[test]
fn auto_confirm_applies_to_pending_and_new_actions_until_deactivated() {
    let (server, device, _, action) = setup_confirmation_flow(json!({}));
    let inactive_body = device.ddi.get("/confirmationBase").assert_status(200);
    assert_eq!(inactive_body["autoConfirm"], json!({"active": false, "activatedAt": 0}));
    assert_message_contains(
        get_href(&inactive_body, "confirmationBase"),
        &format!("/confirmationBase/{action}"),
    );

    let activate_url = get_href(&inactive_body, "activateAutoConfirm");
    device
        .ddi
        .post(activate_url, json!({"initiator": "owner", "remark": "always"}))
        .assert_status(200);
    device.ddi.post(activate_url, Value::Null).assert_error(409, "repo.autoConfAlreadyActive");
    let active_body = device.ddi.get("/confirmationBase").assert_status(200);
    let state = json!({"active": true, "initiator": "owner", "remark": "always"});
    assert_json_contains(&active_body["autoConfirm"], state.clone());
    assert_json_contains(&server.api.get("/targets/dev/autoConfirm").assert_status(200), state);
    device.report_success(device.start_attempt());
    server.assign_set(&device, server.create_release("2"), json!({}));
    device.report_success(device.start_attempt());

    device
        .ddi
        .post(get_href(&active_body, "deactivateAutoConfirm"), Value::Null)
        .assert_status(200);
    let third_action = server.assign_set(&device, server.create_release("3"), json!({}));
    assert_eq!(device.poll_link_id("confirmationBase"), Some(third_action));
    server.api.post("/targets/dev/autoConfirm/activate", Value::Null).assert_status(204);
    assert_eq!(device.poll_deployment_id(), Some(third_action));
    assert_eq!(get_target(&server, &device)["autoConfirmActive"], true);
}

#[test]
fn retry_does_not_require_second_confirmation() {
    let (server, device, _, action) = setup_confirmation_flow(build_short_delay_policy(1));
    send_confirmation(&device, action, "confirmed").assert_status(200);
    fail_next_attempt(&device);
    fail_next_attempt(&device);
    retry_action(&server, action, Value::Null).assert_status(200);
    device.report_success(device.start_attempt());
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "retry": {"retryCount": 2}}),
    );
}
