//! `maxConcurrent` and `maxStartsPerMinute`.

use super::*;

#[test]
fn max_concurrent_includes_retries() {
    let fleet = Fleet::with_mock_clock(3);
    start_safe_rollout_with(&fleet, json!({"maxConcurrent": 1}), build_short_delay_policy(1));
    let [retried, installing, waiting] = &fleet.devices[..] else { unreachable!() };
    fail_updates(&fleet.devices[..1], HTTP_503_MESSAGE);
    let id = installing.poll_deployment_id().unwrap();
    fleet.advance_time(MINUTE);
    assert_eq!(retried.poll_deployment_id(), None);

    installing.fetch_deployment(id).assert_status(200);
    installing.report_success(id);

    assert!(retried.poll_deployment_id().is_some());
    assert_eq!(waiting.poll_deployment_id(), None);
}

#[test]
fn undecided_attempt_releases_concurrency_slot_after_straggler_seconds() {
    let fleet = Fleet::with_mock_clock(2);
    start_safe_rollout(&fleet, json!({"maxConcurrent": 1, "stragglerSeconds": 600}));

    begin_attempts(&fleet.devices[..1]);

    assert_offered_at(&fleet, &fleet.devices[1], get_epoch_millis() + 600_000);
}

#[test]
fn max_starts_per_minute_applies_to_sliding_window() {
    let fleet = Fleet::with_mock_clock(4);
    start_safe_rollout(&fleet, json!({"maxStartsPerMinute": 2}));
    let start_time = get_epoch_millis();

    install_updates(&fleet.devices[..1]);
    fleet.advance_time(20 * SECOND);
    install_updates(&fleet.devices[1..2]);

    assert_offered_at(&fleet, &fleet.devices[2], start_time + 60_000);
    assert_offered_at(&fleet, &fleet.devices[3], start_time + 80_000);
}
