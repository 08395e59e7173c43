//! Partitioning of a rollout's targets into groups, and per-group settings.

use crate::support::fleet::*;

fn list_group_targets(fleet: &Fleet, group: &Value) -> Value {
    let path = format!("{}/targets", get_href(group, "self"));
    collect_field(&fleet.api.get(&path).assert_status(200), "controllerId")
}

#[test]
fn amount_groups_creates_equal_groups_and_empty_groups_do_not_block() {
    let fleet = Fleet::with_mock_clock(10);
    let groups = fleet.create_rollout(json!({"amountGroups": 3})).list_groups();
    assert_eq!(collect_field(&groups, "name"), json!(["group-1", "group-2", "group-3"]));
    assert_eq!(collect_field(&groups, "totalTargets"), json!([3, 4, 3]));
    let default_condition = json!({"condition": "THRESHOLD", "expression": "50"});
    let defaults = json!({
        "status": "ready", "dynamic": false, "successCondition": default_condition, "errorCondition": default_condition,
        "successAction": {"action": "NEXTGROUP"}, "errorAction": {"action": "PAUSE"},
        "totalTargetsPerStatus": {"notstarted": 3}, "confirmationRequired": null,
    });
    assert_json_contains(&fleet.api.get(get_href(&groups[0], "self")).assert_status(200), defaults);

    let sparse =
        fleet.start_rollout(json!({"amountGroups": 500, "targetFilterQuery": "id=lt=d0002"}));
    install_updates(&fleet.devices[..2]);
    sparse.wait_for_state(json!({"status": "finished", "totalGroups": 500, "totalTargets": 2}));
}

#[test]
fn group_percentage_applies_to_targets_matching_group_query() {
    let fleet = Fleet::with_mock_clock(10);
    fleet.create_tag("canary", &fleet.devices[6..]);
    let groups = json!([
        {"name": "few", "targetFilterQuery": "tag==canary", "targetPercentage": 25,
         "errorCondition": {"condition": "THRESHOLD", "expression": "0"}},
        {"name": "canaries", "targetFilterQuery": "tag==canary", "targetPercentage": 75,
         "successCondition": {"condition": "THRESHOLD"}},
        {"name": "half", "targetPercentage": 50, "successAction": {"action": "PAUSE"}},
        {"description": "The rest"},
    ]);
    let rollout =
        fleet.create_rollout(json!({"groups": groups, "errorCondition": {"expression": "20"}}));
    fleet.create_device("d-too-late");

    let groups = rollout.list_groups();
    let actual: Value =
        groups.as_array().unwrap().iter().map(|group| list_group_targets(&fleet, group)).collect();
    let expected = json!([
        ["d0006"],
        ["d0007", "d0008", "d0009"],
        ["d0000", "d0001", "d0002"],
        ["d0003", "d0004", "d0005"],
    ]);
    assert_eq!(actual, expected);
    let expected = json!([
        {"targetFilterQuery": "tag==canary", "targetPercentage": 25, "errorCondition": {"expression": "0"}},
        {"successCondition": {"expression": "100"}, "errorCondition": {"expression": "20"}},
        {"successAction": {"action": "PAUSE"}, "targetFilterQuery": ""},
        {"name": "group-4", "description": "The rest", "targetPercentage": 100},
    ]);
    assert_json_contains(&groups, expected);

    let groups_path = format!("{}/deploygroups", rollout.path);
    assert_eq!(fleet.count_matches(&groups_path, "name==CANAR*"), 1);
    let page = fleet.api.get(&format!("{groups_path}?sort=name:DESC&limit=1")).assert_status(200);
    assert_json_contains(
        &page,
        json!({"total": 4, "content": [{"name": "half", "totalTargetsPerStatus": null}]}),
    );
    assert_eq!(
        fleet.count_matches(&format!("{groups_path}/{}/targets", groups[1]["id"]), "id!=d0008"),
        2
    );
    let mismatched_group_path =
        format!("{}/deploygroups/{}", fleet.create_rollout(json!({})).path, groups[0]["id"]);
    fleet.api.get(&mismatched_group_path).assert_error(404, NOT_FOUND);
    fleet.api.get(&format!("{mismatched_group_path}/targets")).assert_error(404, NOT_FOUND);
}

#[test]
fn confirmation_required_is_configured_per_group() {
    let fleet = Fleet::with_mock_clock(2);
    fleet.update_settings(json!({"user.confirmation.flow.enabled": true}));
    let groups = json!([{"targetPercentage": 50}, {"confirmationRequired": false}]);
    let rollout = fleet.start_rollout(json!({"groups": groups}));
    rollout.send_command("triggerNextGroup");
    rollout.wait_for_state(build_status_counts(json!({"running": 2})));

    assert_eq!(collect_field(&rollout.list_groups(), "confirmationRequired"), json!([true, false]));
    assert!(fleet.devices[0].poll_link_id("confirmationBase").is_some());
    assert!(fleet.devices[1].poll_deployment_id().is_some());
}

#[test]
fn download_only_rollout_finishes_on_download_and_allows_later_install() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    let download = fleet.start_rollout(json!({"type": "downloadonly"}));
    report_progress(device, device.start_attempt(), "downloaded", &[]);
    download.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 1})),
    ));

    let rollout = fleet.start_rollout(json!({}));
    assert_json_contains(&rollout.get_json(), build_status_counts(json!({"running": 1})));
    install_updates(&fleet.devices);
    assert_eq!(get_target_state(&fleet, device), json!(["in_sync", fleet.set, fleet.set]));
}

#[test]
fn window_jitter_offsets_opening_time_per_action() {
    let fleet = Fleet::with_mock_clock(12);
    let window = merge_json(build_maintenance_window(60), json!({"jitterSeconds": 600}));
    let rollout = fleet.start_rollout(json!({"maintenanceWindow": window}));
    assert_json_contains(&rollout.get_json(), json!({"maintenanceWindow": window}));
    let preview = |fields| {
        fleet.api.post("/retries/preview", merge_json(json!({"maintenanceWindow": window}), fields))
    };
    let base_opening = preview(json!({})).assert_status(200)["openings"][0].take();

    let mut offsets = Vec::new();
    for device in &fleet.devices {
        let action = fleet.get_latest_action(device);
        let start = get_integer(&action["maintenanceWindow"]["nextStartAt"]);
        let action_preview = preview(json!({"actionId": action["id"]})).assert_status(200);
        assert_json_contains(
            &action_preview["openings"][0],
            json!({"start": start, "end": base_opening["end"]}),
        );
        offsets.push(start - get_integer(&base_opening["start"]));
    }
    assert!(offsets.iter().all(|offset| (0..600_000).contains(offset)), "{offsets:?}");
    assert!(offsets.iter().max().unwrap() - offsets.iter().min().unwrap() > 60_000, "{offsets:?}");
    let device = &fleet.devices[0];
    let offer = device.fetch_deployment(device.poll_deployment_id().unwrap()).assert_status(200);
    assert_json_contains(
        &offer["deployment"],
        json!({"update": "skip", "maintenanceWindow": "unavailable"}),
    );

    let cron_window =
        json!({"schedule": "0 3 * * *", "duration": "01:00:00", "timezone": "+00:00"});
    let auto_assignment = fleet.start_auto_assignment(
        json!({"maintenanceWindow": cron_window, "targetFilterQuery": "id==x"}),
    );
    assert_json_contains(
        &auto_assignment.get_json(),
        json!({"maintenanceWindow": {"jitterSeconds": 10}}),
    );
    let new_device = fleet.create_device("x");
    new_device.start_attempt();
    assert_json_contains(
        &fleet.get_latest_action(&new_device),
        json!({"maintenanceWindow": {"schedule": "0 3 * * *", "jitterSeconds": 10}}),
    );
}
