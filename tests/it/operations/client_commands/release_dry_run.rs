//! `harrier release --dry-run`.

use super::{build_release_command, get_first_rollout, parse_json_output, run_release};
use crate::support::fleet::*;
use crate::support::process::assert_exit_code;

#[track_caller]
fn plan_release(server: &Server, args: &[&str]) -> Value {
    parse_json_output(&run_release(server, 0, &[args, &["--dry-run", "--json"]].concat()))
}

fn count_resources(server: &Server) -> [i64; 4] {
    ["/softwaremodules", "/distributionsets", "/rollouts", "/audit"]
        .map(|collection| get_total_count(server, collection))
}

#[test]
fn dry_run_prints_plan_and_changes_nothing() {
    let fleet = Fleet::with_devices(21);
    let before = count_resources(&fleet);

    let output = run_release(&fleet, 0, &["--canary=1", "--groups=2", "--wait", "--dry-run"]);

    for expected in [
        "Would create the software module",
        "Would upload the file new.swu",
        "Would create the distribution set",
        "Would create the rollout",
        "Targets: 21\nGroup sizes: 1, 10, 10\nRamp-up steps: 20, 100\n",
        r#""safety": {}"#,
    ] {
        assert_message_contains(&output, expected);
    }
    assert_eq!(count_resources(&fleet), before);
}

#[test]
fn dry_run_reports_reused_resources_and_changes_nothing() {
    let fleet = Fleet::with_devices(2);
    let report = parse_json_output(&run_release(&fleet, 0, &["--no-safety", "--json"]));
    let before = count_resources(&fleet);

    let plan = plan_release(&fleet, &["--no-safety"]);

    assert_json_contains(
        &plan,
        json!({
            "dryRun": true, "uploaded": true, "softwareModuleId": report["softwareModuleId"],
            "distributionSetId": report["distributionSetId"],
            "rollout": {"id": 1, "totalTargets": 2, "groupSizes": [2], "request": {"safety": false}},
        }),
    );
    assert_eq!(count_resources(&fleet), before);
}

#[test]
fn dry_run_predicts_groups_with_queries_and_omits_incompatible_targets() {
    let fleet = Fleet::with_devices(6);
    let target_types =
        fleet.api.post("/targettypes", json!([{"name": "sensor"}])).assert_status(201);
    fleet
        .api
        .put("/targets/d0000", json!({"targetType": target_types[0]["id"]}))
        .assert_status(200);
    let terms = r#"--terms={"groups": [{"targetFilterQuery": "id=in=(d0000,d0003,d0004)"}, {}]}"#;

    assert_eq!(plan_release(&fleet, &[])["rollout"]["groupSizes"], json!([5]));
    assert_eq!(plan_release(&fleet, &[terms])["rollout"]["groupSizes"], json!([2, 3]));

    run_release(&fleet, 0, &[terms]);
    assert_eq!(
        collect_field(&get_first_rollout(&fleet).list_groups(), "totalTargets"),
        json!([2, 3])
    );
}

#[test]
fn dry_run_fails_where_release_would_fail() {
    let fleet = Fleet::with_devices(2);
    run_release(&fleet, 0, &["--rollout-name=first"]);
    let cases: [(&str, &[&str], &str); _] = [
        ("", &[], "is empty"),
        ("other", &[], "another file"),
        ("new", &["--rollout=size==1"], "size"),
        ("new", &["--rollout=id==absent"], "matches no target"),
        ("new", &["--rollout=id==d*", "--canary=2"], "number of matching targets, 2"),
        ("new", &["--rollout=id==d*", "--rollout-name=first", "--groups=2"], "amountGroups"),
        (
            "new",
            &["--rollout=id==d*", r#"--terms={"groups": [{"targetPercentage": 50}]}"#],
            "not to 100",
        ),
        (
            "new",
            &["--rollout=id==d*", "--window=0 0 2 * * ? 2020", "--window-duration=1h"],
            "no occurrence in the future",
        ),
    ];

    for (content, args, expected) in cases {
        let output =
            assert_exit_code(1, build_release_command(&fleet, content, args).arg("--dry-run"));
        assert_message_contains(&output, expected);
    }
}
