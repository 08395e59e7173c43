//! Manual retry of a single action.

use crate::support::helpers::*;

#[track_caller]
fn assert_conflict(server: &Server, action: i64, reason: &str) {
    let action_before = server.get_action(action);
    retry_action(server, action, Value::Null).assert_error(409, &format!("retry.{reason}"));
    assert_eq!(server.get_action(action), action_before);
}

#[test]
fn failed_action_can_be_retried_without_retry_policy() {
    let (server, device, set, action) = setup_mock_clock_device(json!({}));
    fail_next_attempt(&device);
    server.advance_time(SECOND);
    let response =
        retry_action(&server, action, json!({"reason": "disk replaced"})).assert_status(200);
    assert_json_contains(
        &response,
        json!({"id": action, "status": "running", "active": true, "retry": {
            "state": "running", "retryCount": 1, "source": null,
            "history": [{"outcome": "failed", "retriedBy": "admin", "reason": "disk replaced"}]
        }}),
    );
    assert_eq!(response["retry"]["history"][0]["retriedAt"], get_epoch_millis());
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));
    assert_ne!(fail_next_attempt(&device), action);

    let retry_for_target = |target| {
        server.api.send_request("POST", &format!("/targets/{target}/actions/{action}/retry"), b"")
    };
    server.create_device("other");
    retry_for_target("other").assert_error(404, NOT_FOUND);
    retry_for_target("dev").assert_status(200);
    device.report_success(device.start_attempt());
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "retry": {"state": "succeeded", "retryCount": 2}}),
    );
    retry_action(&server, 9999, Value::Null).assert_error(404, NOT_FOUND);
}

#[test]
fn delay_out_of_range_is_rejected() {
    let (server, device, _, action) = setup_mock_clock_device(json!({}));
    fail_next_attempt(&device);
    for seconds in [-1, i64::MAX] {
        let response = retry_action(&server, action, json!({"delaySeconds": seconds}));
        assert_message_contains(&response.assert_status(400).to_string(), "delaySeconds");
    }
}

#[test]
fn delay_schedules_retry_and_second_request_only_reschedules() {
    let (server, device, _, action) = setup_mock_clock_device(json!({}));
    fail_next_attempt(&device);
    server.advance_time(SECOND);
    let waiting_action =
        retry_action(&server, action, json!({"delaySeconds": 3600})).assert_status(200);
    assert_json_contains(&waiting_action["retry"], json!({"state": "waiting", "retryCount": 1}));
    assert_eq!(waiting_action["retry"]["nextRetryAt"], get_epoch_millis() + 3_600_000);
    assert_eq!(device.poll_deployment_id(), None);

    assert_json_contains(
        &retry_action(&server, action, Value::Null).assert_status(200)["retry"],
        json!({"state": "running", "retryCount": 1}),
    );
    assert!(device.poll_deployment_id().is_some());
}

#[test]
fn manual_retry_neither_consumes_nor_resets_automatic_retries() {
    let matcher = json!({"mode": "denylist", "causes": ["corrupt"]});
    let (server, device, _, action) = setup_mock_clock_device(set_policy_field(
        build_long_delay_policy(1),
        "statusCodeMatcher",
        matcher,
    ));
    device.report_failure(device.start_attempt(), &["HASH mismatch"]);
    for _ in 0..3 {
        retry_action(&server, action, Value::Null).assert_status(200);
        fail_next_attempt(&device);
    }
    let state = &server.get_action(action)["retry"];
    assert_eq!(
        collect_field(&state["history"], "outcome"),
        json!(["ineligible", "retried", "exhausted", "exhausted"])
    );
    assert_eq!(state["retryCount"], 3);
}

#[test]
fn manual_retry_ignores_deadline() {
    let (server, device, _, action) = setup_mock_clock_device(set_policy_field(
        build_long_delay_policy(1),
        "deadlineSeconds",
        json!(1),
    ));
    fail_next_attempt(&device);
    assert_eq!(server.get_action(action)["retry"]["state"], "expired");
    retry_action(&server, action, json!({"delaySeconds": 60})).assert_status(200);
    assert_offered_at(&server, &device, get_epoch_millis() + 60_000);
    device.report_success(device.start_attempt());
    assert_eq!(server.get_action(action)["status"], "finished");
}

#[test]
fn new_policy_resets_backoff_but_not_retry_count() {
    let (server, device, _, action) = setup_mock_clock_device(build_long_delay_policy(1));
    fail_next_attempt(&device);
    retry_action(&server, action, Value::Null).assert_status(200);
    fail_next_attempt(&device);
    assert_message_contains(
        &retry_action(&server, action, build_long_delay_policy(101)).assert_status(400).to_string(),
        "maxRetries",
    );
    let delay = json!({"initialDelaySeconds": 1000, "maxDelaySeconds": 9000, "jitter": "none"});
    retry_action(
        &server,
        action,
        set_policy_field(build_long_delay_policy(1), "delayPolicy", delay),
    )
    .assert_status(200);
    fail_next_attempt(&device);
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({
            "state": "waiting", "retryCount": 3, "history": [{}, {"outcome": "exhausted"}, {"delayMillis": 1_000_000}]
        }),
    );
}

#[test]
fn only_failed_or_waiting_action_can_be_retried() {
    let (server, device, _, action) = setup_mock_clock_device(json!({}));
    assert_conflict(&server, action, "attemptUnderWay");
    device.report_success(action);
    let newer_action = server.assign_set(&device, server.create_release("2"), json!({}));
    assert_conflict(&server, action, "succeeded");
    cancel_action(&server, &device, newer_action).assert_status(204);
    force_cancel_action(&server, &device, newer_action).assert_status(204);
    assert_conflict(&server, newer_action, "canceled");
}

#[test]
fn retry_is_rejected_after_set_deletion_or_newer_action() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let (device, action) = create_failed_action(&server, "dev", set, json!({}));
    let (_, other_action) = create_failed_action(&server, "other", set, json!({}));
    server.api.delete(&format!("/distributionsets/{set}")).assert_status(204);
    assert_conflict(&server, other_action, "setUnusable");

    let newer_action = server.assign_set(&device, server.create_release("2"), json!({}));
    assert_conflict(&server, action, "otherActionActive");
    device.report_success(newer_action);
    assert_conflict(&server, action, "superseded");
}

#[test]
fn action_is_limited_to_250_attempts() {
    let (server, device, _, action) = setup_mock_clock_device(json!({}));
    device.report_failure(action, &[]);
    for _ in 1..250 {
        assert_eq!(retry_action(&server, action, Value::Null).status, 200);
        device.report_failure(device.poll_deployment_id().unwrap(), &[]);
    }
    assert_conflict(&server, action, "tooManyAttempts");
    assert_eq!(server.get_action(action)["retry"]["history"].as_array().unwrap().len(), 250);
}

#[test]
fn exactly_one_concurrent_retry_request_succeeds() {
    let (server, device, _, action) = setup_mock_clock_device(json!({}));
    fail_next_attempt(&device);
    let mut responses = run_concurrently(8, || retry_action(&server, action, Value::Null));
    responses.sort_by_key(|response| response.status);
    responses[0].assert_status(200);
    for response in &responses[1..] {
        response.assert_error(409, "retry.attemptUnderWay");
    }
    assert_eq!(server.get_action(action)["retry"]["retryCount"], 1);
}
