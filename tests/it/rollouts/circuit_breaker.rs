//! The retry circuit breaker of rollouts and auto-assignments.

use crate::support::fleet::*;

const OPEN_GAUGE: &str = "harrier_retry_breakers_open";

/// Builds rollout options with a circuit breaker (`window` 3, `openSeconds` 3600). `fields`
/// override the breaker's settings.
fn build_breaker_options(fields: Value) -> Value {
    let breaker =
        merge_json(json!({"window": 3, "failurePercent": 100, "openSeconds": 3600}), fields);
    merge_json(
        build_equal_groups(1, 100, 100),
        set_policy_field(build_short_delay_policy(5), "circuitBreaker", breaker),
    )
}

fn build_breaker_state(name: &str) -> Value {
    json!({"circuitBreaker": {"state": name}})
}

#[test]
fn breaker_opens_only_on_full_window_of_infrastructure_failures() {
    let fleet = Fleet::with_mock_clock(7);
    let rollout = fleet.start_rollout(build_breaker_options(json!({})));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    fail_updates(&fleet.devices[2..3], "Not enough free space");
    fail_updates(&fleet.devices[3..5], HTTP_503_MESSAGE);
    assert_json_contains(&rollout.get_json(), build_breaker_state("closed"));
    assert_eq!(fleet.get_metric(OPEN_GAUGE), 0.0);

    fail_updates(&fleet.devices[5..6], "Something unheard of");
    assert_json_contains(&rollout.get_json(), build_breaker_state("open"));
    assert_eq!(fleet.get_metric(OPEN_GAUGE), 1.0);
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[2]), "breaker");
    assert_json_contains(
        &rollout.list_groups()[0],
        merge_json(build_breaker_state("open"), json!({"retries": {"held": {"breaker": 1}}})),
    );
    assert!(fleet.devices[6].poll_deployment_id().is_some(), "a first attempt is never held");
    rollout.assert_counts_match_actions();

    fleet.api.delete(&rollout.path).assert_status(204);
    rollout.wait_for_state(json!({"status": "deleted"}));
    assert_eq!(fleet.get_metric(OPEN_GAUGE), 0.0);
}

#[test]
fn breaker_closes_only_on_success_of_attempt_fetched_after_opening() {
    let fleet = Fleet::with_mock_clock(5);
    let rollout = fleet.start_rollout(build_breaker_options(json!({})));
    let early_attempt = fleet.devices[3].start_attempt();
    fleet.advance_time(MILLISECOND);
    fail_updates(&fleet.devices[..3], HTTP_503_MESSAGE);
    fleet.devices[3].report_success(early_attempt);
    assert_json_contains(&rollout.get_json(), build_breaker_state("open"));

    install_updates(&fleet.devices[4..]);
    assert_json_contains(
        &rollout.get_json(),
        json!({"circuitBreaker": {"state": "closed", "openedAt": null}}),
    );
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    assert_json_contains(&rollout.get_json(), build_breaker_state("closed"));
}

#[test]
fn breaker_permits_probe_after_each_open_interval_until_success() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = fleet.start_rollout(build_breaker_options(
        json!({"openSeconds": 300, "probes": 1, "maxHoldSeconds": 3600}),
    ));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let opened_at = get_integer(&rollout.get_json()["circuitBreaker"]["openedAt"]);

    assert_offered_at(&fleet, &fleet.devices[0], opened_at + 300_000);
    let probe = fleet.devices[0].start_attempt();
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[1]), "breaker");
    fleet.advance_time(10 * SECOND);
    fleet.devices[0].report_failure(probe, &[HTTP_503_MESSAGE]);

    assert_offered_at(&fleet, &fleet.devices[1], get_epoch_millis() + 300_000);
    let probe = fleet.devices[1].start_attempt();
    fleet.devices[1].report_success(probe);
    assert_json_contains(&rollout.get_json(), build_breaker_state("closed"));
    assert!(
        fleet.devices[0].poll_deployment_id().is_some()
            && fleet.devices[2].poll_deployment_id().is_some()
    );
}

#[test]
fn breaker_releases_retry_after_max_hold_seconds() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = fleet.start_rollout(build_breaker_options(json!({"maxHoldSeconds": 600})));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let due_at = get_integer(&fleet.get_latest_action(&fleet.devices[2])["retry"]["nextRetryAt"]);

    assert_offered_at(&fleet, &fleet.devices[2], due_at + 600_000);

    fleet.devices[2].start_attempt();
    assert_json_contains(&rollout.get_json(), build_breaker_state("open"));
}

#[test]
fn resetting_or_disabling_breaker_releases_held_retries() {
    let fleet = Fleet::with_mock_clock(6);
    let (rollout_devices, auto_assigned_devices) = fleet.devices.split_at(3);
    let build_options = |query: &str| {
        merge_json(build_breaker_options(json!({})), json!({"targetFilterQuery": query}))
    };
    let (rollout, auto_assignment) = (
        fleet.start_rollout(build_options("id<d0003")),
        fleet.start_auto_assignment(build_options("id>=d0003")),
    );
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    assert_eq!(fleet.get_metric(OPEN_GAUGE), 2.0);

    for (source, devices) in
        [(&rollout, rollout_devices), (&auto_assignment, auto_assigned_devices)]
    {
        assert_eq!(fleet.poll_hold_reason(&devices[0]), "breaker");
        source.send_command("resetBreaker");
        assert_json_contains(&source.get_json(), build_breaker_state("closed"));
    }
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    for (source, devices) in
        [(&rollout, rollout_devices), (&auto_assignment, auto_assigned_devices)]
    {
        assert_eq!(fleet.poll_hold_reason(&devices[0]), "breaker");
        let changed = fleet.api.put(
            &source.path,
            set_policy_field(build_short_delay_policy(5), "circuitBreaker", json!(false)),
        );
        assert_json_contains(
            &changed.assert_status(200),
            json!({"circuitBreaker": null, "retry": {"circuitBreaker": false}}),
        );
        assert!(devices[0].poll_deployment_id().is_some());
    }
    assert_eq!(fleet.get_metric(OPEN_GAUGE), 0.0);
}

#[test]
fn breaker_stays_open_after_sigkill_and_holds_bulk_retry() {
    let mut fleet = Fleet::with_binary(3);
    let rollout = fleet.start_rollout(build_breaker_options(json!({})));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let before = rollout.get_json();

    fleet.kill_and_restart();

    assert_eq!(
        fleet.api.get(&rollout.path).assert_status(200)["circuitBreaker"],
        before["circuitBreaker"]
    );
    let bulk = fleet.api.post("/actions/retry", json!({"q": "active==true", "spreadSeconds": 0}));
    assert_json_contains(&bulk.assert_status(200), json!({"retried": 3}));
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");
}
