//! The `safety` editor, and how pages show the state of the safety rules.

use super::client::{ConsoleClient, Form, Page};
use crate::support::fleet::*;

fn fill_creation_form(fleet: &Fleet, kind: &str) -> Form {
    ConsoleClient::sign_in_as_admin(fleet)
        .open_page(&format!("new/{kind}"))
        .find_form(&format!("Create {kind}"))
        .with_values(&[("name", "Autumn"), ("targetFilterQuery", "id==d*")])
}

#[track_caller]
fn get_displayed_safety(fleet: &Fleet, page: &Page) -> Value {
    let path = page.url.path().replace("auto-assignments", "autoassignments");
    fleet.api.get(&path).assert_status(200)["safety"].take()
}

fn start_safe_rollout(fleet: &Fleet, safety: Value) -> SourceHandle {
    fleet.start_rollout(merge_json(build_equal_groups(1, 100, 100), json!({"safety": safety})))
}

fn open_rollout_page(fleet: &Fleet, rollout: &SourceHandle) -> Page {
    ConsoleClient::sign_in_as_admin(fleet).open_page(&rollout.path[1..])
}

fn open_action_page(fleet: &Fleet, device: &Device) -> Page {
    let path = format!("actions/{}", fleet.get_latest_action(device)["id"]);
    ConsoleClient::sign_in_as_admin(fleet).open_page(&path)
}

#[test]
fn creation_forms_enable_safety_unless_unchecked() {
    let fleet = Fleet::with_mock_clock(3);
    for kind in ["rollout", "auto-assignment"] {
        let form = fill_creation_form(&fleet, kind);

        let default_page = form.submit();
        let unchecked_page = form.with_values(&[("name", "Off")]).remove_field("safety").submit();

        assert_json_contains(
            &get_displayed_safety(&fleet, &default_page),
            json!({"rampUp": {"initial": 20}, "failureRate": {"percent": 10}, "verification": {"afterSeconds": 60}}),
        );
        assert_eq!(get_displayed_safety(&fleet, &unchecked_page), false);
    }
}

#[test]
fn default_safety_prefills_rollout_form_until_removed() {
    let fleet = Fleet::with_mock_clock(3);
    let settings_page = ConsoleClient::sign_in_as_admin(&fleet)
        .open_page("settings")
        .find_form("Save default safety")
        .with_values(&[("hasDefault", "true"), ("safety.maxConcurrent", "7")])
        .remove_field("safety.rampUp")
        .submit()
        .assert_flash_message("The default safety settings are saved.");

    let page = fill_creation_form(&fleet, "rollout").submit();
    assert_json_contains(
        &get_displayed_safety(&fleet, &page),
        json!({"maxConcurrent": 7, "rampUp": false}),
    );

    settings_page.find_form("Save default safety").remove_field("hasDefault").submit();
    let settings = fleet.api.get("/system/configs").assert_status(200);
    assert_eq!(settings["rollout.safety.default"]["value"], Value::Null);
}

#[test]
fn safety_editor_changes_only_edited_fields_and_keeps_timeouts_derived() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = start_safe_rollout(
        &fleet,
        json!({"failureRate": {"percent": 2.5}, "verification": {"versionAttribute": "os"}, "onFailure": "rollback"}),
    );
    let safety_before = rollout.get_json()["safety"].take();

    open_rollout_page(&fleet, &rollout)
        .follow_link("Edit safety")
        .find_form("Save safety settings")
        .with_values(&[("safety.soakSeconds", "90")])
        .submit()
        .assert_flash_message("The safety settings are saved.");

    assert_eq!(rollout.get_json()["safety"], merge_json(safety_before, json!({"soakSeconds": 90})));
    fleet.update_settings(json!({"pollingTime": "01:00:00"}));
    assert_json_contains(
        &rollout.get_json()["safety"],
        json!({"stragglerSeconds": 10_800, "verification": {"timeoutSeconds": 10_800}}),
    );
}

#[test]
fn rollout_preview_lists_group_sizes_and_ramp_up_steps() {
    let fleet = Fleet::with_mock_clock(20);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let form = fill_creation_form(&fleet, "rollout").with_values(&[("safety.rampUp.initial", "2")]);
    let values: Vec<_> =
        form.values.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();

    let preview =
        console.load_page("previews/rollout", console.post_form("previews/rollout", &values));

    assert_eq!(preview.get_texts("strong"), ["1 → 5 → 14", "2 → 10 → 20"]);
}

#[test]
fn full_ramp_up_and_concurrency_limit_are_shown_on_rollout_and_waiting_action() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = start_safe_rollout(&fleet, json!({"rampUp": {"initial": 1}, "maxConcurrent": 1}));

    fleet.devices[0].start_attempt();

    let callout = open_rollout_page(&fleet, &rollout).get_text("#waiting");
    assert_message_contains(&callout, "waits for the results of the current ramp-up step");
    assert_message_contains(&callout, "allows 1 target, and 1 began");
    assert_message_contains(&callout, "limit of concurrent updates is reached");
    assert_eq!(
        open_action_page(&fleet, &fleet.devices[1]).get_text("#now h2"),
        "Waiting for a free slot"
    );
}

#[test]
fn rollout_page_shows_wait_for_verification_and_then_soak_end() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(merge_json(
        build_equal_groups(2, 100, 100),
        json!({"safety": {"soakSeconds": 1800}}),
    ));

    install_updates(&fleet.devices[..1]);
    assert_message_contains(
        &open_rollout_page(&fleet, &rollout).get_text("#waiting"),
        "1 device to reconnect",
    );

    fleet.advance_time(61 * SECOND);
    fleet.devices[0].send_poll();
    rollout.wait_for_state(json!({"waitingFor": "soak"}));
    assert_eq!(open_rollout_page(&fleet, &rollout).select_elements("#waiting time").len(), 1);
}

#[test]
fn failure_rate_pause_is_shown_with_counts_and_in_lists() {
    let fleet = Fleet::with_mock_clock(4);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let rollout = start_safe_rollout(&fleet, json!({"failureRate": {"minFailures": 2}}));

    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);

    assert_message_contains(
        &console.open_page(&rollout.path[1..]).get_text("#pause"),
        "Of 2 targets that began, 2 failed and 0 went silent.",
    );
    for path in ["", "rollouts"] {
        assert_message_contains(&console.open_page(path).get_text("main"), "Paused: failure rate");
    }
}

#[test]
fn silence_pause_is_shown_with_counts() {
    let fleet = Fleet::with_mock_clock(4);
    let safety =
        json!({"failureRate": {"minFailures": 2}, "verification": {"timeoutSeconds": 120}});
    let rollout = start_safe_rollout(&fleet, safety);
    install_updates(&fleet.devices[..2]);

    fleet.advance_time(121 * SECOND);
    rollout.wait_for_state(build_paused_state("silence"));

    let callout = open_rollout_page(&fleet, &rollout).get_text("#pause");
    assert_message_contains(&callout, "resumes when enough of them return");
    assert_message_contains(&callout, "0 failed and 2 went silent");
}

#[test]
fn verification_counts_link_to_matching_actions() {
    let fleet = Fleet::with_mock_clock(4);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let safety = json!({"verification": {"timeoutSeconds": 120}, "stragglerSeconds": 120});
    let rollout = start_safe_rollout(&fleet, safety);
    fleet
        .api
        .post(&format!("{}/exclude", rollout.path), json!({"q": "id==d0003"}))
        .assert_status(200);
    install_updates(&fleet.devices[..2]);
    fleet.advance_time(61 * SECOND);
    fleet.devices[0].send_poll();
    fleet.advance_time(120 * SECOND);
    rollout.wait_for_state(json!({"verification": {"silent": 1}, "stragglers": 1}));

    let page = console.open_page(&rollout.path[1..]);

    assert_eq!(page.get_texts("#verification strong"), ["1", "0", "1", "0", "1", "1"]);
    let hrefs = page.get_attribute_values("#verification a", "href");
    let totals =
        hrefs.iter().map(|href| console.open_page(&page.resolve_href(href)).get_total_count());
    assert_eq!(totals.collect::<Vec<_>>(), [1, 0, 1, 0, 1, 1]);
    for (device, label) in fleet.devices.iter().zip(["Verified", "Silent", "Straggler", "Excluded"])
    {
        assert_message_contains(&open_action_page(&fleet, device).get_text("#now p .badge"), label);
    }
}
