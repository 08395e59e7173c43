//! Console pages for rollouts and auto-assignments.

use super::client::{ConsoleClient, Form, Page};
use crate::support::fleet::*;

const ALL_TARGETS_FIELDS: [(&str, &str); 2] = [("name", "Autumn"), ("targetFilterQuery", "id==d*")];

/// Returns the rollout or auto-assignment that `page` displays.
fn get_displayed_source(fleet: &Fleet, page: &Page) -> SourceHandle {
    let path = page.url.path().replace("auto-assignments", "autoassignments");
    SourceHandle::from_server(fleet, &fleet.api.get(&path).assert_status(200))
}

/// Clicks `button`, waits for `status`, and asserts that the page lists `expected_buttons`.
#[track_caller]
fn assert_command_result(
    console: &ConsoleClient,
    source: &SourceHandle,
    button: &str,
    status: &str,
    expected_buttons: &[&str],
) {
    let path = source.path[1..].replace("autoassignments", "auto-assignments");
    let page = console.open_page(&path).click_button(button);
    assert_eq!(
        page.select_elements("#notice[role=status]").len(),
        1,
        "{}",
        page.get_text("#notice")
    );
    source.wait_for_state(json!({"status": status}));
    assert_eq!(
        console.open_page(&path).get_texts("#commands button"),
        expected_buttons,
        "after {button}"
    );
}

/// Returns the rollout form filled in with non-default values, to start at `start_time`.
fn fill_rollout_form(fleet: &Fleet, start_time: i64) -> Form {
    ConsoleClient::sign_in_as_admin(fleet)
        .open_page("new/rollout")
        .find_form("Create rollout")
        .with_values(&ALL_TARGETS_FIELDS)
        .with_values(&[
            ("groups", "20%, 80%"),
            ("errorCondition.expression", "25"),
            ("pause", "true"),
            ("type", "soft"),
            ("start", "later"),
            ("startAt", &start_time.to_string()),
            ("maintenanceWindow.schedule", "0 2 * * *"),
            ("retry.maxRetries", " 7 "),
            ("retry.delayPolicy.multiplier", "1.5"),
            ("retry.statusCodeMatcher.mode", "allowlist"),
            ("retry.statusCodeMatcher.causes", "network"),
            ("retry.statusCodeMatcher.codes", "408, 500-599; -12..-1 -40"),
            ("retry.statusCodeMatcher.messages", "busy\r\n\r\ntry again"),
            ("retry.noBreaker", "true"),
        ])
}

#[test]
fn rollout_form_creates_one_rollout_with_submitted_values() {
    let fleet = Fleet::with_devices(10);
    let start_time = get_epoch_millis() + 86_400_000;
    let form = fill_rollout_form(&fleet, start_time);

    form.send_request();
    let page = form.submit().assert_flash_message("Rollout created.");

    assert_eq!(get_total_count(&fleet, "/rollouts"), 1);
    let rollout = get_displayed_source(&fleet, &page);
    let matcher = json!({"mode": "allowlist", "causes": ["network"], "codes": [408, -40],
        "ranges": [[500, 599], [-12, -1]], "messages": ["busy", "try again"]});
    let policy = json!({"maxRetries": 7, "delayPolicy": {"multiplier": 1.5}, "statusCodeMatcher": matcher, "circuitBreaker": false});
    assert_json_contains(
        &rollout.get_json(),
        json!({"name": "Autumn", "status": "ready", "type": "soft", "startAt": start_time, "retry": policy}),
    );
    assert_eq!(collect_field(&rollout.list_groups(), "totalTargets"), json!([2, 8]));
    assert_json_contains(
        &rollout.list_groups()[0],
        json!({"errorCondition": {"expression": "25"}, "successAction": {"action": "PAUSE"}}),
    );
    assert_message_contains(&page.get_text("main"), "0 2 * * * for 02:00:00");
}

#[test]
fn policy_editor_changes_only_edited_fields() {
    let fleet = Fleet::with_devices(10);
    let page = fill_rollout_form(&fleet, get_epoch_millis() + 86_400_000).submit();
    let rollout = get_displayed_source(&fleet, &page);

    let policy_before = rollout.get_json()["retry"].take();
    let editor = page.follow_link("Edit").find_form("Save policy");
    editor.submit().assert_flash_message("The policy is saved.");
    assert_eq!(rollout.get_json()["retry"], policy_before);
    editor.with_values(&[("retry.maxRetries", "1")]).remove_field("retry.noBreaker").submit();
    assert_json_contains(
        &rollout.get_json()["retry"],
        json!({"maxRetries": 1, "circuitBreaker": {"probes": 3}}),
    );
}

#[test]
fn policy_editor_keeps_derived_values_derived_and_explicit_values_explicit() {
    let fleet = Fleet::with_mock_clock(1);
    let policy = json!({"maxRetries": 3, "circuitBreaker": {"probes": 3}});
    let rollout = fleet.create_rollout(json!({"amountGroups": 1, "retry": policy}));
    let page = ConsoleClient::sign_in_as_admin(&fleet)
        .open_page(&format!("rollouts/{}/policy", rollout.id));
    assert_eq!(
        page.get_attribute_values("[name$=openSeconds]", "placeholder"),
        ["Automatic (300)"]
    );

    page.find_form("Save policy")
        .with_values(&[("retry.delayPolicy.initialDelaySeconds", "2")])
        .submit();

    assert_eq!(
        rollout.get_json()["retry"]["derived"],
        json!({"maxDelaySeconds": 900, "window": 50, "openSeconds": 20, "maxHoldSeconds": 240})
    );
}

#[test]
fn rollout_form_omits_permanent_causes_by_default_and_accepts_time_zone_name() {
    let fleet = Fleet::with_mock_clock(3);

    let page = ConsoleClient::sign_in_as_admin(&fleet)
        .open_page("new/rollout")
        .find_form("Create rollout")
        .with_values(&ALL_TARGETS_FIELDS)
        .with_values(&[
            ("maintenanceWindow.schedule", "0 2 * * *"),
            ("maintenanceWindow.timezone", "Europe/Berlin"),
        ])
        .submit();

    assert_json_contains(
        &get_displayed_source(&fleet, &page).get_json()["retry"]["statusCodeMatcher"],
        json!({"mode": "denylist", "causes": ["signature", "incompatible", "fallback"]}),
    );
    assert_message_contains(&page.get_text("main"), "(Europe/Berlin)");
}

#[test]
fn rollout_page_executes_commands_and_lists_only_applicable_buttons() {
    let fleet = Fleet::with_devices(4);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    fleet.update_settings(json!({"rollout.approval.enabled": true}));
    let rollout = fleet.create_rollout(build_equal_groups(2, 100, 100));
    let running_buttons = ["Pause", "Start next group", "Stop", "Delete"];

    assert_command_result(
        &console,
        &fleet.create_rollout(build_equal_groups(1, 100, 100)),
        "Deny",
        "approval_denied",
        &["Stop", "Delete"],
    );
    assert_command_result(&console, &rollout, "Approve", "ready", &["Start", "Stop", "Delete"]);
    assert_command_result(&console, &rollout, "Start", "running", &running_buttons);
    assert_command_result(&console, &rollout, "Pause", "paused", &["Resume", "Stop", "Delete"]);
    assert_command_result(&console, &rollout, "Resume", "running", &running_buttons);
    assert_command_result(
        &console,
        &rollout,
        "Start next group",
        "running",
        &["Pause", "Stop", "Delete"],
    );
    rollout.wait_for_group_statuses(json!(["running", "running"]));
    let stale_page = console.open_page(&rollout.path[1..]);
    assert_command_result(&console, &rollout, "Stop", "stopped", &["Delete"]);
    assert_message_contains(
        &stale_page.click_button("Pause").get_text("#notice[role=alert]"),
        "is stopped",
    );

    assert_eq!(
        stale_page.click_button("Delete").assert_flash_message("Deleted.").url.path(),
        "/rollouts"
    );
    wait_until("the deleted rollout to be removed from the list", || {
        (console.open_page("rollouts").get_total_count() == 1).then_some(())
    });
}

#[test]
fn auto_assignment_page_executes_commands_after_creation() {
    let fleet = Fleet::with_devices(2);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    fleet.update_settings(json!({"auto.assignment.approval.enabled": true}));
    let form = console
        .open_page("new/auto-assignment")
        .find_form("Create auto-assignment")
        .with_values(&ALL_TARGETS_FIELDS);
    let created_message = "Auto-assignment created. It needs approval before it can start.";
    let auto_assignment =
        get_displayed_source(&fleet, &form.submit().assert_flash_message(created_message));
    let denied_auto_assignment =
        get_displayed_source(&fleet, &form.with_values(&[("name", "Unwanted")]).submit());

    assert_command_result(
        &console,
        &denied_auto_assignment,
        "Deny",
        "approval_denied",
        &["Delete"],
    );
    assert_command_result(&console, &auto_assignment, "Approve", "running", &["Pause", "Delete"]);
    auto_assignment.wait_for_state(json!({"totalTargets": 2, "retry": {"maxRetries": 3}}));
    assert_command_result(&console, &auto_assignment, "Pause", "paused", &["Resume", "Delete"]);
    assert_command_result(&console, &auto_assignment, "Resume", "running", &["Pause", "Delete"]);
    let list = console
        .open_page("auto-assignments")
        .follow_link("Autumn")
        .click_button("Delete")
        .assert_flash_message("Deleted.");

    assert_eq!(list.get_total_count(), 1);
    assert_eq!(fleet.api.get(&auto_assignment.path).status, 404);
}

#[test]
fn open_circuit_breaker_is_displayed_and_can_be_closed() {
    let fleet = Fleet::with_devices(3);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let policy = set_policy_field(
        build_short_delay_policy(3),
        "circuitBreaker",
        json!({"window": 3, "openSeconds": 3600}),
    );
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(1, 100, 100), policy));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");
    let held_action_path = format!("actions/{}", fleet.get_latest_action(&fleet.devices[0])["id"]);

    assert_message_contains(&console.open_page("").get_text("main"), "Breaker open");
    assert_message_contains(
        &console.open_page(&held_action_path).get_text("#now"),
        "The circuit breaker is open",
    );
    assert_command_result(
        &console,
        &rollout,
        "Close breaker",
        "running",
        &["Pause", "Stop", "Delete"],
    );

    assert!(fleet.devices[0].poll_deployment_id().is_some());
}

#[test]
fn paused_rollout_page_shows_pause_reason_and_next_group() {
    let fleet = Fleet::with_devices(4);
    let rollout = fleet.start_rollout(build_equal_groups(2, 50, 0));
    let console = ConsoleClient::sign_in_as_admin(&fleet);

    fail_next_attempt(&fleet.devices[0]);

    let callout = console.open_page(&rollout.path[1..]).get_text("#pause");
    assert_message_contains(&callout, "Over 0% of group-1 failed");
    assert_message_contains(&callout, "starts group-2");
    let held_action_page =
        console.open_page(&format!("actions/{}", fleet.get_latest_action(&fleet.devices[1])["id"]));
    assert_eq!(held_action_page.get_text("#now h2"), "Held while paused");
}
