//! `failureRate`: the pause on failures and on silence.

use super::*;

fn build_failure_rate(min_failures: u32) -> Value {
    json!({"failureRate": {"percent": 10, "minFailures": min_failures}})
}

#[track_caller]
fn assert_running(rollout: &SourceHandle) {
    assert_source_state(rollout, json!({"status": "running", "pauseReason": null}));
}

/// Lets the first three devices of `rollout` go silent after their success.
#[track_caller]
fn pause_by_silence(fleet: &Fleet, rollout: &SourceHandle) {
    install_updates(&fleet.devices[..3]);
    fleet.advance_time(15 * MINUTE);
    assert_source_state(rollout, build_paused_state("silence"));
}

#[test]
fn rollout_pauses_at_min_failures() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = start_safe_rollout(&fleet, build_failure_rate(3));
    fail_updates(&fleet.devices[..2], INSTALL_FAILURE_MESSAGE);
    assert_running(&rollout);

    fail_updates(&fleet.devices[2..3], INSTALL_FAILURE_MESSAGE);

    assert_eq!(count_offers(&fleet.devices[3..]), 0);
    assert_source_state(&rollout, build_paused_state("failureRate"));
}

#[test]
fn rollout_pauses_when_wilson_lower_bound_exceeds_percent() {
    let fleet = Fleet::with_mock_clock(20);
    let rollout = start_safe_rollout(&fleet, build_failure_rate(1));
    begin_attempts(&fleet.devices);
    // The lower bound is 9.3% for 4 of 20, and 12.7% for 5 of 20.
    fail_updates(&fleet.devices[..4], INSTALL_FAILURE_MESSAGE);
    assert_running(&rollout);

    fail_updates(&fleet.devices[4..5], INSTALL_FAILURE_MESSAGE);

    assert_source_state(&rollout, build_paused_state("failureRate"));
}

#[test]
fn retried_failure_counts_unless_infrastructure_caused_it() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout =
        start_safe_rollout_with(&fleet, build_failure_rate(2), build_long_delay_policy(3));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    fail_updates(&fleet.devices[2..3], INSTALL_FAILURE_MESSAGE);
    assert_running(&rollout);

    fail_updates(&fleet.devices[3..], INSTALL_FAILURE_MESSAGE);

    assert_source_state(&rollout, build_paused_state("failureRate"));
}

#[test]
fn final_download_failure_counts() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout(&fleet, build_failure_rate(2));

    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);

    assert_source_state(&rollout, build_paused_state("failureRate"));
}

#[test]
fn silence_during_attempt_counts() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout(&fleet, build_failure_rate(2));
    begin_attempts(&fleet.devices[..2]);

    assert_becomes_true_at(&fleet, get_epoch_millis() + 900_000, || {
        rollout.get_json()["pauseReason"] == "silence"
    });
}

#[test]
fn silence_pause_ends_when_enough_devices_return() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = start_safe_rollout(&fleet, build_failure_rate(2));
    pause_by_silence(&fleet, &rollout);
    send_polls(&fleet.devices[..1]);
    assert_eq!(count_offers(&fleet.devices[3..]), 0);

    send_polls(&fleet.devices[1..2]);

    assert_running(&rollout);
    assert_eq!(count_offers(&fleet.devices[3..]), 1);
}

#[test]
fn next_group_starts_without_operator_when_silent_devices_return_one_by_one() {
    let fleet = Fleet::with_mock_clock(6);
    let rollout =
        start_safe_rollout_with(&fleet, build_failure_rate(2), build_equal_groups(2, 100, 100));
    pause_by_silence(&fleet, &rollout);

    for device in &fleet.devices[..3] {
        device.send_poll();
        fleet.advance_time(SECOND);
    }

    assert_running(&rollout);
    assert_eq!(count_offers(&fleet.devices[3..]), 3);
}

#[test]
fn resume_acknowledges_earlier_failures() {
    let fleet = Fleet::with_mock_clock(5);
    let rollout = start_safe_rollout(&fleet, build_failure_rate(2));
    fail_updates(&fleet.devices[..2], INSTALL_FAILURE_MESSAGE);

    rollout.send_command("resume");

    fail_updates(&fleet.devices[2..3], INSTALL_FAILURE_MESSAGE);
    assert_running(&rollout);
    fail_updates(&fleet.devices[3..4], INSTALL_FAILURE_MESSAGE);
    assert_source_state(&rollout, build_paused_state("failureRate"));
}
