//! `soakSeconds`: the delay between a group's success condition and the next group.

use super::*;

#[test]
fn next_group_starts_soak_seconds_after_verification() {
    let fleet = Fleet::with_mock_clock(2);
    start_safe_rollout_with(&fleet, json!({"soakSeconds": 600}), build_equal_groups(2, 100, 100));
    install_updates(&fleet.devices[..1]);

    verify_updates(&fleet, &fleet.devices[..1]);

    assert_offered_at(&fleet, &fleet.devices[1], get_epoch_millis() + 600_000);
}

#[test]
fn pause_and_resume_do_not_shorten_soak() {
    let fleet = Fleet::with_mock_clock(2);
    let safety = json!({"soakSeconds": 600, "verification": false});
    let rollout = start_safe_rollout_with(&fleet, safety, build_equal_groups(2, 100, 100));
    install_updates(&fleet.devices[..1]);
    let soak_end = get_epoch_millis() + 600_000;
    fleet.advance_time(MINUTE);

    rollout.send_command("pause");
    rollout.send_command("resume");

    assert_offered_at(&fleet, &fleet.devices[1], soak_end);
}
