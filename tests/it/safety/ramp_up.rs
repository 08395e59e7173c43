//! `rampUp`: the limit on the targets that begin.

use super::*;

fn build_ramp_up(initial: u32) -> Value {
    json!({"rampUp": {"initial": initial, "factor": 2}, "stragglerSeconds": 600})
}

fn build_progress(limit: u32, begun: u32) -> Value {
    json!({"rampUp": {"limit": limit, "begun": begun}})
}

#[test]
fn limit_is_multiplied_when_90_percent_are_verified() {
    let fleet = Fleet::with_mock_clock(21);
    let rollout = start_safe_rollout(&fleet, build_ramp_up(10));
    assert_eq!(count_offers(&fleet.devices), 10);
    install_updates(&fleet.devices[..9]);
    verify_updates(&fleet, &fleet.devices[..8]);
    assert_eq!(count_offers(&fleet.devices[10..]), 0);

    send_polls(&fleet.devices[8..9]);

    assert_source_state(&rollout, build_progress(20, 10));
    assert_eq!(count_offers(&fleet.devices[10..]), 10);
}

#[test]
fn limit_is_not_multiplied_before_it_is_reached() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = start_safe_rollout(&fleet, build_ramp_up(2));

    install_updates(&fleet.devices[..1]);
    verify_updates(&fleet, &fleet.devices[..1]);

    assert_eq!(count_offers(&fleet.devices[1..]), 1);
    assert_source_state(&rollout, build_progress(2, 2));
}

#[test]
fn limit_is_multiplied_when_all_have_verdict() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout(&fleet, build_ramp_up(2));
    install_updates(&fleet.devices[..1]);
    fail_updates(&fleet.devices[1..2], INSTALL_FAILURE_MESSAGE);
    assert_source_state(&rollout, build_progress(2, 2));

    verify_updates(&fleet, &fleet.devices[..1]);

    assert_source_state(&rollout, build_progress(4, 2));
}

#[test]
fn limit_is_not_multiplied_when_verdicts_exceed_failure_rate() {
    let fleet = Fleet::with_mock_clock(3);
    let safety = merge_json(build_ramp_up(2), json!({"failureRate": {"minFailures": 2}}));
    let rollout = start_safe_rollout(&fleet, safety);

    fail_updates(&fleet.devices[..2], INSTALL_FAILURE_MESSAGE);

    assert_source_state(&rollout, build_progress(2, 2));
}

#[test]
fn retried_download_failure_keeps_slot_and_does_not_multiply_limit() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout_with(&fleet, build_ramp_up(2), build_short_delay_policy(3));

    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    fleet.advance_time(MINUTE);

    assert_eq!(count_offers(&fleet.devices[2..]), 0);
    assert_eq!(count_offers(&fleet.devices[..2]), 2);
    assert_source_state(&rollout, build_progress(2, 2));
}

#[test]
fn undecided_attempt_releases_slot_after_straggler_seconds() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout(&fleet, build_ramp_up(1));
    begin_attempts(&fleet.devices[..1]);

    assert_offered_at(&fleet, &fleet.devices[1], get_epoch_millis() + 600_000);

    assert_eq!(count_offers(&fleet.devices[2..]), 0);
    assert_source_state(&rollout, json!({"rampUp": {"limit": 1}}));
}

#[test]
fn already_installed_targets_do_not_multiply_limit() {
    let fleet = Fleet::with_mock_clock(6);
    let (installed, outdated) = fleet.devices.split_at(3);
    installed.iter().for_each(|device| _ = fleet.assign_set(device, fleet.set, json!({})));
    install_updates(installed);

    let rollout = start_safe_rollout(&fleet, build_ramp_up(2));

    assert_eq!(count_offers(outdated), 2);
    assert_source_state(&rollout, build_progress(2, 2));
}

#[test]
fn closed_maintenance_window_does_not_admit_more_devices() {
    let fleet = Fleet::with_mock_clock(3);
    let (window, opens_at) = build_upcoming_window(7200);
    start_safe_rollout_with(&fleet, build_ramp_up(1), json!({"maintenanceWindow": window}));
    let fetch_update_type = || fleet.devices[0].fetch_offered_deployment().unwrap().1;
    assert_eq!(fetch_update_type(), "skip");

    fleet.advance_time(HOUR);
    assert_eq!(count_offers(&fleet.devices[1..]), 0);
    fleet.advance_time_to(opens_at + 1000);

    assert_eq!(count_offers(&fleet.devices[1..]), 0);
    assert_eq!(fetch_update_type(), "forced");
}
