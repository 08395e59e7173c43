//! Periods that do not count toward `attemptTimeoutSeconds`.

use crate::support::fleet::*;

fn build_timeout_options(force_type: &str, seconds: u32) -> Value {
    json!({"type": force_type, "retry": {"maxRetries": 0, "attemptTimeoutSeconds": seconds}})
}

#[test]
fn soft_update_times_out_only_after_device_stops_polling() {
    let (server, device, _, action) = setup_mock_clock_device(build_timeout_options("soft", 4));
    device.start_attempt();
    assert_eq!(device.send_poll()["config"]["polling"]["sleep"], "00:00:02");

    for _ in 0..12 {
        server.advance_time(4 * SECOND - MILLISECOND);
        assert_eq!(device.poll_deployment_id(), Some(action));
    }

    assert_times_out_at(&server, action, get_epoch_millis() + 4000);
    assert_eq!(server.get_action(action)["status"], "error");
}

#[test]
fn server_downtime_does_not_count_toward_attempt_timeout() {
    let mut fleet = Fleet::with_mock_clock(1);
    let action =
        fleet.assign_set(&fleet.devices[0], fleet.set, build_timeout_options("forced", 60));
    fleet.devices[0].start_attempt();
    fleet.advance_time(20 * SECOND);

    fleet.server.kill();
    fleet.advance_time(HOUR);
    fleet.restart();

    assert_times_out_at(&fleet, action, get_epoch_millis() + 40_000);
    assert_eq!(fleet.get_action(action)["status"], "error");
}
