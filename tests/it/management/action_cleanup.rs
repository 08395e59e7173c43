//! Manual deletion and automatic cleanup of actions.

use crate::support::fleet::*;

#[test]
fn cleanup_deletes_expired_actions_except_installed_without_reassigning() {
    let fleet = Fleet::with_mock_clock(3);
    fleet.start_auto_assignment(json!({}));
    install_updates(&fleet.devices[..1]);
    fail_updates(&fleet.devices[1..2], HTTP_503_MESSAGE);
    let running_action = fleet.devices[2].start_attempt();
    let installed_action = fleet.devices[0].poll_link_id("installedBase").unwrap();

    fleet.update_settings(
        json!({"action.cleanup.auto.status": "ERROR,FINISHED", "action.cleanup.auto.expiry": 0}),
    );

    wait_until("the action cleanup", || {
        (fleet.count_matches("/actions", "status==error") == 0).then_some(())
    });
    fleet.create_device("unrelated");
    send_attributes(&fleet.devices[1], json!({"still": "here"}));
    fleet.wait_for_background_tasks();
    assert_eq!(fleet.devices[1].poll_deployment_id(), None);
    fleet.devices[0].ddi.get(&format!("/installedBase/{installed_action}")).assert_status(200);
    assert_eq!(fleet.devices[2].poll_deployment_id(), Some(running_action));
}

#[test]
fn deleting_failed_action_triggers_new_auto_assignment_action() {
    let fleet = Fleet::with_mock_clock(1);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    let failed_action = fail_next_attempt(&fleet.devices[0]);

    fleet.api.delete(&format!("/actions/{failed_action}")).assert_status(204);

    assert!(fleet.devices[0].start_attempt() > failed_action);
    auto_assignment.wait_for_state(json!({"totalTargetsPerStatus": {"running": 1, "error": 0}}));
}

#[test]
fn deleting_target_deletes_actions_status_history_and_attempts() {
    let (server, device, set, _) = setup_assigned_device(json!({}));
    fail_next_attempt(&device);
    server.assign_set(&device, set, json!({}));

    server.api.delete(&format!("/targets/{}", device.id)).assert_status(204);

    // Inserting a NULL name violates a constraint, so the statement fails unless `table` is empty.
    for table in ["actions", "action_log", "attempts"] {
        server
            .database
            .execute_sql(&format!("INSERT INTO tenants (name) SELECT NULL FROM {table}"));
    }
}

#[test]
fn deleting_active_action_requires_tenant_setting() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let delete_action = || server.api.delete(&format!("/actions/{action}"));
    assert_message_contains(
        &delete_action().assert_error(405, "action.notDeletable"),
        "action.delete.allowed.statuses",
    );
    server.api.delete(&format!("/targets/{}/actions?keepLast=0", device.id)).assert_status(204);
    assert_eq!(device.poll_deployment_id(), Some(action));

    server.update_settings(json!({"action.delete.allowed.statuses": "RUNNING"}));
    delete_action().assert_status(204);

    assert_eq!(device.poll_deployment_id(), None);
    assert_json_contains(&get_target(&server, &device), json!({"updateStatus": "in_sync"}));
}
