//! `harrier retry`.

use super::{build_client_command, parse_json_output};
use crate::support::fleet::*;
use crate::support::process::assert_exit_code;

#[test]
fn retry_command_accepts_id_or_query_and_supports_dry_run() {
    let fleet = Fleet::with_devices(3);
    fleet.start_rollout(build_equal_groups(1, 50, 100));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let token = fleet
        .api
        .post("/tokens", json!({"name": "ci", "role": "operator"}))
        .assert_status(201)["token"]
        .take();
    let run_retry = |expected_code, args: &[&str]| {
        assert_exit_code(
            expected_code,
            build_client_command(&fleet, &["retry"])
                .args(args)
                .env("HARRIER_TOKEN", token.as_str().unwrap()),
        )
    };

    assert_eq!(run_retry(0, &["1", "--dry-run"]), "Would retry 1 of 1 matching action(s).\n");
    assert_eq!(fleet.count_matches("/actions", "status==error"), 3);
    run_retry(0, &["1", "--reason", "cable mended"]);
    assert!(fleet.devices[0].poll_deployment_id().is_some());
    assert_message_contains(&run_retry(1, &["1"]), "409");
    assert_message_contains(&run_retry(1, &["1", "--dry-run"]), "1 skipped: attemptUnderWay");

    let counts = json!({"matched": 3, "retried": 2, "skipped": {"hawkbit.server.error.retry.attemptUnderWay": 1}});
    assert_eq!(
        parse_json_output(&run_retry(0, &["--query", "id>0", "--dry-run", "--json"])),
        counts
    );
    assert_eq!(fleet.count_matches("/actions", "status==error"), 2);
    assert_eq!(
        parse_json_output(&run_retry(0, &["--query", "id>0", "--spread=0s", "--json"])),
        counts
    );
    install_updates(&fleet.devices);
}
