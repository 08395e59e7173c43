//! Requests that run concurrently with the invalidation or deletion of a distribution set.

use crate::console::client::ConsoleClient;
use crate::support::fleet::*;
use std::sync::Barrier;
use std::thread;

fn run_pair_concurrently<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    let barrier = Barrier::new(2);
    thread::scope(|scope| {
        let first = scope.spawn(|| {
            barrier.wait();
            first()
        });
        barrier.wait();
        let second = second();
        (first.join().unwrap(), second)
    })
}

#[test]
fn forced_invalidation_concurrent_with_retries_leaves_no_active_action() {
    let fleet = Fleet::with_devices(30);
    let (api, devices) = (&fleet.api, &fleet.devices);
    for round in 0..8 {
        let set = fleet.create_release(&format!("round-{round}"));
        let actions: Vec<i64> =
            devices.iter().map(|device| fleet.assign_set(device, set, json!({}))).collect();
        fail_updates(devices, HTTP_503_MESSAGE);
        let retry_all = || {
            if round % 2 == 0 {
                api.post("/actions/retry", json!({"ids": actions, "spreadSeconds": 0}))
                    .assert_status(200);
                return;
            }
            let action_iter = std::sync::Mutex::new(actions.iter());
            run_concurrently(actions.len(), || {
                let action = action_iter.lock().unwrap().next().unwrap();
                api.post(&format!("/actions/{action}/retry"), Value::Null)
            });
        };
        let invalidate = || {
            let path = format!("/distributionsets/{set}/invalidate");
            api.post(&path, json!({"actionCancelationType": "force"})).assert_status(204);
            devices.iter().filter_map(Device::poll_deployment_id).count()
        };

        let ((), offer_count) = run_pair_concurrently(retry_all, invalidate);

        assert_eq!(offer_count, 0);
        assert_eq!(fleet.count_matches("/actions", "active==true"), 0);
    }
}

#[test]
fn forced_invalidation_stops_offering_timed_out_attempt() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    let policy = json!({"retry": {"maxRetries": 0, "attemptTimeoutSeconds": 1}});
    let action = fleet.assign_set(device, fleet.set, policy);
    device.report_image_written(device.start_attempt());
    assert_times_out_at(&fleet, action, get_epoch_millis() + 1000);
    assert_eq!(fleet.get_action(action)["status"], "error");

    let path = format!("/distributionsets/{}/invalidate", fleet.set);
    fleet.api.post(&path, json!({"actionCancelationType": "force"})).assert_status(204);

    assert_eq!(device.poll_deployment_id(), None);
}

#[test]
fn release_deletion_keeps_module_added_concurrently_to_another_set() {
    let server = Server::start();
    let console_client = ConsoleClient::sign_in_as_admin(&server);
    for round in 0..20 {
        let release = server.create_release(&format!("round-{round}"));
        let module = get_module_id(&server, release);
        let other_set =
            json!([{"name": "other", "version": round.to_string(), "modules": [{"id": module}]}]);

        let (created, deleted) = run_pair_concurrently(
            || server.api.post("/distributionsets", other_set),
            || console_client.post_form(&format!("releases/{release}/delete"), &[]),
        );

        assert_eq!(deleted.status, 303);
        let resource = server.api.get(&format!("/softwaremodules/{module}"));
        if created.status == 201 {
            assert_json_contains(&resource.assert_status(200), json!({"deleted": false}));
        } else {
            resource.assert_error(404, NOT_FOUND);
        }
    }
}
