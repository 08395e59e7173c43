//! The retry budget, which limits the number of retries in flight.

use crate::support::fleet::*;

#[test]
fn budget_slot_is_acquired_on_poll_and_released_when_attempt_ends() {
    let fleet = Fleet::with_mock_clock(5);
    let rollout = fleet.start_rollout(build_budget_options(0, 2));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let [offline, first, second, third, fourth] = &fleet.devices[..] else { unreachable!() };
    let (first_attempt, second_attempt) = (first.start_attempt(), second.start_attempt());
    for device in [third, fourth, third] {
        assert_eq!(fleet.poll_hold_reason(device), "budget");
    }
    let retries =
        json!({"waiting": 1, "inFlight": 2, "budget": 2, "held": {"budget": 2, "pause": 0}});
    assert_json_contains(&rollout.get_json(), json!({"retries": retries, "circuitBreaker": null}));
    assert_json_contains(
        &fleet.get_latest_action(offline),
        json!({"retry": {"state": "waiting", "heldBy": null}}),
    );
    assert_json_contains(
        &fleet.get_latest_action(third),
        json!({"status": "running", "retry": {"retryCount": 1}}),
    );
    assert_eq!(third.send_poll()["config"]["polling"]["sleep"], "00:05:00");
    assert_eq!(
        (fleet.get_metric("harrier_retries_held"), fleet.get_metric("harrier_retries_waiting")),
        (2.0, 1.0)
    );
    rollout.assert_counts_match_actions();

    first.report_success(first_attempt);
    assert!(third.poll_deployment_id().is_some());
    assert_eq!(fourth.poll_deployment_id(), None);
    second.report_failure(second_attempt, &[HTTP_503_MESSAGE]);
    assert!(fourth.poll_deployment_id().is_some());
    fleet.api.delete(&format!("/targets/{}", third.id)).assert_status(204);
    assert!(offline.poll_deployment_id().is_some());
    assert_json_contains(
        &rollout.get_json(),
        json!({"retries": {"inFlight": 2, "healed": 1, "held": {"budget": 0}}}),
    );
    rollout.assert_counts_match_actions();
}

#[test]
fn concurrent_polls_do_not_exceed_budget_percentage_of_started_actions() {
    let fleet = Fleet::with_mock_clock(30);
    let rollout =
        fleet.start_rollout(merge_json(build_budget_options(25, 1), json!({"amountGroups": 2})));
    let (started, scheduled) = fleet.devices.split_at(15);
    let replacements = scheduled[..10].iter().map(|device| json!({"id": device.id})).collect();
    let path = format!("/distributionsets/{}/assignedTargets", fleet.create_release("2"));
    fleet.api.post(&path, replacements).assert_status(200);
    fail_updates(started, HTTP_503_MESSAGE);
    fleet.advance_time(SECOND);

    assert_eq!(count_concurrent_offers(started), 3);
    assert_json_contains(
        &rollout.get_json(),
        json!({"retries": {"budget": 3, "inFlight": 3, "held": {"budget": 12}}}),
    );
}

#[test]
fn budget_slot_is_released_after_inactivity_timeout() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_budget_options(0, 1));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let inactive_attempt = fleet.devices[0].start_attempt();
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[1]), "budget");

    assert_offered_at(&fleet, &fleet.devices[1], get_epoch_millis() + HOUR.as_millis());

    install_updates(&fleet.devices[1..]);
    fleet.devices[0].report_success(inactive_attempt);
    rollout.wait_for_state(json!({"status": "finished", "retries": {"inFlight": 0, "healed": 2}}));
}

#[test]
fn budget_holds_bulk_retry_but_not_forced_or_single_retry() {
    let fleet = Fleet::with_mock_clock(5);
    let rollout =
        fleet.start_rollout(set_policy_field(build_budget_options(0, 1), "maxRetries", json!(0)));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    rollout.wait_for_state(json!({"status": "finished"}));
    let query = format!("rollout.id=={};status==error", rollout.id);
    let bulk = fleet.api.post("/actions/retry", json!({"q": query, "spreadSeconds": 0}));
    assert_json_contains(&bulk.assert_status(200), json!({"matched": 5, "retried": 5}));

    assert_eq!(fleet.devices.iter().filter_map(Device::poll_deployment_id).count(), 1);
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[1]), "budget");
    let single = retry_action(
        &fleet,
        get_integer(&fleet.get_latest_action(&fleet.devices[1])["id"]),
        Value::Null,
    );
    assert_json_contains(
        &single.assert_status(200),
        json!({"retry": {"state": "running", "retryCount": 1}}),
    );
    let forced = json!({"q": "retryState==held", "spreadSeconds": 0, "force": true});
    assert_json_contains(
        &fleet.api.post("/actions/retry", forced).assert_status(200),
        json!({"retried": 3}),
    );

    assert_eq!(fleet.devices.iter().filter_map(Device::poll_deployment_id).count(), 5);
    install_updates(&fleet.devices);
    assert_json_contains(&rollout.get_json(), json!({"retries": {"healed": 5, "inFlight": 0}}));
    rollout.assert_counts_match_actions();
}
