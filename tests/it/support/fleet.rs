//! The `Fleet` fixture, and an API handle for rollouts and auto-assignments.

pub use super::helpers::*;
use std::cell::Cell;
use std::ops::Deref;

pub const ROLLOUT_ILLEGAL_STATE: &str = "rollout.illegalState";
pub const HTTP_503_MESSAGE: &str = "Channel operation returned HTTP error code 503.";

/// A server with the devices `d0000`, `d0001` and so on, and one release.
pub struct Fleet {
    pub server: Server,
    pub devices: Vec<Device>,
    pub set: i64,
    name_counter: Cell<u32>,
}

impl Deref for Fleet {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Fleet {
    pub fn with_devices(device_count: usize) -> Self {
        Self::from_server(Server::start(), device_count)
    }

    pub fn with_mock_clock(device_count: usize) -> Self {
        Self::from_server(Server::start_with_mock_clock(), device_count)
    }

    pub fn with_binary(device_count: usize) -> Self {
        Self::from_server(Server::start_binary(), device_count)
    }

    pub fn from_server(server: Server, device_count: usize) -> Self {
        let devices = server
            .create_devices(&(0..device_count).map(|n| format!("d{n:04}")).collect::<Vec<_>>());
        Self { set: server.create_release("1"), devices, server, name_counter: Cell::new(0) }
    }

    /// Builds a request body that assigns `self.set` to `id==d*`. `fields` override the defaults.
    pub fn build_source_body(&self, fields: Value) -> Value {
        self.name_counter.set(self.name_counter.get() + 1);
        let name = format!("source-{}", self.name_counter.get());
        let body =
            json!({"name": name, "distributionSetId": self.set, "targetFilterQuery": "id==d*"});
        merge_json(body, fields)
    }

    #[track_caller]
    pub fn create_source(&self, collection: &str, fields: Value) -> SourceHandle {
        SourceHandle::from_server(
            self,
            &self.api.post(collection, self.build_source_body(fields)).assert_status(201),
        )
    }

    #[track_caller]
    pub fn create_rollout(&self, fields: Value) -> SourceHandle {
        self.create_source("/rollouts", fields)
    }

    /// Creates and starts a rollout, and waits until its status is no longer `starting`.
    #[track_caller]
    pub fn start_rollout(&self, fields: Value) -> SourceHandle {
        let rollout = self.create_rollout(fields);
        rollout.send_command("start");
        wait_until("the start", || (rollout.get_json()["status"] != "starting").then_some(()));
        rollout
    }

    #[track_caller]
    pub fn start_auto_assignment(&self, fields: Value) -> SourceHandle {
        let auto_assignment = self.create_source("/autoassignments", fields);
        auto_assignment.wait_for_state(json!({"status": "running"}));
        auto_assignment
    }

    /// Waits until the background tasks have processed all earlier changes, so that a test can
    /// assert the absence of an effect. Passes a probe auto-assignment through those tasks.
    pub fn wait_for_background_tasks(&self) {
        let name = format!("probe-{}", self.name_counter.get());
        let probe =
            self.start_auto_assignment(json!({"targetFilterQuery": format!("id=={name}*")}));
        for target_count in 1..=2 {
            self.create_device(&format!("{name}-{target_count}"));
            probe.wait_for_state(json!({"totalTargets": target_count}));
        }
        self.api.delete(&probe.path).assert_status(204);
    }

    /// Kills the server and restarts it on a new port, which invalidates existing `SourceHandle`s.
    pub fn kill_and_restart(&mut self) {
        self.server.kill();
        self.restart();
    }

    pub fn restart(&mut self) {
        self.server.restart();
        for device in &mut self.devices {
            *device = Device::new(&self.server.url, &device.id, &device.token);
        }
    }

    /// Returns the actions of `device`, newest first.
    #[track_caller]
    pub fn list_actions(&self, device: &Device) -> Value {
        self.api.get(&format!("/targets/{}/actions", device.id)).assert_status(200)["content"]
            .take()
    }

    #[track_caller]
    pub fn get_latest_action(&self, device: &Device) -> Value {
        self.list_actions(device)[0].take()
    }

    #[track_caller]
    pub fn count_matches(&self, collection: &str, query: &str) -> i64 {
        get_integer(
            &self
                .api
                .get_with_query(collection, &[("q", query), ("limit", "1")])
                .assert_status(200)["total"],
        )
    }

    /// Polls once the retry of `device` is due, asserts that it is held, and returns `heldBy`.
    #[track_caller]
    pub fn poll_hold_reason(&self, device: &Device) -> Value {
        sleep_until(get_integer(&self.get_latest_action(device)["retry"]["nextRetryAt"]));
        assert_eq!(device.poll_deployment_id(), None);
        let retry = self.get_latest_action(device)["retry"].take();
        assert_eq!(retry["state"], "held");
        retry["heldBy"].clone()
    }

    /// Creates the tag `name`, assigns it to `devices`, and returns the tag's `assigned` path.
    #[track_caller]
    pub fn create_tag(&self, name: &str, devices: &[Device]) -> String {
        let tag = self.api.post("/targettags", json!([{"name": name}])).assert_status(201);
        let path = format!("/targettags/{}/assigned", tag[0]["id"]);
        self.api
            .post(&path, devices.iter().map(|device| json!(device.id)).collect())
            .assert_status(204);
        path
    }
}

/// API handle for a rollout or an auto-assignment.
pub struct SourceHandle {
    pub id: i64,
    pub path: String,
    api: Client,
}

impl SourceHandle {
    pub fn from_server(server: &Server, resource: &Value) -> Self {
        Self::from_client(&server.api, resource)
    }

    pub fn from_client(api: &Client, resource: &Value) -> Self {
        let path = get_href(resource, "self").split_once("/rest/v1").unwrap().1.to_owned();
        Self { id: get_integer(&resource["id"]), path, api: api.clone() }
    }

    #[track_caller]
    pub fn get_json(&self) -> Value {
        self.api.get(&self.path).assert_status(200)
    }

    #[track_caller]
    pub fn try_send_command(&self, command: &str) -> Response {
        self.api.post(&format!("{}/{command}", self.path), Value::Null)
    }

    #[track_caller]
    pub fn send_command(&self, command: &str) {
        self.try_send_command(command).assert_status(204);
    }

    /// Waits until the resource's JSON contains `expected`.
    #[track_caller]
    pub fn wait_for_state(&self, expected: Value) {
        wait_for_json(expected, || self.get_json());
    }

    #[track_caller]
    pub fn list_groups(&self) -> Value {
        let path = format!("{}/deploygroups?representation=full&limit=500", self.path);
        self.api.get(&path).assert_status(200)["content"].take()
    }

    #[track_caller]
    pub fn wait_for_group_statuses(&self, statuses: Value) {
        wait_for_json(statuses, || collect_field(&self.list_groups(), "status"));
    }

    /// Asserts that the stored counts of the source and its groups equal a recount of the actions.
    #[track_caller]
    pub fn assert_counts_match_actions(&self) {
        if self.path.starts_with("/autoassignments") {
            return self.assert_counts(&self.get_json(), "autoAssignment");
        }
        self.assert_counts(&self.get_json(), "rollout");
        for group in self.list_groups().as_array().unwrap() {
            self.assert_counts(group, "rolloutGroup");
        }
    }

    #[track_caller]
    fn assert_counts(&self, resource: &Value, query_field: &str) {
        let count = |condition: &str| {
            let query = format!("{query_field}.id=={};{condition}", resource["id"]);
            get_integer(
                &self
                    .api
                    .get_with_query("/actions", &[("q", &query), ("limit", "1")])
                    .assert_status(200)["total"],
            )
        };
        let recount = json!({
            "totalTargetsPerStatus": {
                "notstarted": get_integer(&resource["totalTargets"]) - count("id>0"),
                "scheduled": count("status==scheduled"),
                "running": count("active==true"),
                "finished": count("status=in=(finished,downloaded)"),
                "error": count("status==error"),
                "cancelled": count("status==canceled"),
            },
            "retries": {
                "waiting": count("retryState==waiting"),
                "healed": count("retryState==succeeded;hadRetries==true"),
            },
        });
        assert_json_contains(resource, recount);
        let held: i64 =
            resource["retries"]["held"].as_object().unwrap().values().map(get_integer).sum();
        assert_eq!(held, count("retryState==held"));
    }
}

/// Waits until the JSON that `fetch_json` returns contains `expected`.
#[track_caller]
pub fn wait_for_json(expected: Value, fetch_json: impl Fn() -> Value) {
    let mut last = Value::Null;
    wait_until(&expected.to_string(), || {
        let actual = fetch_json();
        if actual != last {
            println!("{actual}");
        }
        last = actual;
        is_json_superset(&last, &expected).then_some(())
    });
}

/// Returns `object` with the top-level entries of `fields` added or replaced.
pub fn merge_json(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn build_status_counts(counts: Value) -> Value {
    json!({"totalTargetsPerStatus": counts})
}

/// Builds rollout options for `group_count` equal groups with success and error thresholds.
pub fn build_equal_groups(group_count: u32, success_percent: u32, error_percent: u32) -> Value {
    let threshold =
        |percent: u32| json!({"condition": "THRESHOLD", "expression": percent.to_string()});
    json!({"amountGroups": group_count, "successCondition": threshold(success_percent), "errorCondition": threshold(error_percent)})
}

#[track_caller]
pub fn install_updates(devices: &[Device]) {
    for device in devices {
        device.report_success(device.start_attempt());
    }
}

#[track_caller]
pub fn fail_updates(devices: &[Device], detail: &str) {
    for device in devices {
        device.report_failure(device.start_attempt(), &[detail]);
    }
}

#[track_caller]
pub fn send_attributes(device: &Device, data: Value) {
    device.ddi.put("/configData", json!({"data": data})).assert_status(200);
}

/// Polls with all `devices` concurrently, and returns how many were offered an action.
pub fn count_concurrent_offers(devices: &[Device]) -> usize {
    let device_iter = std::sync::Mutex::new(devices.iter());
    let poll = || {
        let device = device_iter.lock().unwrap().next().unwrap();
        device.poll_deployment_id()
    };
    run_concurrently(devices.len(), poll).into_iter().flatten().count()
}

/// Builds rollout options with a retry budget, a 1 s retry delay, no circuit breaker and a
/// 100% error threshold.
pub fn build_budget_options(percent: u32, min_concurrent: u32) -> Value {
    let policy = set_policy_field(
        build_short_delay_policy(3),
        "budget",
        json!({"percent": percent, "minConcurrent": min_concurrent}),
    );
    merge_json(
        build_equal_groups(1, 100, 100),
        set_policy_field(policy, "circuitBreaker", json!(false)),
    )
}

pub fn build_paused_state(reason: &str) -> Value {
    json!({"status": "paused", "pauseReason": reason})
}

/// Returns `[installed set id, installedUncertain]` for `device`.
#[track_caller]
pub fn get_installed_state(server: &Server, device: &Device) -> Value {
    json!([get_target_state(server, device)[2], get_target(server, device)["installedUncertain"]])
}

/// Creates a fleet with a mock clock and version `old` installed, and returns it with that set's
/// id. `fleet.set` is the next release.
pub fn create_installed_fleet(device_count: usize) -> (Fleet, i64) {
    let fleet = Fleet::with_mock_clock(device_count);
    let previous_set = fleet.create_release("old");
    for device in &fleet.devices {
        fleet.assign_set(device, previous_set, json!({}));
    }
    install_updates(&fleet.devices);
    (fleet, previous_set)
}

#[track_caller]
pub fn send_skipped_feedback(device: &Device, id: i64) {
    device
        .send_feedback(id, Device::build_feedback("closed", "success", None, &["Skipped Update."]))
        .assert_status(200);
}

/// Returns a one-hour maintenance window that opens in `seconds`, and its opening timestamp.
pub fn build_upcoming_window(seconds: i64) -> (Value, i64) {
    let opens_at_seconds = get_epoch_millis() / 1000 + seconds;
    let schedule = format!(
        "{} {} {} * * ?",
        opens_at_seconds % 60,
        opens_at_seconds / 60 % 60,
        opens_at_seconds / 3600 % 24
    );
    (
        json!({"schedule": schedule, "duration": "01:00:00", "timezone": "+00:00"}),
        opens_at_seconds * 1000,
    )
}
