use crate::support::fleet::*;
use crate::support::process::assert_exit_code;
use std::process::Command;

fn set_file_size_limit(server: &Server, bytes: &str) {
    assert_exit_code(
        0,
        Command::new("prlimit")
            .args([format!("--pid={}", server.pid()), format!("--fsize={bytes}:")]),
    );
}

#[test]
#[ignore = "needs prlimit"]
fn full_disk_returns_503_and_recovers_without_data_loss_or_restart() {
    let mut fleet = Fleet::from_server(Server::start_on_sqlite(), 1);
    let device = fleet.devices[0].clone();
    let action = fleet.assign_set(&device, fleet.set, json!({}));
    let (attempt, module) = (device.start_attempt(), fleet.create_module("2"));
    let wal_size = std::fs::metadata(fleet.data_dir().join("harrier.db-wal")).unwrap().len();
    set_file_size_limit(&fleet, &(wal_size + 300_000).to_string());

    let create_targets = |batch: i64| {
        let targets = (0..100).map(|n| json!({"controllerId": format!("new-{batch}-{n}")}));
        fleet.api.post("/targets", targets.collect())
    };
    let accepted_batch_count =
        (0..1000).take_while(|batch| create_targets(*batch).status == 201).count() as i64;
    assert!((1..1000).contains(&accepted_batch_count));
    set_file_size_limit(&fleet, &wal_size.to_string());
    let feedback =
        device.send_feedback(attempt, Device::build_feedback("closed", "success", None, &[]));
    let upload = fleet.upload_artifact(module, "large", &generate_bytes(wal_size as usize + 1));
    for response in [create_targets(accepted_batch_count), feedback, upload] {
        assert_message_contains(&response.assert_error(503, "repo.genericError"), "disk is full");
    }
    assert_eq!(device.poll_deployment_id(), Some(attempt));

    set_file_size_limit(&fleet, "unlimited");
    device.report_success(attempt);
    fleet.upload_artifact(module, "large", b"now it fits").assert_status(201);
    fleet.kill_and_restart();
    assert_eq!(fleet.count_matches("/targets", "id==new-*"), accepted_batch_count * 100);
    assert_eq!(fleet.get_action(action)["status"], "finished");
    assert_eq!(std::fs::read_dir(fleet.data_dir().join("artifacts/incoming")).unwrap().count(), 0);
}
