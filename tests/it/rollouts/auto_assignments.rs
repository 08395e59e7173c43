//! The `autoassignments` resource and its target matching.

use crate::support::fleet::*;

const AUTO_ASSIGNMENT_ILLEGAL_STATE: &str = "auto.assignment.illegalState";

fn get_assigned_set(fleet: &Fleet, device: &Device) -> Value {
    get_target_state(fleet, device)[1].take()
}

#[test]
fn auto_assignment_can_be_approved_started_updated_and_deleted() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    fleet.update_settings(json!({"auto.assignment.approval.enabled": true}));
    let denied = fleet.create_source("/autoassignments", json!({}));
    let fields = json!({"name": "all", "actionType": "soft", "weight": 5, "startAt": get_epoch_millis() + 3_600_000});
    let auto_assignment = fleet.create_source("/autoassignments", fields.clone());
    assert_json_contains(
        &auto_assignment.get_json(),
        merge_json(fields, json!({"status": "waiting_for_approval"})),
    );
    fleet
        .api
        .post("/autoassignments", fleet.build_source_body(json!({"name": "all"})))
        .assert_error(409, ALREADY_EXISTS);
    auto_assignment.try_send_command("start").assert_error(409, AUTO_ASSIGNMENT_ILLEGAL_STATE);
    denied.send_command("deny");
    auto_assignment.send_command("approve?remark=Fine");
    fleet.update_settings(json!({"auto.assignment.approval.enabled": false}));
    fleet.wait_for_background_tasks();
    assert_json_contains(
        &auto_assignment.get_json(),
        json!({"status": "ready", "approvalDecidedBy": "admin", "approvalRemark": "Fine"}),
    );
    assert_json_contains(&denied.get_json(), json!({"status": "approval_denied"}));
    assert_eq!(device.poll_deployment_id(), None);

    auto_assignment.send_command("start");
    let id = device.start_attempt();
    assert_json_contains(
        &fleet.get_action(id),
        json!({"forceType": "soft", "weight": 5, "autoAssignment": auto_assignment.id, "rollout": null}),
    );
    auto_assignment.try_send_command("resume").assert_error(409, AUTO_ASSIGNMENT_ILLEGAL_STATE);
    assert_json_contains(
        &fleet.api.put(&auto_assignment.path, json!({"name": "every"})).assert_status(200),
        json!({"name": "every"}),
    );
    assert_eq!(fleet.count_matches("/autoassignments", "status==running;name==every"), 1);
    assert_eq!(
        get_total_count(&fleet, &format!("/distributionsets/{}/autoAssignments", fleet.set)),
        2
    );
    assert_eq!(get_total_count(&fleet, "/rollouts"), 0);
    auto_assignment.assert_counts_match_actions();

    fleet.api.delete(&auto_assignment.path).assert_status(204);
    fleet.api.get(&auto_assignment.path).assert_error(404, NOT_FOUND);
    let new_device = fleet.create_device("d-late");
    fleet.wait_for_background_tasks();
    assert_eq!((new_device.poll_deployment_id(), device.poll_deployment_id()), (None, Some(id)));
    fleet.start_auto_assignment(json!({"name": "every"}));
    new_device.start_attempt();
}

#[test]
fn every_target_change_triggers_query_matching() {
    let fleet = Fleet::with_mock_clock(9);
    let previous_set = fleet.create_release("0");
    let renamed = fleet.create_tag("old-name", &fleet.devices[7..8]);
    let deleted = fleet.create_tag("blocked", &fleet.devices[8..]);
    let query = "id==new-*,attribute.board==a1,metadata.ring==1,tag==beta,name==chosen,autoConfirm==true,\
                 installedDS.version==0,updateStatus==error,tag==new-name,(id==d0008;tag!=blocked)";
    let auto_assignment = fleet.start_auto_assignment(json!({"targetFilterQuery": query}));
    fleet.update_settings(json!({"authentication.gatewaytoken.enabled": true, "authentication.gatewaytoken.key": "k"}));
    fleet.wait_for_background_tasks();
    assert_json_contains(&auto_assignment.get_json(), json!({"totalTargets": 0}));

    fleet.create_device("new-by-operator");
    Device::new(&fleet.url, "new-by-poll", "")
        .ddi
        .with_header("Authorization", "GatewayToken k")
        .get("")
        .assert_status(200);
    send_attributes(&fleet.devices[0], json!({"board": "A1"}));
    fleet.api.put("/targets/d0001/metadata/ring", json!({"value": "1"})).assert_status(204);
    fleet.create_tag("beta", &fleet.devices[2..3]);
    fleet.api.put("/targets/d0003", json!({"name": "chosen"})).assert_status(200);
    fleet.api.post("/targets/d0004/autoConfirm/activate", Value::Null).assert_status(204);
    fleet.assign_set(&fleet.devices[5], previous_set, json!({}));
    install_updates(&fleet.devices[5..6]);
    fleet.assign_set(&fleet.devices[6], previous_set, json!({}));
    fail_next_attempt(&fleet.devices[6]);
    auto_assignment.wait_for_state(json!({"totalTargets": 9}));

    // Renaming or deleting a tag modifies no target row, so each triggers a full target scan.
    fleet
        .api
        .put(renamed.strip_suffix("/assigned").unwrap(), json!({"name": "new-name"}))
        .assert_status(200);
    auto_assignment.wait_for_state(json!({"totalTargets": 10}));
    fleet.api.delete(deleted.strip_suffix("/assigned").unwrap()).assert_status(204);
    auto_assignment.wait_for_state(build_status_counts(json!({"running": 11})));
    auto_assignment.assert_counts_match_actions();
}

#[test]
fn query_on_last_poll_time_is_reevaluated_periodically() {
    let fleet = Fleet::with_mock_clock(1);
    fleet.start_auto_assignment(json!({"targetFilterQuery": "id==d*;lastControllerRequestAt>0"}));
    let scanned_at = get_epoch_millis();
    fleet.advance_time(SECOND);
    assert_eq!(fleet.list_actions(&fleet.devices[0]), json!([]));

    fleet.database.execute_sql("UPDATE sightings SET polled_at = 1");

    assert_becomes_true_at(&fleet, scanned_at + 60_000, || {
        fleet.list_actions(&fleet.devices[0])[0]["status"] == "running"
    });
}

#[test]
fn terminal_failure_is_not_offered_again_until_manual_retry() {
    let fleet = Fleet::with_mock_clock(2);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    let action = fail_next_attempt(&fleet.devices[0]);
    let purged = &fleet.devices[1];
    fail_next_attempt(purged);
    fleet.update_settings(json!({"action.cleanup.onQuotaHit.percent": 50}));
    fleet
        .database
        .execute_sql("UPDATE targets SET action_count = 2000 WHERE controller_id = 'd0001'");
    fleet.assign_set(purged, fleet.create_release("2"), json!({}));
    install_updates(&fleet.devices[1..]);
    assert_json_contains(&fleet.list_actions(purged), json!([{"status": "finished"}]));

    for device in &fleet.devices {
        send_attributes(device, json!({"uptime": "1"}));
    }
    auto_assignment.send_command("pause");
    auto_assignment.send_command("resume");
    fleet.wait_for_background_tasks();
    assert_eq!(fleet.devices.iter().filter_map(Device::poll_deployment_id).count(), 0);

    retry_action(&fleet, action, Value::Null).assert_status(200);
    install_updates(&fleet.devices[..1]);
    assert_json_contains(&auto_assignment.get_json(), json!({"retries": {"healed": 1}}));
    auto_assignment.assert_counts_match_actions();
}

#[test]
fn target_matching_two_auto_assignments_gets_newer_set() {
    let fleet = Fleet::with_mock_clock(1);
    let newer_set = fleet.create_release("2");
    fleet.start_auto_assignment(json!({}));
    install_updates(&fleet.devices);
    // The newer auto-assignment's query stops matching once its set is installed.
    let query = "id==d*;installedDS.version!=2";
    fleet
        .start_auto_assignment(json!({"distributionSetId": newer_set, "targetFilterQuery": query}));
    let devices = [fleet.devices[0].clone(), fleet.create_device("d-new")];
    install_updates(&devices);

    devices.iter().for_each(|device| send_attributes(device, json!({"uptime": "1"})));
    fleet.wait_for_background_tasks();
    for (device, expected_action_count) in devices.iter().zip([2, 1]) {
        assert_eq!(get_target_state(&fleet, device), json!(["in_sync", newer_set, newer_set]));
        assert_eq!(fleet.list_actions(device).as_array().unwrap().len(), expected_action_count);
    }
}

#[test]
fn newest_auto_assignment_has_priority_although_oldest_has_same_set() {
    let fleet = Fleet::with_mock_clock(0);
    fleet.start_auto_assignment(json!({}));
    fleet.start_auto_assignment(json!({"distributionSetId": fleet.create_release("2")}));
    let newest = fleet.start_auto_assignment(json!({}));

    let device = fleet.create_device("d-new");
    fleet.wait_for_background_tasks();

    assert_json_contains(&fleet.list_actions(&device), json!([{"autoAssignment": newest.id}]));
    assert_eq!(get_assigned_set(&fleet, &device), fleet.set);
}

#[test]
fn deleting_distribution_set_deletes_auto_assignment() {
    let fleet = Fleet::with_mock_clock(0);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    fleet.api.delete(&format!("/distributionsets/{}", fleet.set)).assert_status(204);
    fleet.api.get(&auto_assignment.path).assert_error(404, NOT_FOUND);
    assert_eq!(get_total_count(&fleet, "/autoassignments"), 0);
}
