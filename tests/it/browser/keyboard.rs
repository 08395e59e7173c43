use super::driver::Browser;
use crate::support::PASSWORD;
use crate::support::fleet::*;
use fantoccini::key::Key;

/// Presses Tab until the element `name` has focus, asserting a visible focus indicator each time.
#[track_caller]
fn tab_to_element(browser: &Browser, name: &str) {
    for _ in 0..60 {
        browser.press_keys(&Key::Tab);
        let focused = browser.execute_script(
            "const focused = document.activeElement;
             const {outlineStyle, boxShadow} = getComputedStyle(focused);
             return [focused.ariaLabel ?? focused.innerText.trim(), outlineStyle !== 'none' || boxShadow !== 'none'];",
            &[],
        );
        assert_eq!(focused[1], true, "element {} has no visible focus indicator", focused[0]);
        if focused[0] == name {
            return;
        }
    }
    panic!("element {name:?} did not receive focus within 60 Tab presses");
}

#[test]
#[ignore = "needs Chromium"]
fn failures_can_be_searched_and_retried_by_keyboard() {
    let fleet = Fleet::with_devices(3);
    fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    let action = fleet.get_latest_action(&fleet.devices[1])["id"].take();
    let browser = Browser::start(&fleet);
    let press_enter = || browser.wait_for_navigation(|| browser.press_keys(&Key::Enter));
    browser.open_page("");
    browser.wait_for_condition("document.activeElement.name === 'user'");
    browser.press_keys(&format!("admin{}{PASSWORD}", char::from(Key::Tab)));
    press_enter();

    tab_to_element(&browser, "Failures");
    press_enter();
    browser.press_keys("/d0001/");
    assert_eq!(browser.get_input_value("q"), "d0001/");
    browser.press_keys(&Key::Backspace);
    press_enter();
    tab_to_element(&browser, "Skip to content");
    browser.press_keys(&Key::Enter);
    assert_eq!(browser.evaluate_expression("document.activeElement.tagName"), "MAIN");
    tab_to_element(&browser, &format!("Select action {action}"));
    browser.press_keys(" ");
    tab_to_element(&browser, "Retry selected");
    press_enter();
    tab_to_element(&browser, "Retry 1 action");
    press_enter();

    assert_eq!(browser.get_text("#notice"), "Retrying 1 action.");
    assert_eq!(fleet.get_latest_action(&fleet.devices[1])["status"], "running");

    let get_text_color = || browser.evaluate_expression("getComputedStyle(document.body).color");
    let initial_color = get_text_color();
    tab_to_element(&browser, "Switch between light and dark");
    browser.press_keys(" ");
    browser.open_page("targets");
    assert_ne!(get_text_color(), initial_color);
}
