//! Retry behavior in the device API.

use crate::support::helpers::*;

#[track_caller]
fn get_sleep_seconds(device: &Device) -> i64 {
    let poll = device.send_poll();
    let parts = poll["config"]["polling"]["sleep"].as_str().unwrap().split(':');
    parts.fold(0, |seconds, part| seconds * 60 + part.parse::<i64>().unwrap())
}

#[test]
fn each_attempt_has_new_id_and_action_id_is_unchanged() {
    let (server, device, set, action) = setup_mock_clock_device(build_short_delay_policy(2));
    let first_attempt = fail_next_attempt(&device);
    let next_retry_at =
        get_integer(&server.get_action(action)["retry"]["history"][0]["timestamp"]) + 1000;
    assert_offered_at(&server, &device, next_retry_at);
    let second_attempt = device.poll_deployment_id().unwrap();
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "running", "nextRetryAt": null}),
    );
    assert_eq!(fail_next_attempt(&device), second_attempt);
    let third_attempt = device.start_attempt();
    assert_eq!(
        device.fetch_deployment(third_attempt).assert_status(200)["id"],
        third_attempt.to_string()
    );
    device.report_success(third_attempt);

    assert!(
        first_attempt == action && first_attempt < second_attempt && second_attempt < third_attempt
    );
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "retry": {
            "state": "succeeded", "retryCount": 2, "history": [
                {"attempt": 1, "deviceActionId": first_attempt, "outcome": "retried"},
                {"attempt": 2, "deviceActionId": second_attempt, "outcome": "retried"},
                {"attempt": 3, "deviceActionId": third_attempt, "outcome": "succeeded", "cause": null}
            ]
        }}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
    assert_eq!(device.poll_link_id("installedBase"), Some(third_attempt));
    assert_eq!(
        device.ddi.get(&format!("/installedBase/{third_attempt}")).assert_status(200)["id"],
        third_attempt.to_string()
    );
    assert_eq!(get_total_count(&server, "/actions"), 1);
    assert!(server.assign_set(&server.create_device("other"), set, json!({})) > third_attempt);
}

#[test]
fn set_can_be_reassigned_after_retries_are_exhausted() {
    let (server, device, set, action) = setup_mock_clock_device(build_short_delay_policy(1));
    fail_next_attempt(&device);
    let repeat_result =
        server.api.post("/targets/dev/assignedDS", json!({"id": set})).assert_status(200);
    assert_json_contains(&repeat_result, json!({"assigned": 0, "alreadyAssigned": 1}));
    fail_next_attempt(&device);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "error", "retry": {
            "state": "exhausted", "retryCount": 1, "history": [{"outcome": "retried"}, {"outcome": "exhausted"}]
        }}),
    );
    assert_eq!(device.poll_deployment_id(), None);
    let new_action = server.assign_set(&device, set, json!({}));
    assert_eq!(device.poll_deployment_id(), Some(new_action));
}

#[test]
fn poll_during_backoff_has_no_deployment_and_sleep_equals_remaining_delay() {
    let (server, device, _, _) = setup_mock_clock_device(build_long_delay_policy(1));
    server.update_settings(json!({"pollingTime": "12:00:00"}));
    assert_eq!(get_sleep_seconds(&device), 300);
    fail_next_attempt(&device);
    assert_json_contains(
        &device.send_poll()["_links"],
        json!({"deploymentBase": null, "cancelAction": null}),
    );

    assert_eq!(get_sleep_seconds(&device), 3600);
    server.advance_time(1000 * SECOND);
    assert_eq!(get_sleep_seconds(&device), 2600);
    for (polling_time, seconds) in [("00:10:00", 600), ("00:00:01", 1)] {
        server.update_settings(json!({"pollingTime": polling_time}));
        assert_eq!(get_sleep_seconds(&device), seconds);
    }
}

#[test]
fn sleep_is_not_reduced_without_retry_policy() {
    let (server, device, _, _) = setup_mock_clock_device(json!({}));
    server.update_settings(json!({"pollingTime": "12:00:00"}));
    assert_eq!(get_sleep_seconds(&device), 43_200);
}

#[test]
fn sleep_is_at_least_five_seconds_during_backoff_and_not_reduced_for_last_attempt() {
    let (server, device, _, _) = setup_mock_clock_device(build_short_delay_policy(1));
    server.update_settings(json!({"pollingTime": "12:00:00"}));
    fail_next_attempt(&device);
    assert_eq!(get_sleep_seconds(&device), 5);

    server.advance_time(SECOND);

    assert_eq!(get_sleep_seconds(&device), 43_200);
    device.start_attempt();
    assert_eq!(get_sleep_seconds(&device), 43_200);
}

#[test]
fn exponential_backoff_offers_each_retry_after_its_delay() {
    let delay = json!({
        "type": "exponential", "initialDelaySeconds": 60, "multiplier": 2, "maxDelaySeconds": 300,
        "jitter": "none",
    });
    let options = json!({"retry": {"maxRetries": 5, "delayPolicy": delay}});
    let (server, device, _, _) = setup_mock_clock_device(options);

    for delay_seconds in [60, 120, 240, 300, 300] {
        fail_next_attempt(&device);
        assert_offered_at(&server, &device, get_epoch_millis() + delay_seconds * 1000);
    }
}

#[test]
fn feedback_for_completed_attempt_returns_200_without_state_change() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    for (name, options) in [("plain", json!({})), ("retrying", build_long_delay_policy(3))] {
        let (device, action) = create_failed_action(&server, name, set, options);
        let action_before = server.get_action(action);
        device.report_failure(action, &["again"]);
        report_progress(&device, action, "proceeding", &["late"]);
        assert_eq!(device.fetch_deployment(action).status, 404);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": action_before["status"], "retry": action_before["retry"]}),
        );
    }
    let device = server.create_device("done");
    let action = server.assign_set(&device, set, build_long_delay_policy(3));
    device.report_success(action);
    device.report_success(action);
    report_progress(&device, action, "proceeding", &["late"]);
    assert_eq!(device.fetch_deployment(action).status, 404);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "retry": {"retryCount": 0}}),
    );
}

#[test]
fn concurrent_duplicate_failures_consume_one_retry() {
    let (server, device, _, action) = setup_mock_clock_device(build_long_delay_policy(5));
    device.start_attempt();
    run_concurrently(8, || device.report_failure(action, &["Installation failed !"]));
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"retryCount": 1, "history": [{"attempt": 1}]}),
    );
}

#[test]
fn late_success_is_accepted_before_next_attempt_is_fetched() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    for name in ["waiting", "offered"] {
        let (device, action) = create_failed_action(&server, name, set, build_long_delay_policy(1));
        if name == "offered" {
            retry_action(&server, action, Value::Null).assert_status(200);
            assert!(device.poll_deployment_id().is_some());
        }
        device.report_success(action);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "finished", "retry": {
                "state": "succeeded", "nextRetryAt": null, "history": [{"outcome": "succeeded"}]
            }}),
        );
        assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
        assert_eq!(device.poll_deployment_id(), None);
    }
}

#[test]
fn late_success_is_ignored_after_next_fetch_or_final_failure() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let (device, action) = create_failed_action(&server, "dev", set, json!({}));
    device.report_success(action);
    assert_eq!(get_target_state(&server, &device), json!(["error", null, null]));

    retry_action(&server, action, Value::Null).assert_status(200);
    let second_attempt = device.start_attempt();
    device.report_success(action);
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));
    assert_eq!(device.poll_deployment_id(), Some(second_attempt));
}

#[test]
fn update_failed_message_fails_attempt_only_after_prior_feedback() {
    let (server, device, _, action) = setup_mock_clock_device(build_long_delay_policy(1));
    device.report_failure(device.start_attempt(), &["Update Failed."]);
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "running", "retryCount": 0}),
    );
    assert_message_contains(
        &get_status_history(&server, &device, action).to_string(),
        "Update Failed.",
    );
    assert_eq!(device.poll_deployment_id(), Some(action));

    report_progress(&device, action, "proceeding", &["All Chunks Installed."]);
    assert_eq!(device.poll_deployment_id(), Some(action));
    device.report_failure(action, &["Update Failed."]);
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "waiting", "retryCount": 1}),
    );
}

#[test]
fn skipped_update_does_not_set_installed_set() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    for (name, options, detail, status) in [
        ("says-so", json!({}), "Skipped Update.", "retrieved"),
        (
            "window",
            json!({"maintenanceWindow": build_maintenance_window(600)}),
            "Skipped Update.",
            "retrieved",
        ),
        (
            "download",
            json!({"type": "downloadonly"}),
            "Update (download-only) completed.",
            "downloaded",
        ),
    ] {
        let device = server.create_device(name);
        let action = server.assign_set(&device, set, options);
        device
            .send_feedback(
                device.start_attempt(),
                Device::build_feedback("closed", "success", None, &[detail]),
            )
            .assert_status(200);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": status, "active": status == "retrieved"}),
        );
        assert_eq!(get_target_state(&server, &device)[2], Value::Null, "{name}");
        assert_message_contains(&get_status_history(&server, &device, action).to_string(), detail);
    }
}

#[test]
fn retry_preserves_action_type_weight_and_maintenance_window() {
    let (mut options, window) = (build_short_delay_policy(1), build_maintenance_window(-30));
    (options["type"], options["weight"], options["maintenanceWindow"]) =
        (json!("soft"), json!(5), window.clone());
    let (server, device, _, action) = setup_mock_clock_device(options);
    fail_next_attempt(&device);
    let body = device.fetch_deployment(device.start_attempt()).assert_status(200);
    assert_json_contains(
        &body["deployment"],
        json!({"update": "attempt", "maintenanceWindow": "available"}),
    );
    assert_json_contains(
        &server.get_action(action),
        json!({"forceType": "soft", "weight": 5, "maintenanceWindow": window}),
    );
}

#[test]
fn cancel_or_new_assignment_cancels_waiting_retry_without_device_confirmation() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let canceled_state = json!({"status": "canceled", "active": false, "retry": {"state": "canceled", "nextRetryAt": null}});
    let (device, action) =
        create_failed_action(&server, "canceled", set, build_long_delay_policy(1));
    cancel_action(&server, &device, action).assert_status(204);
    assert_json_contains(&server.get_action(action), canceled_state.clone());
    assert_eq!((device.poll_link_id("cancelAction"), device.poll_deployment_id()), (None, None));

    let (device, action) =
        create_failed_action(&server, "superseded", set, build_long_delay_policy(1));
    let new_action = server.assign_set(&device, server.create_release("2"), json!({}));
    assert_json_contains(&server.get_action(action), canceled_state);
    assert_eq!(
        (device.poll_link_id("cancelAction"), device.poll_deployment_id()),
        (None, Some(new_action))
    );
}

#[test]
fn cancellation_of_running_retry_uses_attempt_id() {
    let (server, device, _, action) = setup_mock_clock_device(build_short_delay_policy(1));
    fail_next_attempt(&device);
    let second_attempt = device.start_attempt();
    assert_eq!(server.create_device("other").fetch_deployment(second_attempt).status, 404);
    cancel_action(&server, &device, action).assert_status(204);
    assert_eq!(device.poll_link_id("cancelAction"), Some(second_attempt));
    let body = device.ddi.get(&format!("/cancelAction/{second_attempt}")).assert_status(200);
    assert_eq!(body["cancelAction"]["stopId"], second_attempt.to_string());
    send_cancel_feedback(&device, second_attempt, "closed", "success").assert_status(200);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "canceled", "retry": {"state": "canceled"}}),
    );
}

/// Creates a `requiredMigrationStep` action on its last retry and a newer action with a higher
/// weight. Returns the server, the device and both action IDs.
fn setup_migration_step() -> (Server, Device, i64, i64) {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    server
        .api
        .put(&format!("/distributionsets/{set}"), json!({"requiredMigrationStep": true}))
        .assert_status(200);
    let mut options = build_long_delay_policy(1);
    options["weight"] = json!(1);
    let (device, migration_action) = create_failed_action(&server, "dev", set, options);
    let newer_action = server.assign_set(&device, server.create_release("2"), json!({}));
    assert_eq!(server.get_action(migration_action)["retry"]["state"], "waiting");
    assert_eq!((device.poll_link_id("cancelAction"), device.poll_deployment_id()), (None, None));
    retry_action(&server, migration_action, Value::Null).assert_status(200);
    (server, device, migration_action, newer_action)
}

#[test]
fn newer_action_is_offered_after_migration_step_retry_succeeds() {
    let (server, device, migration_action, newer_action) = setup_migration_step();
    device.report_success(device.start_attempt());
    assert_eq!(server.get_action(migration_action)["status"], "finished");
    assert_eq!(get_target(&server, &device)["updateStatus"], "pending");
    assert_eq!(device.poll_deployment_id(), Some(newer_action));
}

#[test]
fn newer_action_is_canceled_when_migration_step_fails_permanently() {
    let (server, device, migration_action, newer_action) = setup_migration_step();
    fail_next_attempt(&device);
    assert_eq!(server.get_action(migration_action)["retry"]["state"], "exhausted");
    assert_json_contains(
        &server.get_action(newer_action),
        json!({"status": "canceled", "active": false}),
    );
    assert_eq!(device.poll_deployment_id(), None);
    assert_eq!(get_target_state(&server, &device), json!(["error", null, null]));
}
