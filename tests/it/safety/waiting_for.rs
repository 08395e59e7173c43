//! `waitingFor`: what a running rollout waits for.

use super::*;

#[track_caller]
fn assert_waiting_for(rollout: &SourceHandle, expected: &str) {
    assert_source_state(rollout, json!({"status": "running", "waitingFor": expected}));
}

#[test]
fn rollout_waits_for_successes_then_verification_then_soak() {
    let fleet = Fleet::with_mock_clock(2);
    let safety = json!({"soakSeconds": 600});
    let rollout = start_safe_rollout_with(&fleet, safety, build_equal_groups(2, 100, 100));
    assert_waiting_for(&rollout, "successes");

    install_updates(&fleet.devices[..1]);
    assert_waiting_for(&rollout, "verification");

    verify_updates(&fleet, &fleet.devices[..1]);
    assert_waiting_for(&rollout, "soak");
}

#[test]
fn last_group_waits_for_verification() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = start_safe_rollout(&fleet, json!({}));

    install_updates(&fleet.devices);

    assert_waiting_for(&rollout, "verification");
}

#[test]
fn rollout_at_limit_waits_for_ramp_up() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = start_safe_rollout(&fleet, json!({"rampUp": {"initial": 1}}));

    begin_attempts(&fleet.devices[..1]);

    assert_waiting_for(&rollout, "rampUp");
}

#[test]
fn rollout_with_only_failed_attempts_waits_for_retries() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = start_safe_rollout_with(&fleet, json!({}), build_long_delay_policy(1));

    fail_updates(&fleet.devices, HTTP_503_MESSAGE);

    assert_waiting_for(&rollout, "retries");
}
