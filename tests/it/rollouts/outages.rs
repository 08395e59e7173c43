//! The default circuit breaker, which must strand almost no device in an outage of any length.

use crate::support::fleet::*;

const CANARY_SIZE: usize = 10;
/// The `openSeconds` that is derived from the delay of [`build_policy`], in milliseconds.
const OPEN_MILLIS: i64 = 300_000;

fn build_policy() -> Value {
    build_fixed_delay_policy(3, 30)
}

fn build_breaker_policy(breaker: Value) -> Value {
    set_policy_field(build_policy(), "circuitBreaker", breaker)
}

/// Starts a rollout of one group that no threshold pauses.
fn setup_rollout(device_count: usize, fields: Value) -> (Fleet, SourceHandle) {
    let fleet = Fleet::with_mock_clock(device_count);
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(1, 100, 100), fields));
    (fleet, rollout)
}

/// Like [`setup_rollout`], after the first ten devices have failed with the cause `server`.
fn setup_outage(device_count: usize, fields: Value) -> (Fleet, SourceHandle) {
    let (fleet, rollout) = setup_rollout(device_count, fields);
    fail_updates(&fleet.devices[..CANARY_SIZE], HTTP_503_MESSAGE);
    (fleet, rollout)
}

fn get_breaker_state(source: &SourceHandle) -> Value {
    source.get_json()["circuitBreaker"]["state"].take()
}

/// Polls once with `device`, and fails the attempt that is offered. Returns whether there was one.
fn fail_offered_attempt(device: &Device) -> bool {
    let offer = device.fetch_offered_deployment();
    offer.inspect(|(id, _)| device.report_failure(*id, &[HTTP_503_MESSAGE])).is_some()
}

/// Asserts that rounds of three failing first attempts follow each other after `interval_seconds`.
#[track_caller]
fn assert_probe_intervals(policy: Value, interval_seconds: &[i64]) {
    let (fleet, _) = setup_outage(CANARY_SIZE + 3 * interval_seconds.len(), policy);
    for (probes, seconds) in fleet.devices[CANARY_SIZE..].chunks(3).zip(interval_seconds) {
        assert_offered_at(&fleet, &probes[0], get_epoch_millis() + seconds * 1000);
        fail_updates(probes, HTTP_503_MESSAGE);
    }
}

/// Returns an outage in which the first device has just used one retry as a probe.
fn setup_failed_retry_probe() -> Fleet {
    let (fleet, _) = setup_outage(CANARY_SIZE, build_policy());
    fleet.advance_time_to(get_epoch_millis() + OPEN_MILLIS);
    assert!(fail_offered_attempt(&fleet.devices[0]));
    fleet
}

/// Returns a fleet whose first ten devices have failed direct assignments of `fleet.set`.
fn setup_direct_outage(device_count: usize) -> Fleet {
    let fleet = Fleet::with_mock_clock(device_count);
    for device in &fleet.devices {
        fleet.assign_set(device, fleet.set, build_policy());
    }
    fail_updates(&fleet.devices[..CANARY_SIZE], HTTP_503_MESSAGE);
    fleet
}

#[test]
fn canary_of_ten_opens_breaker_and_holds_first_attempts_and_retries() {
    let (fleet, rollout) = setup_rollout(11, build_policy());
    fail_updates(&fleet.devices[..9], HTTP_503_MESSAGE);
    assert_eq!(get_breaker_state(&rollout), "closed");

    fail_updates(&fleet.devices[9..10], HTTP_503_MESSAGE);

    assert_eq!(get_breaker_state(&rollout), "open");
    assert_eq!(fleet.devices[10].poll_deployment_id(), None);
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");
}

#[test]
fn early_failures_among_undecided_attempts_do_not_open_breaker() {
    let (fleet, rollout) = setup_rollout(30, build_policy());
    let attempts: Vec<i64> = fleet.devices.iter().map(Device::start_attempt).collect();

    for (device, attempt) in fleet.devices.iter().zip(attempts).step_by(2) {
        device.report_failure(attempt, &[HTTP_503_MESSAGE]);
    }

    assert_eq!(get_breaker_state(&rollout), "closed");
}

#[test]
fn unknown_cause_needs_full_window_and_holds_only_retries_for_bounded_time() {
    let (fleet, rollout) = setup_rollout(51, build_policy());
    fail_updates(&fleet.devices[..49], "Something unheard of");
    assert_eq!(get_breaker_state(&rollout), "closed");

    fail_updates(&fleet.devices[49..50], "Something unheard of");

    assert!(fleet.devices[50].poll_deployment_id().is_some());
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");
    fleet.advance_time(HOUR);
    assert!(fleet.devices[..50].iter().all(|device| device.poll_deployment_id().is_some()));
}

#[test]
fn outage_of_24_hours_strands_no_device() {
    let (fleet, rollout) = setup_outage(CANARY_SIZE, build_policy());
    let mut probe_count = 0;
    for hour in 1..=24 {
        fleet.advance_time(HOUR);
        probe_count += usize::from(fail_offered_attempt(&fleet.devices[probe_count % CANARY_SIZE]));
        let is_held = |device: &Device| device.poll_deployment_id().is_none();
        assert!(fleet.devices.iter().all(is_held), "an attempt was released in hour {hour}");
    }

    fleet.advance_time(5 * HOUR);
    install_updates(&fleet.devices);

    rollout.wait_for_state(build_status_counts(json!({"finished": CANARY_SIZE})));
}

#[test]
fn probe_interval_doubles_up_to_four_times_open_seconds() {
    assert_probe_intervals(build_policy(), &[300, 600, 1200, 1200]);
}

#[test]
fn probe_passes_full_ramp_up() {
    let fields = merge_json(build_policy(), json!({"safety": {"rampUp": {"initial": 10}}}));
    let (fleet, rollout) = setup_outage(11, fields);
    assert_eq!(rollout.get_json()["rampUp"], json!({"limit": 10, "begun": 10}));

    assert_offered_at(&fleet, &fleet.devices[10], get_epoch_millis() + OPEN_MILLIS);
}

#[test]
fn probe_prefers_target_with_most_retries_left() {
    let fleet = setup_failed_retry_probe();

    fleet.advance_time_to(get_epoch_millis() + 2 * OPEN_MILLIS);

    assert_eq!(fleet.devices[0].poll_deployment_id(), None);
    assert!(fleet.devices[1].poll_deployment_id().is_some());
}

#[test]
fn probe_uses_other_target_if_preferred_targets_do_not_poll() {
    let fleet = setup_failed_retry_probe();

    assert_offered_at(&fleet, &fleet.devices[0], get_epoch_millis() + 3 * OPEN_MILLIS);
}

#[test]
fn permanent_outage_uses_exactly_max_retries_per_action() {
    let policy = build_fixed_delay_policy(2, 30);
    let (fleet, rollout) = setup_outage(CANARY_SIZE, policy);
    let mut retry_counts = [0; CANARY_SIZE];

    for _ in 0..=2 * CANARY_SIZE {
        fleet.advance_time(5 * HOUR);
        for (device, retry_count) in fleet.devices.iter().zip(&mut retry_counts) {
            *retry_count += u32::from(fail_offered_attempt(device));
        }
    }

    assert_eq!(retry_counts, [2; CANARY_SIZE]);
    rollout.wait_for_state(json!({"status": "finished"}));
}

#[test]
fn remainder_of_broken_devices_drains_with_at_most_max_hold_per_retry() {
    let (fleet, rollout) = setup_rollout(24, build_policy());
    for pair in fleet.devices.chunks(2) {
        fail_updates(&pair[..1], HTTP_503_MESSAGE);
        install_updates(&pair[1..]);
    }

    for _ in 0..3 {
        fleet.advance_time(30 * SECOND + 3600 * SECOND);
        assert!(fleet.devices.iter().step_by(2).all(fail_offered_attempt));
    }

    let counts = build_status_counts(json!({"finished": 12, "error": 12}));
    rollout.wait_for_state(merge_json(json!({"status": "finished"}), counts));
}

#[test]
fn explicit_window_is_not_shortened_for_canary() {
    let (_fleet, rollout) = setup_outage(CANARY_SIZE, build_breaker_policy(json!({"window": 50})));

    assert_eq!(get_breaker_state(&rollout), "closed");
}

#[test]
fn explicit_open_seconds_does_not_back_off() {
    assert_probe_intervals(build_breaker_policy(json!({"openSeconds": 300})), &[300, 300, 300]);
}

#[test]
fn explicit_max_hold_seconds_bounds_hold_of_first_attempts() {
    let (fleet, _) = setup_outage(11, build_breaker_policy(json!({"maxHoldSeconds": 100})));

    assert_offered_at(&fleet, &fleet.devices[10], get_epoch_millis() + 100_000);
}

#[test]
fn derived_values_of_rollout_follow_edited_delay() {
    let (fleet, rollout) = setup_rollout(1, build_policy());
    let mut resource = rollout.get_json();
    resource["retry"]["delayPolicy"]["initialDelaySeconds"] = json!(6);

    let updated = fleet.api.put(&rollout.path, resource).assert_status(200);

    assert_json_contains(
        &updated["retry"]["circuitBreaker"],
        json!({"openSeconds": 60, "maxHoldSeconds": 720}),
    );
}

#[test]
fn derived_values_of_tenant_default_follow_edited_delay() {
    let (fleet, key) = (Fleet::with_mock_clock(1), "retry.policy.default");
    fleet.update_settings(json!({key: build_policy()["retry"]}));
    let mut policy =
        fleet.api.get(&format!("/system/configs/{key}")).assert_status(200)["value"].take();
    policy["delayPolicy"]["initialDelaySeconds"] = json!(6);

    fleet.update_settings(json!({key: policy}));

    assert_json_contains(
        &fleet.create_rollout(json!({})).get_json()["retry"]["circuitBreaker"],
        json!({"openSeconds": 60, "maxHoldSeconds": 720}),
    );
}

#[test]
fn direct_assignments_of_one_set_share_breaker_that_holds_only_retries() {
    let fleet = setup_direct_outage(11);

    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");
    assert!(fleet.devices[10].poll_deployment_id().is_some());
}

#[test]
fn successful_direct_assignment_releases_held_retries() {
    let fleet = setup_direct_outage(11);
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");

    install_updates(&fleet.devices[10..]);

    assert_eq!(count_concurrent_offers(&fleet.devices), CANARY_SIZE);
}

#[test]
fn breaker_of_one_set_does_not_hold_retries_of_another_set() {
    let fleet = setup_direct_outage(CANARY_SIZE);
    let other_set = fleet.create_release("other");

    let (device, _) = create_failed_action(&fleet, "other", other_set, build_policy());

    assert_offered_at(&fleet, &device, get_epoch_millis() + 30_000);
}
