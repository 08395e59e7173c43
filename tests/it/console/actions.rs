//! Commands on the action page, and bulk retries.

use super::client::{ConsoleClient, Form, Page};
use super::fixture::DISK_FULL_MESSAGE;
use crate::support::fleet::*;

/// Fails an action and fills in its retry form.
/// Returns the server, the device, the action ID and the form.
fn setup_retry_form() -> (Server, Device, i64, Form) {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    device.report_failure(device.start_attempt(), &[DISK_FULL_MESSAGE]);
    let page = ConsoleClient::sign_in_as_admin(&server).open_page(&format!("actions/{action}"));
    let form = page.find_form("Retry now").with_values(&[("reason", "Disk cleared")]);
    (server, device, action, form)
}

#[test]
fn retry_form_is_idempotent() {
    let (server, device, action, form) = setup_retry_form();

    assert!(run_concurrently(4, || form.send_request().status).iter().all(|status| *status == 303));
    device.report_failure(device.start_attempt(), &[DISK_FULL_MESSAGE]);
    let page = form
        .submit()
        .assert_flash_message("Retry requested. The update is offered to the device again.");

    assert_json_contains(
        &server.get_action(action),
        json!({"status": "error", "retry": {"retryCount": 1}}),
    );
    page.click_button("Retry now");
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "running", "retry": {"retryCount": 2}}),
    );
}

#[test]
fn action_page_shows_failure_cause_and_manual_retry_details() {
    let (server, device, action, form) = setup_retry_form();
    form.submit();
    device.report_failure(device.start_attempt(), &[DISK_FULL_MESSAGE]);

    let page = ConsoleClient::sign_in_as_admin(&server).open_page(&format!("actions/{action}"));

    for expected_text in ["No space", DISK_FULL_MESSAGE, "Retried by admin", "Disk cleared"] {
        assert_message_contains(&page.get_text("#attempt-1"), expected_text);
    }
}

#[test]
fn command_from_stale_page_shows_error_message() {
    let (server, device, _, action) = setup_assigned_device(build_long_delay_policy(1));
    fail_next_attempt(&device);
    let page = ConsoleClient::sign_in_as_admin(&server).open_page(&format!("actions/{action}"));
    assert_message_contains(&page.get_text("#now"), "Next retry");
    assert_message_contains(&page.get_text("#attempt-1"), "Automatic retry after 1 h");

    page.click_button("Cancel action").assert_flash_message("Canceled.");

    assert_message_contains(
        &page.click_button("Retry now").get_text("#notice[role=alert]"),
        "canceled",
    );
    assert_json_contains(&server.get_action(action), json!({"status": "canceled"}));
}

#[test]
fn action_can_be_forced_canceled_and_force_canceled() {
    let (server, device, _, action) = setup_assigned_device(json!({"type": "soft"}));
    device.start_attempt();
    let page = ConsoleClient::sign_in_as_admin(&server).open_page(&format!("actions/{action}"));

    let page = page.click_button("Force install").assert_flash_message(
        "The action is now forced. The device is instructed to install immediately.",
    );
    assert_json_contains(&server.get_action(action), json!({"forceType": "forced"}));
    assert_eq!(page.get_texts("main button"), ["Cancel action"]);

    let page = page.click_button("Cancel action");
    assert_eq!(device.poll_link_id("cancelAction"), Some(action));
    assert!(
        !page.get_text("#notice").starts_with("Canceled"),
        "the device has not confirmed the cancellation"
    );

    let page = page
        .click_button("Force cancel")
        .assert_flash_message("Canceled without confirmation from the device.");
    assert_json_contains(&server.get_action(action), json!({"status": "canceled"}));
    assert!(page.select_elements("main button").is_empty());
}

/// Opens the bulk retry preview for three failed actions, one finished and one running.
fn setup_bulk_retry_preview() -> (Fleet, Page) {
    let fleet = Fleet::with_devices(5);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices[..3], DISK_FULL_MESSAGE);
    install_updates(&fleet.devices[3..4]);
    let list = ConsoleClient::sign_in_as_admin(&fleet)
        .open_page(&format!("actions?rollout={}", rollout.id));
    let preview = list.follow_link("Retry all that match");
    (fleet, preview)
}

#[test]
fn bulk_retry_preview_counts_outcomes_without_retrying() {
    let (fleet, preview) = setup_bulk_retry_preview();

    let outcomes = preview.get_texts(".outcomes li");
    assert_eq!(preview.get_texts(".outcomes strong"), ["3", "1", "1"]);
    assert_message_contains(&outcomes[1], "succeeded");
    assert_message_contains(&outcomes[2], "in progress");
    assert_eq!(fleet.count_matches("/actions", "retryCount>0"), 0);
}

#[test]
fn bulk_retry_form_is_idempotent() {
    let (fleet, preview) = setup_bulk_retry_preview();

    let form = preview.find_form("Retry 3 actions").with_values(&[("spreadSeconds", "0")]);
    form.submit().assert_flash_message("Retrying 3 actions; 2 skipped.");
    fail_updates(&fleet.devices[..3], DISK_FULL_MESSAGE);
    form.submit().assert_flash_message("Retrying 3 actions; 2 skipped.");
    assert_eq!(fleet.count_matches("/actions", "retryCount==1;status==error"), 3);
}

/// Opens the failures page for two disk-full failures and three HTTP 503 failures.
fn setup_failures_page() -> (Fleet, Page) {
    let fleet = Fleet::with_devices(5);
    fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices[..2], DISK_FULL_MESSAGE);
    fail_updates(&fleet.devices[2..], HTTP_503_MESSAGE);
    let page = ConsoleClient::sign_in_as_admin(&fleet).open_page("failures");
    (fleet, page)
}

fn list_retry_counts(fleet: &Fleet) -> Vec<i64> {
    let actions = fleet.devices.iter().map(|device| fleet.get_latest_action(device));
    actions.map(|action| get_integer(&action["retry"]["retryCount"])).collect()
}

#[test]
fn bulk_retry_by_cause_retries_only_actions_with_that_cause() {
    let (fleet, page) = setup_failures_page();

    page.follow_link("Retry 2")
        .click_button("Retry 2 actions")
        .assert_flash_message("Retrying 2 actions over 1 min.");
    assert_eq!(list_retry_counts(&fleet), [1, 1, 0, 0, 0]);
}

#[test]
fn bulk_retry_of_selection_retries_only_selected_actions() {
    let (fleet, page) = setup_failures_page();

    let id = fleet.get_latest_action(&fleet.devices[3])["id"].to_string();
    let preview = page.find_form("Retry selected").with_values(&[("ids", &id)]).submit();
    preview.click_button("Retry 1 action").assert_flash_message("Retrying 1 action.");
    assert_eq!(list_retry_counts(&fleet), [0, 0, 0, 1, 0]);
}

#[test]
fn bulk_retry_of_empty_selection_shows_message() {
    let (_fleet, page) = setup_failures_page();

    assert_message_contains(
        &page.click_button("Retry selected").get_text("main"),
        "No action is selected.",
    );
}
