//! `stragglerSeconds`: a rollout does not wait for offline targets.

use super::*;

fn start_straggler_rollout(fleet: &Fleet, group_count: u32) -> SourceHandle {
    let safety = json!({"stragglerSeconds": 600, "verification": false});
    start_safe_rollout_with(fleet, safety, build_equal_groups(group_count, 100, 100))
}

fn build_straggler_state(status: &str, straggler_count: u32) -> Value {
    json!({"status": status, "stragglers": straggler_count})
}

#[test]
fn straggler_leaves_denominator_of_success_condition() {
    let fleet = Fleet::with_mock_clock(4);
    start_straggler_rollout(&fleet, 2);
    install_updates(&fleet.devices[..1]);
    fleet.advance_time(9 * MINUTE);
    assert_eq!(count_offers(&fleet.devices[2..]), 0);

    fleet.advance_time(2 * MINUTE);

    assert_eq!(count_offers(&fleet.devices[2..]), 2);
}

#[test]
fn straggler_leaves_denominator_of_error_threshold() {
    let fleet = Fleet::with_mock_clock(4);
    let safety = json!({"stragglerSeconds": 600});
    let rollout = start_safe_rollout_with(&fleet, safety, build_equal_groups(1, 100, 40));
    begin_attempts(&fleet.devices[..2]);
    fleet.advance_time(11 * MINUTE);

    fail_updates(&fleet.devices[..1], INSTALL_FAILURE_MESSAGE);

    assert_source_state(&rollout, build_paused_state("errorThreshold"));
}

#[test]
fn rollout_finishes_without_straggler_and_updates_it_on_return() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = start_straggler_rollout(&fleet, 1);
    install_updates(&fleet.devices[..1]);
    fleet.advance_time(11 * MINUTE);
    assert_source_state(&rollout, build_straggler_state("finished", 1));
    assert_eq!(fleet.count_matches("/actions", "straggler==true;active==true"), 1);

    install_updates(&fleet.devices[1..]);

    assert_eq!(get_installed_state(&fleet, &fleet.devices[1])[0], fleet.set);
    assert_source_state(&rollout, build_straggler_state("finished", 0));
    rollout.assert_counts_match_actions();
}

#[test]
fn refused_device_and_begun_attempt_are_not_stragglers() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout(&fleet, json!({"maxConcurrent": 1, "stragglerSeconds": 600}));
    begin_attempts(&fleet.devices[..1]);
    fleet.advance_time(5 * MINUTE);
    assert_eq!(count_offers(&fleet.devices[1..2]), 0);

    fleet.advance_time(6 * MINUTE);

    assert_source_state(&rollout, build_straggler_state("running", 1));
    assert_eq!(fleet.get_latest_action(&fleet.devices[2])["straggler"], true);
}

#[test]
fn straggler_seconds_count_from_start_of_group() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = start_straggler_rollout(&fleet, 2);
    begin_attempts(&fleet.devices[..1]);
    fleet.advance_time(HOUR);
    install_updates(&fleet.devices[..1]);

    fleet.advance_time(9 * MINUTE);
    assert_source_state(&rollout, build_straggler_state("running", 0));
    fleet.advance_time(2 * MINUTE);

    assert_source_state(&rollout, build_straggler_state("finished", 1));
}

#[test]
fn server_downtime_does_not_count_toward_straggler_seconds() {
    let mut fleet = Fleet::with_mock_clock(1);
    let resource = start_straggler_rollout(&fleet, 1).get_json();
    fleet.advance_time(5 * MINUTE);

    fleet.server.kill();
    fleet.advance_time(HOUR);
    fleet.restart();

    let rollout = SourceHandle::from_server(&fleet, &resource);
    fleet.advance_time(4 * MINUTE);
    assert_source_state(&rollout, json!({"stragglers": 0}));
    fleet.advance_time(2 * MINUTE);
    assert_source_state(&rollout, json!({"stragglers": 1}));
}
