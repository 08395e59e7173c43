//! A deleted artifact stays downloadable while an open action or unfinished rollout needs it.

use crate::support::fleet::*;
use crate::support::list_files_recursively;

fn count_files(server: &Server) -> usize {
    list_files_recursively(&server.data_dir().join("artifacts")).len()
}

/// Downloads the first artifact offered to `device`. Returns the attempt id and the content.
#[track_caller]
fn download_offered_artifact(device: &Device) -> (i64, String) {
    let id = device.start_attempt();
    let deployment = device.fetch_deployment(id).assert_status(200);
    let link = get_href(&deployment["deployment"]["chunks"][0]["artifacts"][0], "download-http");
    (id, device.ddi.get(link).to_text())
}

/// Deletes the fleet's set and its module. Returns the path of the module.
#[track_caller]
fn delete_release(fleet: &Fleet) -> String {
    let module = format!("/softwaremodules/{}", get_module_id(fleet, fleet.set));
    fleet.api.delete(&format!("/distributionsets/{}", fleet.set)).assert_status(204);
    fleet.api.delete(&module).assert_status(204);
    module
}

#[test]
fn open_action_retains_artifact_of_deleted_module() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    fleet.assign_set(device, fleet.set, json!({}));

    let module = delete_release(&fleet);

    fleet
        .api
        .get(&format!("{module}/artifacts/1/download"))
        .assert_error(410, "artifact.binaryDeleted");
    fleet.advance_time(HOUR);
    let (id, content) = download_offered_artifact(device);
    assert_eq!(content, "firmware 1");
    device.report_success(id);
    fleet.advance_time(5 * SECOND);
    assert_eq!(count_files(&fleet), 0);
}

#[test]
fn backup_includes_retained_artifact() {
    let fleet = Fleet::from_server(Server::start_on_sqlite(), 1);
    fleet.create_rollout(json!({}));
    delete_release(&fleet);
    let directory = tempfile::tempdir().unwrap();
    let backup = directory.path().join("backup");

    assert!(fleet.build_cli_command(&["backup"]).arg(&backup).output().unwrap().status.success());

    assert_eq!(list_files_recursively(&backup.join("artifacts")).len(), 1);
}

#[test]
fn unstarted_rollout_retains_deleted_artifact() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = fleet.create_rollout(json!({}));
    delete_release(&fleet);
    fleet.advance_time(HOUR);

    rollout.send_command("start");

    assert_eq!(download_offered_artifact(&fleet.devices[0]).1, "firmware 1");
}

#[test]
fn deleted_artifact_is_served_only_to_open_actions_until_replaced() {
    let fleet = Fleet::with_mock_clock(2);
    fleet.update_settings(json!({"implicit.lock.enabled": false}));
    let [assigned, unassigned] = &fleet.devices[..] else { unreachable!() };
    fleet.assign_set(assigned, fleet.set, json!({}));
    let module = get_module_id(&fleet, fleet.set);
    let artifacts = format!("/softwaremodules/{module}/artifacts");

    fleet.api.delete(&format!("{artifacts}/1")).assert_status(204);

    assert_eq!(fleet.api.get(&artifacts).assert_status(200), json!([]));
    assert_eq!(download_offered_artifact(assigned).1, "firmware 1");
    let assignment =
        fleet.api.post(&format!("/targets/{}/assignedDS", unassigned.id), json!({"id": fleet.set}));
    assignment.assert_error(400, "distributionset.incomplete");

    fleet.upload_artifact(module, "firmware.swu", b"corrected").assert_status(201);
    let (id, content) = download_offered_artifact(assigned);
    assert_eq!(content, "corrected");
    assigned.report_success(id);
    fleet.advance_time(5 * SECOND);
    assert_eq!(count_files(&fleet), 1);
}
