use crate::support::fleet::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Asserts that the status counters equal a row count. A condition on `id` bypasses the counters.
fn assert_counters_match_rows(fleet: &Fleet) {
    let statuses = ["unknown", "registered", "pending", "in_sync", "error"]
        .map(|status| format!("updateStatus=={status}"));
    for query in statuses {
        assert_eq!(
            fleet.count_matches("/targets", &query),
            fleet.count_matches("/targets", &format!("{query};id==*")),
            "{query}"
        );
    }
    for query in [
        "active==true",
        "active==false",
        "status==finished",
        "status==error",
        "status=in=(canceled,canceling)",
        "status==scheduled",
        "distributionSet.version==2;active==false",
        "retryState==waiting",
        "retryState!=exhausted",
        "retryState=is=null,status==retrieved",
    ] {
        let pages = [query.to_owned(), format!("({query});id>0")].map(|query| {
            fleet
                .api
                .get_with_query("/actions", &[("q", &query), ("offset", "2"), ("limit", "5")])
                .assert_status(200)
        });
        assert_eq!(pages[0], pages[1], "{query}");
    }
    assert_eq!(get_total_count(fleet, "/targets"), fleet.count_matches("/targets", "id==*"));
}

#[test]
fn status_counters_match_rows_after_random_changes_and_compaction() {
    let (fleet, mut rng) = (Fleet::with_devices(12), Xoshiro256PlusPlus::seed_from_u64(7));
    let sets = [fleet.set, fleet.create_release("2")];
    let rollout = fleet.start_rollout(build_equal_groups(3, 100, 100));
    assert_counters_match_rows(&fleet);
    fleet.api.delete(&rollout.path).assert_status(204);
    rollout.wait_for_state(json!({"status": "deleted"}));
    let mut devices = fleet.devices.clone();

    for step in 1..=400 {
        let (index, set) = (rng.random_range(0..devices.len()), sets[rng.random_range(0..2)]);
        let device = &devices[index];
        let target = format!("/targets/{}", device.id);
        let format_latest_action_path =
            || format!("{target}/actions/{}", fleet.list_actions(device)[0]["id"]);
        match rng.random_range(0..12) {
            0..4 => drop(fleet.api.post(
                &format!("{target}/assignedDS"),
                merge_json(build_long_delay_policy(step % 2), json!({"id": set})),
            )),
            4..6 => device
                .poll_deployment_id()
                .into_iter()
                .for_each(|id| device.report_failure(id, &[HTTP_503_MESSAGE])),
            6 => device.poll_deployment_id().into_iter().for_each(|id| device.report_success(id)),
            7 => device
                .poll_deployment_id()
                .into_iter()
                .for_each(|id| drop(device.fetch_deployment(id))),
            8 => {
                drop(fleet.api.post(&format!("{}/retry", format_latest_action_path()), json!(null)))
            }
            9 => drop([
                fleet.api.delete(&format_latest_action_path()),
                fleet.api.delete(&format!("{}?force=true", format_latest_action_path())),
            ]),
            10 => drop(fleet.api.delete(&format!("{target}/actions?keepLast=1"))),
            _ => {
                fleet.api.delete(&target).assert_status(204);
                devices[index] = fleet.create_device(&format!("new-{step}"));
            }
        }
        if step % 100 == 0 {
            assert_counters_match_rows(&fleet);
        }
    }

    wait_until("counter compaction", || {
        (fleet.database.query_scalar("SELECT count(*) FROM tallies") < 350).then_some(())
    });
    assert_counters_match_rows(&fleet);
}

#[test]
fn startup_repairs_externally_modified_status_counters() {
    let mut fleet = Fleet::with_binary(3);
    fleet.assign_set(&fleet.devices[0], fleet.set, json!({}));
    fleet.database.execute_sql("UPDATE tallies SET amount = amount - 1");

    fleet.kill_and_restart();

    wait_for_json(json!([3, 1]), || {
        json!([get_total_count(&fleet, "/targets"), get_total_count(&fleet, "/actions")])
    });
    assert_counters_match_rows(&fleet);
}
