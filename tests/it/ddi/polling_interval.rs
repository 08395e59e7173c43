//! Jitter and overrides in `pollingTime`.

use crate::support::helpers::*;
use std::collections::BTreeSet;

fn get_sleep_interval(device: &Device) -> String {
    device.send_poll()["config"]["polling"]["sleep"].as_str().unwrap().into()
}

#[test]
fn jitter_varies_sleep_around_polling_interval() {
    let server = Server::start();
    let device = server.create_device("dev");
    server.update_settings(json!({"pollingTime": "00:10:00~10%"}));

    let intervals: BTreeSet<String> = (0..60).map(|_| get_sleep_interval(&device)).collect();

    let (shortest, longest) =
        (intervals.first().unwrap().as_str(), intervals.last().unwrap().as_str());
    assert!(("00:09:00".."00:10:00").contains(&shortest), "{intervals:?}");
    assert!(("00:10:01"..="00:11:00").contains(&longest), "{intervals:?}");
}

#[test]
fn first_matching_override_applies_and_is_reevaluated_on_target_change() {
    let server = Server::start();
    let devices = server.create_devices(&["lab-1", "lab-2", "field"]);
    server.update_settings(
        json!({"pollingTime": "01:00:00, group=in=(a,b) -> 00:00:30, name==lab-* -> PT2M"}),
    );
    assert_eq!(
        Vec::from_iter(devices.iter().map(get_sleep_interval)),
        ["00:02:00", "00:02:00", "01:00:00"]
    );

    server.api.put("/targetgroups/b/assigned", json!(["lab-2"])).assert_status(204);

    assert_eq!(get_sleep_interval(&devices[1]), "00:00:30");
    let status = get_target(&server, &devices[1])["pollStatus"].take();
    assert_eq!(
        get_integer(&status["nextExpectedRequestAt"]) - get_integer(&status["lastRequestAt"]),
        30_000
    );
}

#[test]
fn invalid_polling_override_is_rejected() {
    let server = Server::start();
    for (value, cause) in [
        ("00:05:00~100%", "jitter"),
        ("00:05:00, name==a", "->"),
        ("00:05:00, colour==red -> 00:01:00", "colour"),
        ("00:05:00, name==( -> 00:01:00", "query"),
    ] {
        let response = server.api.put("/system/configs/pollingTime", json!({"value": value}));
        assert_message_contains(&response.assert_error(400, "configValueInvalid"), cause);
    }
    assert_eq!(get_sleep_interval(&server.create_device("dev")), "00:05:00");
}
