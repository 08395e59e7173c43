use crate::support::fleet::*;
use crate::support::process::{assert_exit_code, build_harrier_command};
use std::fs;
use tempfile::TempDir;

/// Backs up `server`. Returns the temporary parent directory and the backup's path.
fn create_backup(server: &Server) -> (TempDir, String) {
    let parent = TempDir::new().unwrap();
    let directory = parent.path().join("nightly").display().to_string();
    assert_exit_code(0, &mut server.build_cli_command(&["backup", &directory]));
    (parent, directory)
}

#[test]
fn restore_preserves_tokens_artifacts_and_retries_without_reusing_ids() {
    let mut fleet = Fleet::from_server(Server::start_on_sqlite(), 2);
    let token = fleet.api.post("/tokens", json!({"name": "ci"})).assert_status(201)["token"].take();
    let action = fleet.assign_set(&fleet.devices[0], fleet.set, build_short_delay_policy(3));
    fail_next_attempt(&fleet.devices[0]);
    let waiting = fleet.get_action(action)["retry"].take();
    let (_parent, first) = create_backup(&fleet);
    let second = format!("{first}-2");
    assert_exit_code(0, &mut fleet.build_cli_command(&["backup", &second]));

    let (mut attempt_ids, mut module_ids) = (Vec::new(), Vec::new());
    for backup in [&second, &first, &first, &second] {
        attempt_ids.push(fail_next_attempt(&fleet.devices[0]));
        attempt_ids.push(fleet.assign_set(&fleet.devices[1], fleet.set, json!({})));
        module_ids.push(fleet.create_module("later"));
        fleet.server.kill();
        fs::remove_dir_all(fleet.data_dir()).unwrap();

        assert_exit_code(0, &mut fleet.build_cli_command(&["restore", backup]));

        fleet.restart();
        let api = fleet.api.with_basic_auth("", token.as_str().unwrap());
        assert_eq!(api.get(&format!("/actions/{action}")).assert_status(200)["retry"], waiting);
        assert_eq!(
            fleet.devices[0].ddi.get(&get_artifact_path(&fleet, fleet.set)).to_text(),
            "firmware 1"
        );
    }

    assert!(
        [&attempt_ids, &module_ids].iter().all(|ids| ids.is_sorted_by(|a, b| a < b)),
        "{attempt_ids:?} {module_ids:?}"
    );
}

#[test]
fn backup_and_restore_do_not_overwrite_without_replace_flag() {
    let mut fleet = Fleet::from_server(Server::start_on_sqlite(), 1);
    let (_parent, backup) = create_backup(&fleet);
    let later_action = fleet.assign_set(&fleet.create_device("later"), fleet.set, json!({}));

    assert_message_contains(
        &assert_exit_code(1, &mut fleet.build_cli_command(&["backup", &backup])),
        "already exists",
    );
    assert_message_contains(
        &assert_exit_code(1, &mut fleet.build_cli_command(&["restore", &backup, "--replace"])),
        "another Harrier",
    );
    fleet.server.kill();
    assert_message_contains(
        &assert_exit_code(1, &mut fleet.build_cli_command(&["restore", &backup])),
        "--replace",
    );
    let output = assert_exit_code(
        0,
        &mut fleet.build_cli_command(&["restore", &backup, "--replace", "--skip-ids=0"]),
    );

    fleet.restart();
    fleet.api.get("/targets/later").assert_status(404);
    assert!(fleet.assign_set(&fleet.devices[0], fleet.set, json!({})) > later_action);
    fleet.server.kill();
    let replaced_data_path = output.split_once("now in ").unwrap().1.split_once(".\n").unwrap().0;
    for file in fs::read_dir(replaced_data_path).unwrap().flatten() {
        fs::rename(file.path(), fleet.data_dir().join(file.file_name())).unwrap();
    }
    fleet.restart();
    fleet.api.get("/targets/later").assert_status(200);
}

#[test]
fn corrupt_backup_is_rejected_and_database_is_unchanged() {
    let mut fleet = Fleet::from_server(Server::start_on_sqlite(), 1);
    let (parent, backup) = create_backup(&fleet);
    fleet.create_device("later");
    fleet.server.kill();
    let restore = |directory: &str| {
        assert_exit_code(1, &mut fleet.build_cli_command(&["restore", directory, "--replace"]))
    };
    let artifact =
        fs::read_dir(format!("{backup}/artifacts/1")).unwrap().next().unwrap().unwrap().path();
    let database = fs::read(format!("{backup}/backup.db")).unwrap();

    assert_message_contains(&restore(parent.path().to_str().unwrap()), "not a backup");
    fs::write(&artifact, "firmware 2").unwrap();
    assert_message_contains(&restore(&backup), "corrupt");
    for length in [database.len() / 2, 0] {
        fs::write(format!("{backup}/backup.db"), &database[..length]).unwrap();
        assert_message_contains(&restore(&backup), "cannot use the backup's database");
    }

    fleet.restart();
    fleet.api.get("/targets/later").assert_status(200);
    fs::remove_file(fleet.data_dir().join("artifacts/1").join(artifact.file_name().unwrap()))
        .unwrap();
    assert_message_contains(
        &assert_exit_code(1, &mut fleet.build_cli_command(&["backup", &format!("{backup}-2")])),
        "cannot copy the artifact",
    );
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
}

#[test]
fn backup_during_concurrent_writes_contains_all_referenced_artifacts() {
    let server = Server::start_on_sqlite();
    let (module, api) = (server.create_module("1"), &server.api);
    let artifacts = format!("/softwaremodules/{module}/artifacts");

    std::thread::scope(|scope| {
        let backups = scope.spawn(|| [(); 3].map(|()| create_backup(&server)));
        for index in (0..).take_while(|_| !backups.is_finished()) {
            let id = api
                .upload_file(&artifacts, "file", format!("content {index}").as_bytes())
                .assert_status(201)["id"]
                .take();
            api.delete(&format!("{artifacts}/{id}")).assert_status(204);
        }
        for (parent, backup) in backups.join().unwrap() {
            let mut restore = build_harrier_command(&["restore", &backup]);
            assert_exit_code(0, restore.current_dir(&parent));
        }
    });
}
