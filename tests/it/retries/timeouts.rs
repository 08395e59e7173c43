//! The retry policy's `attemptTimeoutSeconds` and `deadlineSeconds`.

use crate::support::fleet::*;

fn build_timeout_policy(max_retries: u32, timeout_seconds: u32) -> Value {
    set_policy_field(
        build_long_delay_policy(max_retries),
        "attemptTimeoutSeconds",
        json!(timeout_seconds),
    )
}

fn get_first_failure(server: &Server, action: i64) -> Option<Value> {
    server.get_action(action)["retry"]["history"].get(0).cloned()
}

#[test]
fn background_thread_of_binary_times_out_attempt() {
    let server = Server::start_binary();
    let device = server.create_device("dev");
    let action = server.assign_set(&device, server.create_release("1"), build_timeout_policy(1, 1));
    let start_time = get_epoch_millis();
    device.start_attempt();

    let failure = wait_until("the timeout", || get_first_failure(&server, action));

    assert_eq!(failure["cause"], "timeout");
    assert!(get_integer(&failure["timestamp"]) >= start_time + 1000);
}

#[test]
fn fetched_attempt_times_out_although_device_polls() {
    let (server, device, _, action) = setup_mock_clock_device(build_timeout_policy(1, 60));
    let start_time = get_epoch_millis();
    device.start_attempt();
    for _ in 0..5 {
        server.advance_time(10 * SECOND);
        device.send_poll();
        device.fetch_deployment(action).assert_status(200);
    }

    assert_times_out_at(&server, action, start_time + 60_000);

    assert_json_contains(
        &get_first_failure(&server, action).unwrap(),
        json!({"statusCode": null, "outcome": "retried"}),
    );
    assert_eq!(device.poll_deployment_id(), None);
}

#[test]
fn inactivity_timer_starts_at_fetch() {
    let (server, device, _, action) = setup_mock_clock_device(build_timeout_policy(1, 60));
    assert_eq!(device.poll_deployment_id(), Some(action));
    server.advance_time(HOUR);

    device.start_attempt();

    assert_times_out_at(&server, action, get_epoch_millis() + 60_000);
}

#[test]
fn inactivity_timer_does_not_run_while_update_is_skipped() {
    let server = Server::start_with_mock_clock();
    let (mut options, (window, opens_at)) =
        (build_timeout_policy(1, 60), build_upcoming_window(600));
    options["maintenanceWindow"] = window;
    let device = server.create_device("dev");
    let action = server.assign_set(&device, server.create_release("1"), options);
    assert_eq!(device.fetch_offered_deployment(), Some((action, "skip".into())));
    server.advance_time_to(opens_at);

    assert_eq!(device.fetch_offered_deployment(), Some((action, "forced".into())));

    assert_times_out_at(&server, action, opens_at + 60_000);
}

/// Repeats `activity` 1 ms before each timeout, then stops. Asserts that the attempt times out one
/// attempt timeout after the last activity.
fn assert_resets_inactivity_timer(first_message: &str, activity: impl Fn(&Device, i64, &str)) {
    let (server, device, set, action) = setup_mock_clock_device(build_timeout_policy(1, 60));
    let path = get_artifact_path(&server, set);
    report_progress(&device, device.start_attempt(), "proceeding", &[first_message]);
    for _ in 0..6 {
        server.advance_time(60 * SECOND - MILLISECOND);
        activity(&device, action, &path);
    }
    assert_times_out_at(&server, action, get_epoch_millis() + 60_000);
}

#[test]
fn feedback_resets_inactivity_timer() {
    assert_resets_inactivity_timer("Starting.", |device, id, _| {
        report_progress(device, id, "proceeding", &["busy"])
    });
}

#[test]
fn range_request_resets_inactivity_timer() {
    assert_resets_inactivity_timer("Starting.", |device, _, path| {
        device.ddi.with_header("Range", "bytes=0-1").get(path);
    });
}

#[test]
fn poll_resets_inactivity_timer_while_reboot_is_pending() {
    assert_resets_inactivity_timer("All Chunks Installed.", |device, _, _| {
        device.send_poll();
    });
}

/// Returns the server, the device, the set ID and the ID of an action whose only attempt timed out.
fn setup_timed_out_action() -> (Server, Device, i64, i64) {
    let (server, device, set, action) = setup_mock_clock_device(build_timeout_policy(0, 60));
    assert_eq!(device.start_attempt(), action);
    assert_times_out_at(&server, action, get_epoch_millis() + 60_000);
    assert_eq!(get_first_failure(&server, action).unwrap()["outcome"], "exhausted");
    (server, device, set, action)
}

#[test]
fn success_after_timeout_finishes_action() {
    let (server, device, set, action) = setup_timed_out_action();

    device.report_success(action);

    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "retry": {"history": [{"outcome": "succeeded"}]}}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
}

#[test]
fn success_after_timeout_is_accepted_even_with_newer_action() {
    let (server, device, set, action) = setup_timed_out_action();
    let newer_set = server.create_release("2");
    server.assign_set(&device, newer_set, json!({}));

    device.report_success(action);

    assert_eq!(server.get_action(action)["status"], "finished");
    assert_eq!(get_target_state(&server, &device), json!(["pending", newer_set, set]));
}

fn build_deadline_policy(deadline_seconds: u32) -> Value {
    set_policy_field(build_short_delay_policy(3), "deadlineSeconds", json!(deadline_seconds))
}

#[test]
fn waiting_retry_expires_after_deadline() {
    let (server, device, _, action) = setup_mock_clock_device(build_deadline_policy(600));
    let deadline = get_epoch_millis() + 600_000;
    fail_next_attempt(&device);

    assert_becomes_true_at(&server, deadline + 1, || {
        server.get_action(action)["retry"]["state"] == "expired"
    });

    assert_json_contains(
        &server.get_action(action),
        json!({"status": "error", "active": false, "retry": {"nextRetryAt": null}}),
    );
    assert_eq!(device.poll_deployment_id(), None);
    assert_eq!(get_target_state(&server, &device), json!(["error", null, null]));
}

#[test]
fn running_attempt_can_finish_after_deadline() {
    let (server, device, _, action) = setup_mock_clock_device(build_deadline_policy(600));
    device.start_attempt();

    server.advance_time(HOUR);

    assert_eq!(device.poll_deployment_id(), Some(action));
    device.report_success(action);
    assert_eq!(server.get_action(action)["status"], "finished");
}
