//! Maintenance windows with a named time zone.

use crate::support::fleet::*;

fn build_window_options(schedule: &str, timezone: &str) -> Value {
    json!({"maintenanceWindow": {"schedule": schedule, "duration": "01:00:00", "timezone": timezone}})
}

#[test]
fn window_of_rollout_follows_daylight_saving_time() {
    let fleet = Fleet::with_mock_clock(2);
    for (device, (month, utc_hour)) in fleet.devices.iter().zip([("JAN", 11), ("JUL", 10)]) {
        let window = build_window_options(&format!("0 0 12 1 {month} ?"), "Europe/Berlin");
        let query = json!({"targetFilterQuery": format!("id=={}", device.id)});

        fleet.start_rollout(merge_json(window, query));

        let window = fleet.get_latest_action(device)["maintenanceWindow"].take();
        assert_eq!(window["timezone"], "Europe/Berlin");
        let time_of_day = get_integer(&window["nextStartAt"]) % (24 * HOUR).as_millis();
        assert_eq!(time_of_day, utc_hour * HOUR.as_millis(), "{month}");
    }
}

#[test]
fn unknown_time_zone_is_rejected_by_name() {
    let fleet = Fleet::with_mock_clock(1);
    let window = build_window_options("0 0 2 * * ?", "Europe/Atlantis");
    for (path, body) in [
        ("/rollouts", fleet.build_source_body(window.clone())),
        ("/targets/d0000/assignedDS", merge_json(window, json!({"id": fleet.set}))),
    ] {
        let error = fleet.api.post(path, body).assert_status(400);
        for expected_text in ["timezone", "Europe/Atlantis"] {
            assert_message_contains(error["message"].as_str().unwrap(), expected_text);
        }
    }
}
