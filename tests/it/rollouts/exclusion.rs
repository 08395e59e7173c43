//! Exclusion: matching targets get no further attempt, and leave every threshold and rate.

use crate::support::fleet::*;
use std::thread;

const INSTALL_FAILURE_MESSAGE: &str = "Installation failed !";

#[track_caller]
fn send_exclusion(fleet: &Fleet, source: &SourceHandle, body: Value) -> Response {
    fleet.api.post(&format!("{}/exclude", source.path), body)
}

/// Excludes the targets that match `query`, and returns the count from the response.
#[track_caller]
fn exclude_targets(fleet: &Fleet, source: &SourceHandle, query: &str) -> i64 {
    get_integer(&send_exclusion(fleet, source, json!({"q": query})).assert_status(200)["excluded"])
}

/// Polls with each of `devices`, and returns the ids of those that are offered a deployment.
fn list_offered_devices(devices: &[Device]) -> Vec<&str> {
    let offered_devices = devices.iter().filter(|device| device.poll_deployment_id().is_some());
    offered_devices.map(|device| device.id.as_str()).collect()
}

#[test]
fn exclusion_counts_only_matching_members_and_withholds_their_first_attempts() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = fleet.start_rollout(json!({"targetFilterQuery": "id<d0003"}));

    assert_eq!(exclude_targets(&fleet, &rollout, "id>d0000"), 2);

    assert_eq!(list_offered_devices(&fleet.devices), ["d0000"]);
    assert_json_contains(&rollout.get_json(), json!({"excluded": 2, "exclusions": ["id>d0000"]}));
    assert_eq!(fleet.count_matches("/actions", "excluded==true"), 2);
    rollout.assert_counts_match_actions();
}

#[test]
fn excluded_target_gets_no_automatic_retry() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_short_delay_policy(3));
    fail_updates(&fleet.devices, INSTALL_FAILURE_MESSAGE);

    exclude_targets(&fleet, &rollout, "id==d0000");

    fleet.advance_time(2 * SECOND);
    assert_eq!(list_offered_devices(&fleet.devices), ["d0001"]);
}

#[test]
fn excluded_target_gets_no_manual_or_forced_retry() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    let action = fail_next_attempt(&fleet.devices[0]);

    exclude_targets(&fleet, &rollout, "id==d0000");

    let error = retry_action(&fleet, action, Value::Null).assert_status(409);
    assert_message_contains(error["errorCode"].as_str().unwrap(), "excluded");
    let bulk_retry = json!({"ids": [action], "force": true, "spreadSeconds": 0});
    assert_eq!(fleet.api.post("/actions/retry", bulk_retry).assert_status(200)["retried"], 0);
    assert_eq!(fleet.devices[0].poll_deployment_id(), None);
}

#[test]
fn later_group_finishes_without_its_excluded_target() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = fleet.start_rollout(build_equal_groups(2, 100, 0));

    exclude_targets(&fleet, &rollout, "id==d0003");

    install_updates(&fleet.devices[..3]);
    rollout.wait_for_state(json!({"status": "finished", "excluded": 1}));
    assert_eq!(fleet.devices[3].poll_deployment_id(), None);
}

#[test]
fn exclusion_before_start_applies_after_start() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.create_rollout(json!({}));

    assert_eq!(exclude_targets(&fleet, &rollout, "id==d0000"), 1);

    rollout.send_command("start");
    rollout.wait_for_state(json!({"status": "running", "excluded": 1}));
    assert_eq!(list_offered_devices(&fleet.devices), ["d0001"]);
}

#[test]
fn begun_attempt_continues_but_is_not_retried() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_short_delay_policy(3));
    let attempts: Vec<i64> = fleet.devices.iter().map(Device::start_attempt).collect();

    exclude_targets(&fleet, &rollout, "id==d*");

    assert_eq!(list_offered_devices(&fleet.devices), ["d0000", "d0001"]);
    fleet.devices[0].report_success(attempts[0]);
    fleet.devices[1].report_failure(attempts[1], &[INSTALL_FAILURE_MESSAGE]);
    fleet.advance_time(2 * SECOND);
    assert_eq!(get_installed_state(&fleet, &fleet.devices[0]), json!([fleet.set, false]));
    assert_eq!(fleet.devices[1].poll_deployment_id(), None);
}

/// Asserts that, after two excluded failures, exactly the third new failure pauses with `reason`.
#[track_caller]
fn assert_excluded_failures_are_ignored(fields: Value, reason: &str) {
    let fleet = Fleet::with_mock_clock(10);
    let rollout = fleet.start_rollout(fields);
    fail_updates(&fleet.devices[..2], INSTALL_FAILURE_MESSAGE);

    exclude_targets(&fleet, &rollout, "id<d0002");

    fail_updates(&fleet.devices[2..4], INSTALL_FAILURE_MESSAGE);
    fleet.advance_time(SECOND);
    assert_eq!(rollout.get_json()["status"], "running");
    fail_updates(&fleet.devices[4..5], INSTALL_FAILURE_MESSAGE);
    assert_json_contains(&rollout.get_json(), build_paused_state(reason));
}

#[test]
fn excluded_failures_leave_error_threshold() {
    // 3 of 8 targets exceed 30%, whereas 3 of 10 would not.
    assert_excluded_failures_are_ignored(build_equal_groups(1, 100, 30), "errorThreshold");
}

#[test]
fn excluded_failures_leave_failure_rate() {
    let safety = json!({"safety": {"failureRate": {"minFailures": 3}}});
    let fields = merge_json(build_equal_groups(1, 100, 100), safety);
    assert_excluded_failures_are_ignored(fields, "failureRate");
}

#[test]
fn excluded_failures_that_were_acknowledged_do_not_hide_new_failures() {
    let fleet = Fleet::with_mock_clock(10);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 20));
    fail_updates(&fleet.devices[..3], INSTALL_FAILURE_MESSAGE);
    rollout.send_command("resume");
    fleet.advance_time(SECOND);

    exclude_targets(&fleet, &rollout, "id<d0003");

    fail_updates(&fleet.devices[3..5], INSTALL_FAILURE_MESSAGE);
    assert_json_contains(&rollout.get_json(), build_paused_state("errorThreshold"));
}

#[test]
fn target_that_matches_after_attribute_change_is_not_offered_at_next_poll() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(json!({}));
    assert_eq!(exclude_targets(&fleet, &rollout, "attribute.revision==b"), 0);

    send_attributes(&fleet.devices[0], json!({"revision": "b"}));

    assert_eq!(list_offered_devices(&fleet.devices), ["d0001"]);
    rollout.wait_for_state(json!({"excluded": 1}));
}

#[track_caller]
fn assert_new_matching_target_is_excluded(fleet: &Fleet, source: &SourceHandle) {
    install_updates(&fleet.devices);
    exclude_targets(fleet, source, "id==d-excluded");

    let new_devices = fleet.create_devices(&["d-excluded", "d-included"]);

    new_devices[1].start_attempt();
    assert_eq!(new_devices[0].poll_deployment_id(), None);
}

#[test]
fn dynamic_rollout_excludes_new_matching_target() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(json!({"dynamic": true, "amountGroups": 1}));
    assert_new_matching_target_is_excluded(&fleet, &rollout);
}

#[test]
fn auto_assignment_excludes_new_matching_target() {
    let fleet = Fleet::with_mock_clock(1);
    assert_new_matching_target_is_excluded(&fleet, &fleet.start_auto_assignment(json!({})));
}

#[test]
fn repeated_exclusion_counts_no_target_twice() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = fleet.start_rollout(json!({}));

    let counts = [(); 2].map(|()| exclude_targets(&fleet, &rollout, "id<d0002"));

    assert_eq!(counts, [2, 0]);
    assert_json_contains(&rollout.get_json(), json!({"excluded": 2, "exclusions": ["id<d0002"]}));
}

#[test]
fn dry_run_counts_targets_and_excludes_none() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(json!({}));

    let response = send_exclusion(&fleet, &rollout, json!({"q": "id==d0000", "dryRun": true}));

    assert_eq!(response.assert_status(200), json!({"excluded": 1}));
    assert_json_contains(&rollout.get_json(), json!({"exclusions": null}));
    assert_eq!(list_offered_devices(&fleet.devices), ["d0000", "d0001"]);
}

#[test]
fn exclusion_repeated_after_sigkill_excludes_each_target_once() {
    let mut fleet = Fleet::with_binary(1101);
    let resource = fleet.start_rollout(json!({})).get_json();
    let (path, body) = (format!("/rollouts/{}/exclude", resource["id"]), json!({"q": "id>d0000"}));
    let build_client = |fleet: &Fleet| {
        fleet
            .api
            .with_header("Idempotency-Key", "k")
            .with_header("Content-Type", "application/json")
    };
    let api = build_client(&fleet);

    thread::scope(|scope| {
        scope.spawn(|| api.try_send_request("POST", &path, body.to_string().as_bytes()).is_ok());
        let rollout = SourceHandle::from_server(&fleet, &resource);
        wait_until("the stored exclusion", || rollout.get_json().get("exclusions").cloned());
        fleet.server.kill();
    });
    fleet.restart();

    assert_eq!(build_client(&fleet).post(&path, body).assert_status(200)["excluded"], 1100);
    let rollout = SourceHandle::from_server(&fleet, &resource);
    assert_json_contains(
        &rollout.get_json(),
        json!({"excluded": 1100, "exclusions": ["id>d0000"]}),
    );
    rollout.assert_counts_match_actions();
    fleet.devices[0].start_attempt();
    assert_eq!(fleet.devices[1100].poll_deployment_id(), None);
}

#[test]
fn missing_or_invalid_query_and_unknown_key_are_rejected_by_name() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = fleet.start_rollout(json!({}));
    for (body, expected_text) in [
        (json!({}), "is required"),
        (json!({"q": "colour==red"}), "colour"),
        (json!({"q": "id==d*", "dryrun": true}), "dryrun"),
    ] {
        let error = send_exclusion(&fleet, &rollout, body).assert_status(400);
        assert_message_contains(error["message"].as_str().unwrap(), expected_text);
    }
    assert_eq!(list_offered_devices(&fleet.devices), ["d0000"]);
}

#[test]
fn retry_rollout_keeps_exclusions() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices[..1], INSTALL_FAILURE_MESSAGE);
    exclude_targets(&fleet, &rollout, "id==d0000");
    fail_updates(&fleet.devices[1..], INSTALL_FAILURE_MESSAGE);
    rollout.wait_for_state(json!({"status": "finished"}));

    let created = rollout.try_send_command("retry").assert_status(201);

    let retry_rollout = SourceHandle::from_server(&fleet, &created);
    retry_rollout.send_command("start");
    retry_rollout.wait_for_state(json!({"status": "running", "exclusions": ["id==d0000"]}));
    assert_eq!(list_offered_devices(&fleet.devices), ["d0001"]);
}
