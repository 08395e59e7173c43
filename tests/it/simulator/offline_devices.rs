//! Tests of simulated devices that are offline.

use super::{count_items, create_fleet_actions, run_simulator};
use crate::support::{Server, json};

const FLEET_ARGUMENTS: &str = "--devices=20 --offline=50 --until-settled=0s --duration=30s";

#[test]
fn offline_devices_never_poll_and_do_not_prevent_idle_detection() {
    let server = Server::start();
    create_fleet_actions(&server, "sim-", 20, &json!({}));

    let report = run_simulator(&server, FLEET_ARGUMENTS);

    let offline_count = report["devicesOffline"].as_u64().unwrap();
    assert!((1..20).contains(&offline_count), "{report}");
    assert_eq!(report["ended"], "settled");
    assert_eq!(report["attempts"], 20 - offline_count);
    assert_eq!(count_items(&server, "/targets", "updateStatus==pending"), offline_count);
}

#[test]
fn offline_devices_update_after_offline_duration() {
    let server = Server::start();
    create_fleet_actions(&server, "sim-", 20, &json!({}));

    let report = run_simulator(&server, &format!("{FLEET_ARGUMENTS} --offline-duration=1s"));

    assert!(report["devicesOffline"].as_u64() > Some(0), "{report}");
    assert!(report["seconds"].as_f64() >= Some(1.0), "{report}");
    assert_eq!(report["devicesUpdated"], 20);
}
