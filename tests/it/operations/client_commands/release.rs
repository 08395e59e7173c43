//! The idempotency, exit codes and error messages of `harrier release`.

use super::{build_release_command, get_first_rollout, parse_json_output, run_release};
use crate::support::fleet::*;
use crate::support::process::{Process, assert_exit_code};

const WAIT_ARGS: &[&str] = &["--rollout", "id==d*", "--no-safety", "--wait", "--json"];

#[test]
fn release_command_is_idempotent() {
    let fleet = Fleet::with_devices(2);
    let mut release_command = build_release_command(&fleet, "new firmware", WAIT_ARGS);
    let mut processes = [(); 3].map(|()| Process::spawn(&mut release_command));

    install_updates(&fleet.devices);

    assert!(processes.iter_mut().all(|process| process.wait_for_exit().success()));
    let report = parse_json_output(&assert_exit_code(0, &mut release_command));
    assert!(processes.iter().all(|process| parse_json_output(&process.read_stdout()) == report));
    assert_json_contains(
        &report["rollout"],
        merge_json(build_status_counts(json!({"finished": 2})), json!({"status": "finished"})),
    );
    assert_eq!(
        ["/softwaremodules", "/distributionsets", "/rollouts"]
            .map(|collection| get_total_count(&fleet, collection)),
        [2, 2, 1]
    );
    let download = format!("/softwaremodules/{}/artifacts/2/download", report["softwareModuleId"]);
    assert_eq!(fleet.api.get(&download).to_text(), "new firmware");

    assert_message_contains(
        &assert_exit_code(
            1,
            &mut build_release_command(&fleet, "new firmware", &["--rollout", "id==d0000"]),
        ),
        "--rollout-name",
    );
    assert_message_contains(
        &assert_exit_code(1, &mut build_release_command(&fleet, "other firmware", &[])),
        "another file",
    );
}

#[test]
fn release_exit_code_reflects_rollout_outcome() {
    let fleet = Fleet::with_devices(2);
    let mut release_command = build_release_command(&fleet, "new", WAIT_ARGS);
    release_command.args(["--groups=2", "--retries=0", "--terms", r#"{"description": "weekly"}"#]);
    let mut process = Process::spawn(&mut release_command);

    fail_next_attempt(&fleet.devices[0]);
    assert_eq!(process.wait_for_exit().code(), Some(4));

    let rollout = get_first_rollout(&fleet);
    assert_json_contains(
        &rollout.get_json(),
        json!({"description": "weekly", "retry": {"maxRetries": 0}}),
    );
    rollout.send_command("resume");
    assert_exit_code(6, release_command.arg("--timeout=1s"));
    install_updates(&fleet.devices[1..]);
    rollout.wait_for_state(json!({"status": "finished"}));
    assert_exit_code(3, &mut release_command);

    let mut second_process =
        Process::spawn(build_release_command(&fleet, "new", WAIT_ARGS).arg("--rollout-name=again"));
    fleet.devices[0].start_attempt();
    fleet.api.delete("/rollouts/2").assert_status(204);
    assert_eq!(second_process.wait_for_exit().code(), Some(5));
}

#[test]
fn release_exit_code_distinguishes_planned_pause_from_operator_pause() {
    let fleet = Fleet::with_devices(2);
    let mut release_command = build_release_command(&fleet, "new", WAIT_ARGS);
    release_command.args(["--groups=2", "--terms", r#"{"successAction": {"action": "PAUSE"}}"#]);
    let mut process = Process::spawn(&mut release_command);

    install_updates(&fleet.devices[..1]);

    assert_eq!(process.wait_for_exit().code(), Some(7));
    assert_eq!(
        parse_json_output(&assert_exit_code(7, &mut release_command))["rollout"]["pauseReason"],
        "successAction"
    );
    let rollout = get_first_rollout(&fleet);
    rollout.send_command("resume");
    rollout.send_command("pause");
    assert_eq!(
        parse_json_output(&assert_exit_code(4, &mut release_command))["rollout"]["pauseReason"],
        "operator"
    );
}

#[test]
fn reinstall_flag_offers_installed_release_and_is_immutable() {
    let fleet = Fleet::with_devices(1);
    let roll_out = |name: &str, flags: &[&str]| {
        let mut release_command =
            build_release_command(&fleet, "new", &["--rollout", "id==d*", "--rollout-name", name]);
        release_command.args(flags);
        release_command
    };
    assert_exit_code(0, &mut roll_out("first", &[]));
    install_updates(&fleet.devices);

    assert_exit_code(0, &mut roll_out("again", &["--reinstall"]));

    fleet.devices[0].start_attempt();
    assert_exit_code(0, &mut roll_out("again", &["--reinstall"]));
    assert_message_contains(&assert_exit_code(1, &mut roll_out("again", &[])), "reinstall");
}

#[test]
fn unknown_key_in_terms_flag_is_rejected_before_upload() {
    let server = Server::start();
    let cases = [
        (json!({"comment": 1}), "comment is not a known key"),
        (json!({"status": "ready"}), "status is not a known key"),
        (json!({"maintenancewindow": {}}), "Did you mean maintenanceWindow?"),
        (json!({"groups": [{"size": 1}]}), "groups[0].size"),
        (json!({"retry": {"circuitBreaker": {"size": 1}}}), "retry.circuitBreaker.size"),
        (json!({"targetFilterQuery": "id==a"}), "targetFilterQuery is set by --rollout"),
    ];

    for (options, expected) in cases {
        let args = ["--rollout", "id==d*", "--terms", &options.to_string()];
        assert_message_contains(
            &assert_exit_code(1, &mut build_release_command(&server, "new", &args)),
            expected,
        );
    }

    assert_eq!(get_total_count(&server, "/softwaremodules"), 0);
}

#[test]
fn release_fails_if_existing_rollout_has_different_options() {
    let fleet = Fleet::with_devices(3);
    let options = json!({
        "actionType": "soft", "amountGroups": 3, "retry": {"maxRetries": 2}, "description": "weekly",
        "errorCondition": {"expression": 5}, "startAt": 4_000_000_000_000_i64,
        "maintenanceWindow": {"schedule": "0 3 * * *", "duration": "01:00:00", "timezone": "Z"},
    });
    let run_release = |expected_code, fields: Value| {
        let options = merge_json(options.clone(), fields).to_string();
        assert_exit_code(
            expected_code,
            &mut build_release_command(
                &fleet,
                "new",
                &["--rollout", "id==d*", "--terms", &options],
            ),
        )
    };
    run_release(0, json!({}));
    let before = fleet.api.get("/rollouts/1").assert_status(200);
    let cases = [
        (json!({"amountGroups": 2}), "amountGroups"),
        (json!({"amountGroups": null}), "amountGroups"),
        (json!({"actionType": null}), "type"),
        (json!({"errorCondition": {"expression": 6}}), "errorCondition"),
        (json!({"errorCondition": null}), "errorCondition"),
        (json!({"maintenanceWindow": null}), "maintenanceWindow"),
        (json!({"startAt": null}), "startAt"),
        (json!({"retry": {"maxRetries": 3}}), "retry"),
    ];

    for (fields, expected_field) in cases {
        let output = run_release(1, fields);
        assert_message_contains(&output, "--rollout-name");
        assert_message_contains(&output, expected_field);
    }

    run_release(0, json!({}));
    run_release(0, json!({"description": "daily", "retry": null}));
    assert_eq!(fleet.api.get("/rollouts/1").assert_status(200), before);
}

#[test]
fn release_error_message_names_cause() {
    let server = Server::start();
    assert_message_contains(
        &assert_exit_code(1, &mut build_release_command(&server, "", &[])),
        "is empty",
    );
    assert_message_contains(
        &assert_exit_code(
            1,
            build_release_command(&server, "new", &[]).env("HARRIER_PASSWORD", "wrong"),
        ),
        "401",
    );
    assert_message_contains(
        &assert_exit_code(
            1,
            build_release_command(&server, "new", &[]).env_remove("HARRIER_PASSWORD"),
        ),
        "HARRIER_TOKEN",
    );
    assert_eq!(get_total_count(&server, "/softwaremodules"), 0);
    assert_message_contains(
        &assert_exit_code(
            1,
            &mut build_release_command(&server, "new", &["--rollout", "colour==red"]),
        ),
        "colour",
    );
}

#[test]
fn release_fails_if_existing_rollout_has_different_safety() {
    let fleet = Fleet::with_mock_clock(1);
    run_release(&fleet, 0, &["--soak=1m"]);
    let rollout = get_first_rollout(&fleet);
    rollout.wait_for_state(json!({"status": "running"}));
    let before = rollout.get_json();
    let cases: [(&[&str], &str); 6] = [
        (&[], "safety.soakSeconds is 60 in the rollout, but null"),
        (&["--soak=2m"], "safety.soakSeconds is 60 in the rollout, but 120"),
        (&["--soak=1m", "--max-concurrent=5"], "safety.maxConcurrent"),
        (&["--soak=1m", r#"--terms={"safety": {"rampUp": false}}"#], "safety.rampUp"),
        (
            &["--soak=1m", r#"--terms={"safety": {"stragglerSeconds": 9}}"#],
            "safety.stragglerSeconds",
        ),
        (&["--no-safety"], "the rollout has safety"),
    ];

    for (args, expected) in cases {
        assert_message_contains(&run_release(&fleet, 1, args), expected);
    }

    run_release(&fleet, 0, &["--soak=60s"]);
    assert_eq!(rollout.get_json(), before);
}

#[test]
fn existing_rollout_without_safety_is_reused_only_with_no_safety_flag() {
    let fleet = Fleet::with_mock_clock(1);
    let report = assert_exit_code(0, &mut build_release_command(&fleet, "new", &["--json"]));
    let set = parse_json_output(&report)["distributionSetId"].take();
    let rollout = fleet.create_rollout(json!({"name": "old", "distributionSetId": set}));

    assert_message_contains(&run_release(&fleet, 1, &["--rollout-name=old"]), "add --no-safety");

    run_release(&fleet, 0, &["--rollout-name=old", "--no-safety"]);
    rollout.wait_for_state(json!({"status": "running", "safety": null}));
}
