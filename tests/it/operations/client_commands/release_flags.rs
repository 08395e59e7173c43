//! The rollout that the flags and terms of `harrier release` produce.

use super::{build_release_command, get_first_rollout, run_release};
use crate::support::fleet::*;
use std::fs::{self, File};

#[track_caller]
fn create_rollout_with_flags(args: &[&str]) -> Value {
    let fleet = Fleet::with_devices(1);
    run_release(&fleet, 0, args);
    get_first_rollout(&fleet).get_json()
}

#[test]
fn safety_is_on_by_default() {
    assert_json_contains(
        &create_rollout_with_flags(&[])["safety"],
        json!({"rampUp": {"initial": 20}, "failureRate": {"percent": 10}, "verification": {"afterSeconds": 60}}),
    );
}

#[test]
fn no_safety_flag_and_false_term_turn_safety_off() {
    for argument in ["--no-safety", r#"--terms={"safety": false}"#] {
        assert_eq!(create_rollout_with_flags(&[argument])["safety"], false);
    }
}

#[test]
fn safety_flags_merge_into_terms() {
    let rollout = create_rollout_with_flags(&[
        "--soak=1h 30m",
        "--max-concurrent=5",
        "--max-starts-per-minute=7",
        r#"--terms={"safety": {"rampUp": false, "maxConcurrent": 5}}"#,
    ]);

    assert_json_contains(
        &rollout["safety"],
        json!({"rampUp": false, "soakSeconds": 5400, "maxConcurrent": 5, "maxStartsPerMinute": 7}),
    );
}

#[test]
fn window_flags_set_maintenance_window() {
    let fleet = Fleet::with_devices(1);
    let cases: [(&[&str], &str, &str); 3] = [
        (&["--window-duration=90m", "--timezone=Europe/Berlin"], "01:30:00", "Europe/Berlin"),
        (&["--window-duration=2h", "--timezone", "-05:00"], "02:00:00", "-05:00"),
        (&["--window-duration=5d"], "PT432000S", "UTC"),
    ];

    for (id, (args, duration, timezone)) in (1..).zip(cases) {
        let name = format!("--rollout-name={id}");
        run_release(&fleet, 0, &[&["--window=0 2 * * 6", &name], args].concat());
        assert_json_contains(
            &fleet.api.get(&format!("/rollouts/{id}")).assert_status(200)["maintenanceWindow"],
            json!({"schedule": "0 2 * * 6", "duration": duration, "timezone": timezone}),
        );
    }
}

#[test]
fn retries_flag_excludes_permanent_causes() {
    assert_json_contains(
        &create_rollout_with_flags(&["--retries=3"])["retry"],
        json!({"maxRetries": 3, "statusCodeMatcher": {"mode": "denylist", "causes": ["signature", "incompatible", "fallback"]}}),
    );
}

#[test]
fn matcher_in_terms_replaces_default_matcher_of_retries_flag() {
    let retry = json!({"statusCodeMatcher": {"mode": "allowlist", "causes": ["network"]}});
    let terms = json!({"retry": retry}).to_string();

    assert_json_contains(
        &create_rollout_with_flags(&["--retries=3", "--terms", &terms])["retry"],
        retry,
    );
}

#[test]
fn canary_percentage_precedes_equal_groups() {
    let fleet = Fleet::with_devices(10);

    run_release(&fleet, 0, &["--canary=20%", "--groups=2"]);

    let groups = get_first_rollout(&fleet).list_groups();
    assert_eq!(collect_field(&groups, "totalTargets"), json!([2, 4, 4]));
    assert_eq!(groups[0]["name"], "canary");
}

#[test]
fn rollout_with_canary_count_is_reused_after_fleet_grows() {
    let fleet = Fleet::with_devices(7);
    run_release(&fleet, 0, &["--canary=3"]);
    fleet.create_device("d-late");

    run_release(&fleet, 0, &["--canary=3"]);

    assert_message_contains(&run_release(&fleet, 1, &["--canary=2"]), "targetPercentage");
    assert_eq!(
        collect_field(&get_first_rollout(&fleet).list_groups(), "totalTargets"),
        json!([3, 4])
    );
}

#[test]
fn terms_file_may_have_byte_order_mark_and_trailing_newline() {
    let fleet = Fleet::with_devices(1);
    fs::write(fleet.data_dir().join("terms.json"), "\u{feff}{\r\n\"weight\": 7\r\n}\r\n").unwrap();

    run_release(&fleet, 0, &["--terms", "@terms.json"]);

    assert_eq!(get_first_rollout(&fleet).get_json()["weight"], 7);
}

#[test]
fn terms_are_read_from_standard_input() {
    let fleet = Fleet::with_devices(1);
    let path = fleet.data_dir().join("terms.json");
    fs::write(&path, "{\"weight\": 7}\n").unwrap();

    let output = build_release_command(&fleet, "new", &["--rollout=id==d*", "--terms", "@-"])
        .stdin(File::open(path).unwrap())
        .output()
        .unwrap();

    assert!(output.status.success(), "{output:?}");
    assert_eq!(get_first_rollout(&fleet).get_json()["weight"], 7);
}

#[test]
fn invalid_arguments_are_rejected_before_upload() {
    let server = Server::start();
    fs::write(server.data_dir().join("broken.json"), "{\n  weight: 7\n}\n").unwrap();
    let cases: [(i32, &[&str], &str); _] = [
        (2, &["--terms=@missing.json"], "cannot read missing.json"),
        (2, &["--terms=@broken.json"], "broken.json: key must be a string at line 2 column 3"),
        (2, &["--canary=0"], "positive target count"),
        (2, &["--canary=100%"], "below 100%"),
        (2, &["--soak=1500ms"], "whole number of seconds"),
        (2, &["--no-safety", "--soak=1m"], "cannot be used with"),
        (2, &["--no-safety", "--max-concurrent=1"], "cannot be used with"),
        (2, &["--no-safety", "--max-starts-per-minute=1"], "cannot be used with"),
        (2, &["--window=0 2 * * *"], "--window-duration"),
        (2, &["--timezone=UTC"], "--window"),
        (1, &["--canary=0.01%"], "invalid --canary"),
        (1, &["--canary=1%", r#"--terms={"groups": [{}]}"#], "--canary defines the groups"),
        (1, &["--max-concurrent=0"], "safety.maxConcurrent"),
        (1, &["--window=never", "--window-duration=1h"], "maintenanceWindow.schedule"),
        (1, &["--window=0 2 * * *", "--window-duration=1h", "--timezone=Mars"], "\"Mars\""),
        (1, &[r#"--terms={"safety": {"soak": 1}}"#], "safety.soak is not a known key"),
        (1, &["--groups=2", r#"--terms={"amountGroups": 3}"#], "--groups sets amountGroups to 2"),
        (1, &["--no-safety", r#"--terms={"safety": {}}"#], "--no-safety sets safety to false"),
        (1, &["--soak=1m", r#"--terms={"safety": false}"#], "--terms sets safety to false"),
        (
            1,
            &["--soak=1m", r#"--terms={"safety": {"soakSeconds": 5}}"#],
            "--soak sets safety.soakSeconds to 60, but --terms sets it to 5",
        ),
    ];

    for (expected_code, args, expected_message) in cases {
        assert_message_contains(&run_release(&server, expected_code, args), expected_message);
    }

    assert_eq!(get_total_count(&server, "/softwaremodules"), 0);
}
