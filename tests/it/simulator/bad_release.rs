//! Tests of the simulated faults that depend on the release.

use super::{
    build_simulate_command, count_items, create_fleet_actions, list_attempt_results, run_simulator,
    send_sigint, wait_for_report,
};
use crate::support::{Server, Value, json, wait_until};

/// Assigns a release with the version `sim-` to 20 devices, and simulates them until they are idle.
/// Returns the report and the result of each attempt.
fn simulate_release(server: &Server, arguments: &str) -> (Value, Vec<String>) {
    let actions = create_fleet_actions(server, "sim-", 20, &json!({"retry": {"maxRetries": 0}}));
    let report = run_simulator(
        server,
        &format!("--devices=20 --until-settled=0s --duration=30s {arguments}"),
    );
    assert_eq!(report["ended"], "settled");
    (report, list_attempt_results(server, &actions).concat())
}

#[test]
fn bricked_devices_report_success_and_stop_polling() {
    let server = Server::start();

    let (report, results) = simulate_release(&server, "--brick=100 --client=generic,swupdate,rauc");

    assert_eq!(results, ["succeeded"; 20]);
    assert_eq!(report["devicesBegun"], 20);
    assert_eq!(report["devicesBricked"], 20);
    assert_eq!(report["devicesUpdated"], 0);
    assert_eq!(report["polls"], 20);
}

#[test]
fn server_records_fallback_of_generic_and_swupdate_clients() {
    let server = Server::start();

    let (report, results) = simulate_release(&server, "--fallback=100 --client=generic,swupdate");

    assert_eq!(results, ["fallback"; 20]);
    assert_eq!(report["fallbacks"], 20);
    assert_eq!(report["devicesFailing"], 20);
}

#[test]
fn rauc_fallback_reports_success_but_not_the_new_version() {
    let server = Server::start();

    let (report, results) = simulate_release(&server, "--fallback=50 --client=rauc");

    let fallback_count = report["fallbacks"].as_u64().unwrap();
    assert!((1..20).contains(&fallback_count), "{report}");
    assert_eq!(results, ["succeeded"; 20]);
    assert_eq!(count_items(&server, "/targets", "attribute.os.version==sim-"), 20 - fallback_count);
}

#[test]
fn installation_fails_on_exactly_the_devices_with_the_attribute() {
    let server = Server::start();

    let (report, _) = simulate_release(&server, "--fail-attribute=hw=B --bad-version=sim-");

    let count_targets = |query| count_items(&server, "/targets", query);
    let affected_count = count_targets("attribute.hw==B");
    assert!((1..20).contains(&affected_count), "{report}");
    assert_eq!(count_targets("attribute.hw==B;updateStatus==error"), affected_count);
    assert_eq!(report["failures"], json!({"install": affected_count}));
    assert_eq!(report["attributeFailures"], affected_count);
}

#[test]
fn version_other_than_bad_version_installs_on_every_device() {
    let server = Server::start();

    let (report, _) = simulate_release(
        &server,
        "--bad-version=other --brick=50 --fallback=50 --fail-attribute=hw=B",
    );

    assert_eq!(report["devicesBegun"], 0);
    assert_eq!(report["devicesUpdated"], 20);
}

#[test]
fn reported_version_verifies_updates_and_advances_ramp_up() {
    let server = Server::start();
    server.create_devices(&["sim-000001", "sim-000002", "sim-000003"]);
    let rollout = json!({
        "name": "ramp-up",
        "distributionSetId": server.create_release("2.0"),
        "targetFilterQuery": "controllerId==sim-*",
        "amountGroups": 1,
        "safety": {
            "rampUp": {"initial": 1},
            "verification": {"afterSeconds": 0, "versionAttribute": "os.version"},
        },
    });
    let path =
        format!("/rollouts/{}", server.api.post("/rollouts", rollout).assert_status(201)["id"]);
    let get_rollout = || server.api.get(&path).assert_status(200);
    wait_until("the ready status", || (get_rollout()["status"] == "ready").then_some(()));
    server.api.post(&format!("{path}/start"), json!({})).assert_status(204);

    let child = build_simulate_command(&server, "--devices=3 --duration=60s").spawn().unwrap();

    wait_until("three verified actions", || {
        (get_rollout()["verification"]["verified"] == 3).then_some(())
    });
    send_sigint(&child);
    assert_eq!(wait_for_report(child)["devicesUpdated"], 3);
}
