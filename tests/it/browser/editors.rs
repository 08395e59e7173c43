use super::driver::Browser;
use crate::console::fixture::DISK_FULL_MESSAGE;
use crate::support::fleet::*;
use fantoccini::key::Key;

const ACTIVE_PRESET_SELECTOR: &str = "[data-preset][aria-pressed=true] strong";

#[test]
#[ignore = "needs Chromium"]
fn policy_editor_previews_presets_and_custom_values() {
    let fleet = Fleet::with_devices(3);
    fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    fail_updates(&fleet.devices[2..], DISK_FULL_MESSAGE);
    let browser = Browser::start_as_admin(&fleet, "settings");
    let wait_for_preview = |text: &str| browser.wait_for_text(".forecast", text);
    wait_for_preview("No automatic retries");

    browser.click_element("For everything that has no policy of its own");
    wait_for_preview("3 of 3 past failures");
    assert_eq!(browser.get_text(ACTIVE_PRESET_SELECTOR), "Standard");
    assert_eq!(browser.get_text(".bands li"), "1 0 s – 30 s 2 0 s – 1 min 3 0 s – 2 min");
    let widths = browser.evaluate_expression("[...document.querySelectorAll('.bands rect')].map((band) => Math.round(band.getBBox().width))");
    let widths: Vec<i64> = widths.as_array().unwrap().iter().map(get_integer).collect();
    assert!(0 < widths[0] && widths[0] < widths[1] && widths[1] < widths[2], "{widths:?}");

    browser.click_element("Minimize flash wear");
    wait_for_preview("1 5 min – 10 min 2 10 min – 20 min");
    wait_for_preview("2 of 3 past failures");
    browser.click_element("No retries");
    wait_for_preview("No automatic retries");
    browser.click_element("Unreliable networks");
    wait_for_preview("2 of 3 past failures");
    assert_eq!(browser.get_text(ACTIVE_PRESET_SELECTOR), "Unreliable networks");

    browser.click_element("No space");
    wait_for_preview("3 of 3 past failures");
    assert_eq!(browser.get_text(ACTIVE_PRESET_SELECTOR), "");
    browser.fill_input("retry.maxRetries", "200");
    browser.wait_for_text(".forecast .error", "Retries must be");
    browser.fill_input("retry.statusCodeMatcher.codes", "599-500");
    browser.wait_for_text(".forecast .error", "Codes has [599, 500]");
    browser.fill_input("retry.statusCodeMatcher.codes", "500-599");
    browser.fill_input("retry.maxRetries", "12");
    wait_for_preview("And 2 more");

    browser.click_and_navigate("Save default policy");
    let matcher = json!({"causes": ["network", "server", "no_space", "corrupt", "timeout"], "ranges": [[500, 599]]});
    let stored_policy = fleet.api.get("/system/configs/retry.policy.default").assert_status(200);
    assert_json_contains(
        &stored_policy["value"],
        json!({"maxRetries": 12, "attemptTimeoutSeconds": 7200, "statusCodeMatcher": matcher}),
    );
}

#[test]
#[ignore = "needs Chromium"]
fn rollout_form_updates_target_count_on_input_and_focuses_invalid_field() {
    let fleet = Fleet::with_devices(12);
    let browser = Browser::start_as_admin(&fleet, "new/rollout");
    browser.fill_input("name", "Autumn");
    browser.fill_input("targetFilterQuery", "colour==red");
    browser.wait_for_text(".matches .error", "colour");
    browser.fill_input("targetFilterQuery", "id==d00*");
    browser.wait_for_text(".matches", "12 targets");
    browser.press_keys(&format!("{}1*", char::from(Key::Backspace)));
    browser.wait_for_text(".matches", ": 2 targets");
    browser.wait_for_text("#rollout-steps", "by ramp-up step: 2");

    browser.click_element("At a scheduled time");
    browser.execute_script(
        "const input = document.querySelector('[name=startAtLocal]');
         input.value = '2100-01-01T05:30';
         input.dispatchEvent(new Event('input', {bubbles: true}));",
        &[],
    );
    browser.click_element("Maintenance window");
    browser.fill_input("maintenanceWindow.jitterSeconds", "some");
    browser.assert_request_rejected("new/rollout", 400, || {
        browser.click_and_navigate("Create rollout")
    });

    browser.wait_for_condition("document.activeElement.name === 'maintenanceWindow.jitterSeconds'");
    assert_message_contains(&browser.get_text(".field .error"), "Spread must be an integer");
    browser.fill_input("maintenanceWindow.jitterSeconds", "");
    browser.click_and_navigate("Create rollout");
    let rollout =
        fleet.api.get("/rollouts?representation=full").assert_status(200)["content"][0].take();
    assert_json_contains(&rollout, json!({"totalTargets": 2, "startAt": 4_102_444_800_000_i64}));
}
