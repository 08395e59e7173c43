//! The rollout lifecycle, from creation to completion or deletion.

use crate::support::fleet::*;

#[test]
fn rollout_runs_groups_sequentially_until_finished() {
    let fleet = Fleet::with_mock_clock(4);
    let fields = json!({"name": "spring", "description": "All", "type": "soft", "weight": 7});
    let created = fleet
        .api
        .post(
            "/rollouts",
            fleet.build_source_body(merge_json(build_equal_groups(2, 100, 0), fields)),
        )
        .assert_status(201);
    let expected = json!({
        "name": "spring", "description": "All", "status": "ready", "type": "soft", "weight": 7,
        "distributionSetId": fleet.set, "targetFilterQuery": "id==d*", "totalTargets": 4,
        "totalGroups": 2, "dynamic": false, "deleted": false, "createdBy": "admin", "retry": null,
        "circuitBreaker": null, "totalTargetsPerStatus": {"notstarted": 4, "scheduled": 0},
    });
    assert_json_contains(&created, expected);
    assert_json_contains(
        &fleet.api.get(get_href(&created, "distributionset")).assert_status(200),
        json!({"locked": true}),
    );
    assert_json_contains(
        &fleet.api.get(get_href(&created, "groups")).assert_status(200),
        json!({"total": 2}),
    );
    assert_eq!(get_total_count(&fleet, "/actions"), 0);

    let rollout = SourceHandle::from_server(&fleet, &created);
    fleet.api.post(get_href(&created, "start"), Value::Null).assert_status(204);
    rollout.wait_for_state(merge_json(
        json!({"status": "running"}),
        build_status_counts(json!({"running": 2, "scheduled": 2})),
    ));
    let (first, second) = fleet.devices.split_at(2);
    let expected = json!({
        "status": "running", "forceType": "soft", "weight": 7, "rollout": rollout.id,
        "rolloutName": "spring", "retry": null,
    });
    assert_json_contains(&fleet.get_latest_action(&first[0]), expected);
    let scheduled = fleet.get_latest_action(&second[0]);
    assert_json_contains(&scheduled, json!({"status": "scheduled", "active": false}));
    assert_eq!(second[0].poll_deployment_id(), None);
    second[0].fetch_deployment(get_integer(&scheduled["id"])).assert_status(404);
    retry_action(&fleet, get_integer(&scheduled["id"]), Value::Null)
        .assert_error(409, "retry.notStarted");
    assert_eq!(get_target_state(&fleet, &second[0]), json!(["registered", null, null]));
    rollout.assert_counts_match_actions();

    install_updates(first);
    rollout.wait_for_group_statuses(json!(["finished", "running"]));
    install_updates(second);
    rollout.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 4})),
    ));
    assert_eq!(get_target_state(&fleet, &second[0]), json!(["in_sync", fleet.set, fleet.set]));
    rollout.assert_counts_match_actions();
    for command in ["start", "pause", "resume", "stop", "triggerNextGroup", "approve", "deny"] {
        assert_message_contains(
            &rollout.try_send_command(command).assert_error(400, ROLLOUT_ILLEGAL_STATE),
            "is finished",
        );
    }

    let second_rollout = fleet.start_rollout(json!({}));
    second_rollout.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 4})),
    ));
    assert_eq!(
        first[0].poll_deployment_id(),
        None,
        "a target that has the set is not flashed again"
    );
}

#[test]
fn rollouts_can_be_listed_renamed_and_created_idempotently() {
    let fleet = Fleet::with_mock_clock(1);
    let (idempotent_client, body) = (
        fleet.api.with_header("Idempotency-Key", "k"),
        fleet.build_source_body(json!({"name": "a"})),
    );
    let responses = run_concurrently(3, || {
        idempotent_client.post("/rollouts", body.clone()).assert_status(201)
    });
    assert!(responses.iter().all(|response| *response == responses[0]));
    idempotent_client
        .post("/rollouts", fleet.build_source_body(json!({})))
        .assert_error(422, "idempotencyKeyReused");
    fleet.api.post("/rollouts", body).assert_error(409, ALREADY_EXISTS);
    let other =
        fleet.start_rollout(json!({"name": "b", "distributionSetId": fleet.create_release("2")}));

    fleet.api.put(&other.path, json!({"name": "a"})).assert_error(409, ALREADY_EXISTS);
    let changed = fleet.api.put(&other.path, json!({"description": "Late", "weight": 1000}));
    assert_json_contains(
        &changed.assert_status(200),
        json!({"name": "b", "description": "Late", "weight": 1000}),
    );

    let compact = fleet.api.get("/rollouts?sort=name:DESC").assert_status(200);
    assert_json_contains(
        &compact["content"],
        json!([{"name": "b", "totalGroups": null}, {"name": "a"}]),
    );
    let full = fleet.api.get("/rollouts?representation=full").assert_status(200);
    assert_eq!(collect_field(&full, "totalGroups"), json!([1, 1]));
    for query in ["status==RUNNING", "distributionSet.version==2", "description==late"] {
        assert_eq!(fleet.count_matches("/rollouts", query), 1, "{query}");
    }
    for missing in
        ["/rollouts/99", "/rollouts/99/deploygroups", &format!("/autoassignments/{}", other.id)]
    {
        fleet.api.get(missing).assert_error(404, NOT_FOUND);
    }
    fleet.api.post("/rollouts/99/start", Value::Null).assert_error(404, NOT_FOUND);
}

#[test]
fn scheduled_rollout_waits_for_approval() {
    let fleet = Fleet::with_mock_clock(1);
    fleet.update_settings(json!({"rollout.approval.enabled": true}));
    let (denied, due) =
        (fleet.create_rollout(json!({"startAt": 1})), fleet.create_rollout(json!({"startAt": 1})));
    let far_future = fleet.create_rollout(json!({"startAt": i64::MAX}));
    far_future.send_command("approve");
    denied.send_command("deny?remark=Not%20tested");
    fleet.wait_for_background_tasks();
    assert_json_contains(
        &denied.get_json(),
        json!({"status": "approval_denied", "approvalRemark": "Not tested"}),
    );
    assert_json_contains(
        &far_future.get_json(),
        json!({"status": "ready", "approveDecidedBy": "admin"}),
    );
    assert_json_contains(&due.get_json(), json!({"status": "waiting_for_approval"}));
    for response in [
        denied.try_send_command("approve"),
        denied.try_send_command("start"),
        due.try_send_command("start"),
    ] {
        response.assert_error(400, ROLLOUT_ILLEGAL_STATE);
    }
    assert_eq!(fleet.devices[0].poll_deployment_id(), None);

    due.send_command("approve");
    due.wait_for_state(json!({"status": "running"}));
}

#[test]
fn rollout_starts_at_start_at() {
    let fleet = Fleet::with_mock_clock(1);
    let start_at = get_epoch_millis() + HOUR.as_millis();
    let rollout = fleet.create_rollout(json!({"startAt": start_at}));

    assert_offered_at(&fleet, &fleet.devices[0], start_at);

    assert_json_contains(&rollout.get_json(), json!({"status": "running", "startAt": start_at}));
    assert_eq!(fleet.get_latest_action(&fleet.devices[0])["createdAt"], start_at);
}

/// Creates a rollout with a finished, a running, a waiting, a failed and four scheduled actions.
fn create_partially_completed_rollout() -> (Fleet, SourceHandle) {
    let fleet = Fleet::with_mock_clock(8);
    let matcher = json!({"mode": "allowlist", "causes": ["server"]});
    let rollout = fleet.start_rollout(merge_json(
        build_equal_groups(2, 100, 100),
        set_policy_field(build_long_delay_policy(1), "statusCodeMatcher", matcher),
    ));
    install_updates(&fleet.devices[..1]);
    fleet.devices[1].start_attempt();
    fail_updates(&fleet.devices[2..3], HTTP_503_MESSAGE);
    fail_next_attempt(&fleet.devices[3]);
    (fleet, rollout)
}

#[test]
fn stop_requests_cancellation_and_cancels_pending_retries() {
    let (fleet, rollout) = create_partially_completed_rollout();
    rollout.send_command("stop");
    let counts = json!({"finished": 1, "running": 1, "cancelled": 1, "error": 1, "notstarted": 4});
    rollout.wait_for_state(merge_json(json!({"status": "stopped"}), build_status_counts(counts)));
    assert_eq!(fleet.list_actions(&fleet.devices[4]), json!([]));
    assert_json_contains(
        &fleet.get_latest_action(&fleet.devices[2]),
        json!({"status": "canceled", "retry": {"state": "canceled"}}),
    );

    // The device rejects the cancellation, then reports a failure with a retryable cause.
    let installing = &fleet.devices[1];
    let id = installing.poll_link_id("cancelAction").unwrap();
    send_cancel_feedback(installing, id, "rejected", "none").assert_status(200);
    installing.report_failure(id, &[HTTP_503_MESSAGE]);
    assert_json_contains(
        &fleet.get_latest_action(installing),
        json!({"status": "error", "retry": {"retryCount": 0}}),
    );

    retry_action(&fleet, id, Value::Null).assert_error(409, "retry.rolloutStopped");
    let bulk = fleet.api.post("/actions/retry", json!({"q": "status==error", "force": true}));
    let skipped = json!({"hawkbit.server.error.retry.rolloutStopped": 2});
    assert_json_contains(&bulk.assert_status(200), json!({"retried": 0, "skipped": skipped}));
    rollout.try_send_command("resume").assert_error(400, ROLLOUT_ILLEGAL_STATE);
    rollout.try_send_command("retry").assert_error(400, CONSTRAINT_VIOLATION);
    rollout.assert_counts_match_actions();
}

#[test]
fn delete_cancels_actions_and_soft_deletes_rollout_with_actions() {
    let (fleet, rollout) = create_partially_completed_rollout();
    let unused = fleet.create_rollout(json!({}));
    for source in [&rollout, &unused] {
        fleet.api.delete(&source.path).assert_status(204);
    }
    let counts = json!({"finished": 1, "running": 0, "cancelled": 2, "error": 1, "scheduled": 0});
    rollout.wait_for_state(merge_json(
        json!({"status": "deleted", "deleted": true}),
        build_status_counts(counts),
    ));
    wait_for_json(json!(404), || json!(fleet.api.get(&unused.path).status));
    assert_json_contains(
        &fleet.devices[1].send_poll()["_links"],
        json!({"deploymentBase": null, "cancelAction": null}),
    );
    rollout.assert_counts_match_actions();

    assert_eq!(get_total_count(&fleet, "/rollouts"), 0);
    assert_eq!(get_total_count(&fleet, "/rollouts?soft_deleted_mode=ONLY_SOFT_DELETED"), 1);
    fleet.api.put(&rollout.path, json!({"name": "other"})).assert_error(403, "entityReadOnly");
    rollout.try_send_command("retry").assert_error(404, NOT_FOUND);
    let duplicate = fleet.build_source_body(json!({"name": rollout.get_json()["name"]}));
    fleet.api.post("/rollouts", duplicate).assert_error(409, ALREADY_EXISTS);
}

#[test]
fn rollout_retry_creates_new_rollout_for_failed_targets() {
    let fleet = Fleet::with_mock_clock(3);
    let matcher = json!({"mode": "denylist", "causes": ["install"], "ranges": [[1, 2]]});
    let fields = json!({"name": "spring", "type": "soft", "weight": 3, "maintenanceWindow": build_maintenance_window(-5)});
    let rollout = fleet.start_rollout(merge_json(
        set_policy_field(build_long_delay_policy(2), "statusCodeMatcher", matcher),
        fields,
    ));
    rollout.try_send_command("retry").assert_error(400, CONSTRAINT_VIOLATION);
    install_updates(&fleet.devices[..2]);
    fail_next_attempt(&fleet.devices[2]);
    rollout.wait_for_state(json!({"status": "finished"}));

    let (created, original) =
        (rollout.try_send_command("retry").assert_status(201), rollout.get_json());
    let expected = json!({
        "name": "spring_retry", "status": "ready", "totalTargets": 1, "totalGroups": 1, "type": "soft",
        "weight": 1000, "targetFilterQuery": format!("failedrollout=={}", rollout.id),
        "retry": original["retry"], "maintenanceWindow": original["maintenanceWindow"],
    });
    assert_json_contains(&created, expected);
    rollout.try_send_command("retry").assert_error(409, ALREADY_EXISTS);

    let retry_rollout = SourceHandle::from_server(&fleet, &created);
    retry_rollout.send_command("start");
    install_updates(&fleet.devices[2..]);
    retry_rollout.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 1})),
    ));
    assert_message_contains(
        &retry_rollout.try_send_command("retry").assert_error(400, CONSTRAINT_VIOLATION),
        "matches no target",
    );
}
