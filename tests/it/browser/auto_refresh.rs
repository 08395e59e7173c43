use super::driver::Browser;
use crate::console::fixture::XSS_PAYLOAD;
use crate::support::fleet::*;

const CHECKED_VALUES_SCRIPT: &str =
    "[...document.querySelectorAll('[form=selection]:checked')].map((box) => box.value)";

#[test]
#[ignore = "needs Chromium"]
fn auto_refresh_preserves_selection_input_focus_and_scroll_position() {
    let fleet = Fleet::with_devices(45);
    let browser = Browser::start_as_admin(&fleet, "targets?sort=name:ASC");
    let rename_target = |id: &str, name: &str| {
        fleet.api.put(&format!("/targets/{id}"), json!({"name": name})).assert_status(200)
    };
    let get_page_state = || {
        browser.evaluate_expression(&format!("[{CHECKED_VALUES_SCRIPT}, scrollY, document.activeElement.value, document.activeElement.selectionStart]"))
    };
    browser.fill_input("q", "half typ");
    browser.click_selector("[value=d0002]");
    browser.click_selector("[value=d0005]");
    browser.fill_input("tag", "be");
    browser.evaluate_expression("scrollTo(0, 400)");
    assert_eq!(get_page_state(), json!([["d0002", "d0005"], 400, "be", 2]));

    rename_target("d0044", &format!("z{XSS_PAYLOAD}"));
    browser.wait_for_text("#row-d0044", XSS_PAYLOAD);

    assert_eq!(get_page_state(), json!([["d0002", "d0005"], 400, "be", 2]));
    assert_eq!(
        (browser.get_input_value("q"), browser.get_text("#selection output")),
        (json!("half typ"), "2 selected".into())
    );
    assert_eq!(browser.evaluate_expression("document.getElementById('planted')"), Value::Null);

    // Renaming `d0002` sorts it last, which changes the index of the focused row.
    browser.click_selector("[value=d0020]");
    rename_target("d0002", "zz");
    browser.wait_for_text("#rows tr:last-child", "zz");

    assert_eq!(
        browser.evaluate_expression(CHECKED_VALUES_SCRIPT),
        json!(["d0005", "d0020", "d0002"])
    );
    assert_eq!(browser.evaluate_expression("document.activeElement.value"), "d0020");

    browser.click_selector("[data-select-all]");
    assert_eq!(browser.get_text("#selection output"), "45 selected");
    browser.click_and_navigate("Add tag");
    assert_eq!(fleet.count_matches("/targets", "tag==be"), 45);
}

#[test]
#[ignore = "needs Chromium"]
fn action_page_shows_local_countdown_and_redirects_on_session_expiry() {
    let (server, device, _, action) = setup_assigned_device(build_long_delay_policy(3));
    fail_next_attempt(&device);
    let browser = Browser::start_as_admin(&server, &format!("actions/{action}"));
    let next_retry_at = get_integer(&server.get_action(action)["retry"]["nextRetryAt"]);
    let local_minutes = (next_retry_at / 60_000 + 330) % 1440;
    assert_message_contains(
        &browser.get_text("#now p"),
        &format!("{:02}:{:02}", local_minutes / 60, local_minutes % 60),
    );
    assert_eq!(
        browser.evaluate_expression(
            "Date.parse(document.querySelector('#now p time').title.split('\\n')[1])"
        ),
        next_retry_at
    );

    browser.wait_for_text("#now h2", "Next retry in 5");
    let initial_countdown = browser.get_text("#now h2");
    browser.fill_input("reason", "half typ");
    browser.click_selector("#log-1 summary");
    browser
        .evaluate_expression("document.addEventListener('updated', () => window.isUpdated = true)");
    browser.wait_for_condition("window.isUpdated");
    wait_until("the countdown text to change", || {
        (browser.get_text("#now h2") != initial_countdown).then_some(())
    });

    assert_eq!(browser.get_input_value("reason"), "half typ");
    assert_eq!(browser.evaluate_expression("document.getElementById('log-1').open"), true);

    server.database.execute_sql("DELETE FROM sessions");
    browser.wait_for_text("h1", "Sign in");
    assert_eq!(browser.get_input_value("next"), format!("actions/{action}"));
}
