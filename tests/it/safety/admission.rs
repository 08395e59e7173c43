//! Admission at the poll, which applies to every limit.

use super::*;

/// Starts a rollout for each kind of limit, with a third of the devices. Returns those devices.
fn start_rollout_per_limit(fleet: &Fleet, limit: usize) -> Vec<&[Device]> {
    let limits = [
        json!({"rampUp": {"initial": limit}}),
        json!({"maxConcurrent": limit}),
        json!({"maxStartsPerMinute": limit}),
    ];
    let partitions: Vec<_> = fleet.devices.chunks(fleet.devices.len() / limits.len()).collect();
    for (safety, devices) in limits.into_iter().zip(&partitions) {
        let ids: Vec<_> = devices.iter().map(|device| device.id.as_str()).collect();
        let query = format!("id=in=({})", ids.join(","));
        start_safe_rollout_with(fleet, safety, json!({"targetFilterQuery": query}));
    }
    partitions
}

#[test]
fn offline_device_holds_no_slot() {
    let fleet = Fleet::with_mock_clock(6);

    for devices in start_rollout_per_limit(&fleet, 1) {
        assert_eq!(count_offers(&devices[1..]), 1);
    }
}

#[test]
fn admitted_device_holds_slot_from_its_poll() {
    let fleet = Fleet::with_mock_clock(6);

    for devices in start_rollout_per_limit(&fleet, 1) {
        let id = devices[0].poll_deployment_id().unwrap();

        assert_eq!(devices[1].poll_deployment_id(), None);
        assert_eq!(devices[0].poll_deployment_id(), Some(id));
        devices[0].fetch_deployment(id).assert_status(200);
    }
}

#[test]
fn fetch_without_poll_cannot_pass_full_limit() {
    let fleet = Fleet::with_mock_clock(6);
    let fetch_without_poll = |device: &Device| {
        device.fetch_deployment(get_integer(&fleet.get_latest_action(device)["id"]))
    };

    for devices in start_rollout_per_limit(&fleet, 1) {
        fetch_without_poll(&devices[0]).assert_status(200);

        fetch_without_poll(&devices[1]).assert_status(404);
    }
}

#[test]
fn refused_poll_keeps_normal_interval() {
    let fleet = Fleet::with_mock_clock(6);
    fleet.update_settings(json!({"pollingTime": "00:40:00"}));

    for devices in start_rollout_per_limit(&fleet, 1) {
        assert_eq!(count_offers(devices), 1);

        assert_eq!(poll_sleep_interval(&devices[1]), "00:40:00");
    }
}

#[test]
fn refused_poll_executes_one_statement() {
    let fleet = Fleet::from_server(Server::start_with_args(&["--log-level=trace"]), 9);
    let count_statements = || fleet.read_statements(&["lookups", "changes"]).len();

    for devices in start_rollout_per_limit(&fleet, 1) {
        // The second poll reloads the node's cache, which the first admission has invalidated.
        assert_eq!(count_offers(&devices[..2]), 1);
        let initial_count = count_statements();

        assert_eq!(devices[2].poll_deployment_id(), None);

        assert_eq!(count_statements() - initial_count, 1);
    }
}

#[test]
fn concurrent_polls_do_not_exceed_limit() {
    let fleet = Fleet::with_mock_clock(36);

    for devices in start_rollout_per_limit(&fleet, 3) {
        assert_eq!(count_concurrent_offers(devices), 3);
    }
}

#[test]
fn reserved_slots_survive_sigkill() {
    let mut fleet = Fleet::with_binary(6);
    for devices in start_rollout_per_limit(&fleet, 1) {
        assert_eq!(count_offers(&devices[..1]), 1);
    }

    fleet.kill_and_restart();

    for devices in fleet.devices.chunks(2) {
        assert_eq!([count_offers(&devices[1..]), count_offers(&devices[..1])], [0, 1]);
    }
}
