//! Fleets that span several chunks, and crashes between chunks.

use crate::support::fleet::*;
use std::thread;

const DEVICE_COUNT: usize = 2400;

#[test]
fn multi_chunk_rollout_starts_advances_and_stops() {
    let fleet = Fleet::with_devices(DEVICE_COUNT);
    let rollout = fleet.create_rollout(build_equal_groups(2, 100, 100));
    rollout.send_command("start");
    rollout.send_command("pause");
    rollout.send_command("resume");
    rollout.wait_for_state(build_status_counts(json!({"running": 1200, "scheduled": 1200})));
    assert_eq!(
        get_total_count(
            &fleet,
            &format!("{}/targets", get_href(&rollout.list_groups()[1], "self"))
        ),
        1200
    );
    assert!(
        fleet.devices[1199].poll_deployment_id().is_some()
            && fleet.devices[1200].poll_deployment_id().is_none()
    );

    rollout.send_command("triggerNextGroup");
    rollout.wait_for_state(build_status_counts(json!({"running": DEVICE_COUNT})));
    assert_eq!(fleet.count_matches("/targets", "updateStatus==pending"), DEVICE_COUNT as i64);

    rollout.send_command("stop");
    fleet.api.delete(&rollout.path).assert_status(204);
    rollout.wait_for_state(merge_json(
        json!({"status": "deleted"}),
        build_status_counts(json!({"cancelled": DEVICE_COUNT})),
    ));
    rollout.assert_counts_match_actions();
}

#[test]
fn auto_assignment_matches_new_target_without_full_rescan() {
    let fleet = Fleet::with_devices(1100);
    // Creates an id gap that is larger than the range of a single scan step.
    fleet.database.execute_sql(match fleet.database.url() {
        Some(_) => "ALTER TABLE targets ALTER COLUMN id RESTART WITH 50000",
        None => "UPDATE sqlite_sequence SET seq = 50000 WHERE name = 'targets'",
    });
    let unmatched = fleet.create_devices(&["d-far", "unseen"]).remove(1);
    fleet.wait_for_background_tasks();
    let auto_assignment = fleet.start_auto_assignment(json!({"targetFilterQuery": "name==d*"}));
    auto_assignment.wait_for_state(build_status_counts(json!({"running": 1101})));
    fleet.wait_for_background_tasks();

    // This update bypasses the change queue, so only a full scan would detect it.
    fleet.database.execute_sql("UPDATE targets SET name = 'd-unseen' WHERE name = 'unseen'");
    fleet.create_device("d-new").start_attempt();

    fleet.wait_for_background_tasks();
    assert_eq!(fleet.list_actions(&unmatched), json!([]));
    assert_json_contains(&auto_assignment.get_json(), json!({"totalTargets": 1102}));
    auto_assignment.assert_counts_match_actions();
}

#[test]
fn sigkill_during_rollout_creation_and_start_creates_each_action_once() {
    let mut fleet = Fleet::with_binary(DEVICE_COUNT);
    let body = fleet.build_source_body(build_equal_groups(3, 100, 100));
    let build_idempotent_client = |fleet: &Fleet| {
        fleet
            .api
            .with_header("Idempotency-Key", "k")
            .with_header("Content-Type", "application/json")
    };
    let (api, text) = (build_idempotent_client(&fleet), body.to_string());
    let creation =
        thread::spawn(move || api.try_send_request("POST", "/rollouts", text.as_bytes()).is_ok());
    // This request delays the kill until approximately when the creation is in progress.
    fleet.count_matches("/targets", "id==d*");
    fleet.kill_and_restart();
    let acknowledged = creation.join().unwrap();
    let stored_rollouts =
        fleet.api.get("/rollouts?representation=full").assert_status(200)["content"].take();
    if acknowledged || stored_rollouts != json!([]) {
        assert_json_contains(
            &stored_rollouts,
            json!([{"status": "ready", "totalTargets": DEVICE_COUNT, "totalGroups": 3}]),
        );
    }

    let created = build_idempotent_client(&fleet).post("/rollouts", body).assert_status(201);
    SourceHandle::from_server(&fleet, &created).send_command("start");
    for min_action_count in [0, 1, 801] {
        let rollout = SourceHandle::from_server(&fleet, &created);
        wait_until("further actions", || {
            let remaining_count =
                get_integer(&rollout.get_json()["totalTargetsPerStatus"]["notstarted"]);
            (DEVICE_COUNT as i64 - remaining_count >= min_action_count).then_some(())
        });
        fleet.kill_and_restart();
    }

    let rollout = SourceHandle::from_server(&fleet, &created);
    rollout.wait_for_state(merge_json(
        json!({"status": "running"}),
        build_status_counts(json!({"running": 800, "scheduled": 1600})),
    ));
    assert_eq!(
        (get_total_count(&fleet, "/rollouts"), get_total_count(&fleet, "/actions")),
        (1, DEVICE_COUNT as i64)
    );
    assert_eq!(fleet.count_matches("/targets", "updateStatus==pending"), 800);
    rollout.assert_counts_match_actions();
}
