//! `verification`: a success counts only after a later poll.

use super::*;

const VERSION_ATTRIBUTE: &str = "os.version";

/// Starts a rollout with `verification` for one device that has version `old`, and installs it.
fn install_with_verification(verification: Value) -> (Fleet, Device) {
    let (fleet, _) = create_installed_fleet(1);
    start_safe_rollout(&fleet, json!({"verification": verification}));
    install_updates(&fleet.devices);
    let device = fleet.devices[0].clone();
    (fleet, device)
}

fn install_with_version_attribute() -> (Fleet, Device) {
    install_with_verification(json!({"versionAttribute": VERSION_ATTRIBUTE}))
}

#[track_caller]
fn report_version(device: &Device, version: &str) {
    send_attributes(device, json!({VERSION_ATTRIBUTE: version}));
}

fn poll_and_get_verification(fleet: &Fleet, device: &Device) -> Value {
    device.send_poll();
    get_verification(fleet, device)
}

#[test]
fn success_is_finished_and_pending_until_poll_after_delay() {
    let (fleet, device) = install_with_verification(json!({}));
    assert_json_contains(
        &fleet.get_latest_action(&device),
        json!({"status": "finished", "verification": "pending"}),
    );

    assert_becomes_true_at(&fleet, get_epoch_millis() + 60_000, || {
        poll_and_get_verification(&fleet, &device) == "verified"
    });
}

#[test]
fn sleep_is_at_most_after_seconds_only_while_pending() {
    let (fleet, device) = install_with_verification(json!({"afterSeconds": 30}));
    assert_eq!(poll_sleep_interval(&device), "00:00:30");

    fleet.advance_time(30 * SECOND);

    assert_eq!(poll_sleep_interval(&device), "00:05:00");
}

#[test]
fn success_without_poll_is_silent_after_timeout() {
    let (fleet, device) = install_with_verification(json!({"timeoutSeconds": 300}));

    assert_becomes_true_at(&fleet, get_epoch_millis() + 300_000, || {
        get_verification(&fleet, &device) == "silent"
    });
}

#[test]
fn silent_device_is_verified_when_it_returns() {
    let (fleet, device) = install_with_verification(json!({}));
    fleet.advance_time(HOUR);
    assert_eq!(get_verification(&fleet, &device), "silent");

    assert_eq!(poll_and_get_verification(&fleet, &device), "verified");
}

#[test]
fn only_version_of_set_verifies() {
    let (fleet, device) = install_with_version_attribute();
    fleet.advance_time(MINUTE);
    assert_eq!(poll_and_get_verification(&fleet, &device), "pending");
    report_version(&device, "old");
    assert_eq!(poll_and_get_verification(&fleet, &device), "pending");

    report_version(&device, "1");

    assert_eq!(poll_and_get_verification(&fleet, &device), "verified");
}

#[test]
fn other_version_after_version_of_set_is_fallback() {
    let (fleet, device) = install_with_version_attribute();
    report_version(&device, "1");

    report_version(&device, "old");

    assert_eq!(get_verification(&fleet, &device), "fallback");
}

#[test]
fn attributes_are_requested_again_half_of_after_seconds_after_report() {
    let (fleet, device) = install_with_version_attribute();
    let are_attributes_requested = || device.send_poll()["_links"]["configData"].is_object();
    assert!(are_attributes_requested());

    report_version(&device, "old");

    assert_becomes_true_at(&fleet, get_epoch_millis() + 30_000, are_attributes_requested);
}

#[test]
fn polling_device_that_never_reports_version_becomes_silent() {
    let (fleet, device) = install_with_version_attribute();

    for _ in 0..4 {
        fleet.advance_time(5 * MINUTE);
        device.send_poll();
        report_version(&device, "old");
    }

    assert_eq!(get_verification(&fleet, &device), "silent");
}

#[test]
fn already_installed_action_is_verified_at_once() {
    let (fleet, installed_set) = create_installed_fleet(1);

    let rollout =
        start_safe_rollout_with(&fleet, json!({}), json!({"distributionSetId": installed_set}));

    assert_source_state(&rollout, json!({"status": "finished", "verification": {"verified": 1}}));
}

#[test]
fn download_only_action_is_verified_at_once() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = start_safe_rollout_with(&fleet, json!({}), json!({"type": "downloadonly"}));

    install_updates(&fleet.devices);

    assert_source_state(&rollout, json!({"status": "finished", "verification": {"verified": 1}}));
}

#[test]
fn filter_and_counts_report_each_verification() {
    let (fleet, _) = create_installed_fleet(4);
    let rollout = start_safe_rollout(&fleet, json!({}));
    let [verified, fallback, silent, pending] = &fleet.devices[..] else { unreachable!() };
    let get_action_id = |device| fleet.get_latest_action(device)["id"].take();

    install_updates(&fleet.devices[..3]);
    fallback.report_failure(get_integer(&get_action_id(fallback)), &["The health check failed."]);
    verify_updates(&fleet, &fleet.devices[..1]);
    fleet.advance_time(15 * MINUTE);
    install_updates(&fleet.devices[3..]);

    for (value, device) in
        [("verified", verified), ("fallback", fallback), ("silent", silent), ("pending", pending)]
    {
        let query = format!("verification=={value}");
        let actions = fleet.api.get_with_query("/actions", &[("q", &query)]).assert_status(200);
        assert_eq!(collect_field(&actions, "id"), json!([get_action_id(device)]), "{query}");
    }
    let counts = json!({"verification": {"pending": 1, "verified": 1, "silent": 1, "fallback": 1}});
    assert_source_state(&rollout, counts.clone());
    assert_json_contains(&rollout.list_groups()[0], counts);
}

#[test]
fn only_verified_actions_meet_success_condition() {
    let fleet = Fleet::with_mock_clock(4);
    start_safe_rollout_with(&fleet, json!({}), build_equal_groups(2, 100, 100));
    install_updates(&fleet.devices[..2]);
    verify_updates(&fleet, &fleet.devices[..1]);
    fleet.advance_time(SECOND);
    assert_eq!(count_offers(&fleet.devices[2..]), 0);

    send_polls(&fleet.devices[1..2]);
    fleet.advance_time(SECOND);

    assert_eq!(count_offers(&fleet.devices[2..]), 2);
}
