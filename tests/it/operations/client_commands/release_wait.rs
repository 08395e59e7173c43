//! The result of `harrier release --wait` for a rollout with `safety`.

use super::{get_first_rollout, run_release};
use crate::support::fleet::*;

/// A running rollout that `harrier release` created, and the argument that reuses it.
struct Release<'a> {
    fleet: &'a Fleet,
    rollout: SourceHandle,
    terms_argument: String,
}

impl<'a> Release<'a> {
    #[track_caller]
    fn start_with_safety(fleet: &'a Fleet, safety: Value) -> Self {
        let terms_argument = format!("--terms={}", json!({"safety": safety}));
        run_release(fleet, 0, &[&terms_argument]);
        let rollout = get_first_rollout(fleet);
        rollout.wait_for_state(json!({"status": "running"}));
        Self { fleet, rollout, terms_argument }
    }

    /// Waits for `status`, and then asserts the exit code and output of `--wait`.
    #[track_caller]
    fn assert_wait_result(&self, status: &str, expected_code: i32, expected_output: &str) {
        self.rollout.wait_for_state(json!({"status": status}));
        let args = [&self.terms_argument, "--wait", "--timeout=1s"];
        assert_message_contains(&run_release(self.fleet, expected_code, &args), expected_output);
    }
}

#[track_caller]
fn verify_updates(fleet: &Fleet, devices: &[Device]) {
    fleet.advance_time(60 * SECOND);
    for device in devices {
        device.send_poll();
    }
}

#[test]
fn wait_succeeds_only_after_verification() {
    let fleet = Fleet::with_mock_clock(2);
    let release = Release::start_with_safety(&fleet, json!({}));

    install_updates(&fleet.devices);
    release.assert_wait_result(
        "running",
        6,
        "(waiting for verification): 2 of 2 target(s) updated, 0 verified",
    );

    verify_updates(&fleet, &fleet.devices);
    release.assert_wait_result("finished", 0, "2 verified");
}

#[test]
fn wait_succeeds_after_installation_if_verification_is_off() {
    let fleet = Fleet::with_mock_clock(1);
    let release = Release::start_with_safety(&fleet, json!({"verification": false}));

    install_updates(&fleet.devices);

    release.assert_wait_result("finished", 0, "1 of 1 target(s) updated, 0 running");
}

#[test]
fn wait_fails_if_device_goes_silent_after_success() {
    let fleet = Fleet::with_mock_clock(2);
    let release = Release::start_with_safety(&fleet, json!({}));

    install_updates(&fleet.devices);
    verify_updates(&fleet, &fleet.devices[..1]);
    fleet.advance_time(900 * SECOND);

    release.assert_wait_result(
        "finished",
        3,
        "1 verified, 0 running, 0 failed, 0 canceled, 1 silent",
    );
}

#[test]
fn wait_fails_if_silence_pauses_rollout() {
    let fleet = Fleet::with_mock_clock(3);
    let release = Release::start_with_safety(&fleet, json!({"failureRate": {"minFailures": 2}}));

    install_updates(&fleet.devices[..2]);
    fleet.advance_time(960 * SECOND);

    release.assert_wait_result("paused", 4, "is paused (silence)");
}

#[test]
fn wait_fails_if_device_falls_back() {
    let (fleet, _) = create_installed_fleet(2);
    let release = Release::start_with_safety(&fleet, json!({}));
    install_updates(&fleet.devices[1..]);
    let id = fleet.devices[0].start_attempt();

    fleet.devices[0].report_image_written(id);
    fleet.devices[0].report_failure(id, &["Update Failed."]);
    verify_updates(&fleet, &fleet.devices[1..]);

    release.assert_wait_result("finished", 3, "1 failed, 0 canceled, 1 fallen back");
}

#[test]
fn wait_fails_if_target_is_excluded() {
    let fleet = Fleet::with_mock_clock(2);
    let release = Release::start_with_safety(&fleet, json!({"verification": false}));
    install_updates(&fleet.devices[..1]);

    fleet.api.post("/rollouts/1/exclude", json!({"q": "id==d0000"})).assert_status(200);
    install_updates(&fleet.devices[1..]);

    release.assert_wait_result("finished", 3, "1 excluded");
}

#[test]
fn wait_succeeds_without_stragglers_and_prints_their_count() {
    let fleet = Fleet::with_mock_clock(3);
    let release = Release::start_with_safety(&fleet, json!({"stragglerSeconds": 100}));

    install_updates(&fleet.devices[..1]);
    verify_updates(&fleet, &fleet.devices[..1]);
    fleet.advance_time(60 * SECOND);

    release.assert_wait_result("finished", 0, "2 straggler(s)");
}

#[test]
fn wait_reports_automatic_rollback() {
    let (fleet, _) = create_installed_fleet(3);
    let safety = json!({"failureRate": {"percent": 1, "minFailures": 1}, "onFailure": "rollback"});
    let release = Release::start_with_safety(&fleet, safety);

    install_updates(&fleet.devices[..1]);
    fail_updates(&fleet.devices[1..2], "Installation failed.");

    release.assert_wait_result("stopped", 5, "It was rolled back automatically by rollout(s) 2.");
}
