//! The pages that roll back and exclude targets.

use super::client::{ConsoleClient, Page};
use crate::support::PASSWORD;
use crate::support::fleet::*;

/// Starts a rollout on three devices that have version `old`, and updates the first two.
fn setup_partial_rollout() -> (Fleet, SourceHandle, Page) {
    let (fleet, _) = create_installed_fleet(3);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    install_updates(&fleet.devices[..2]);
    let page = ConsoleClient::sign_in_as_admin(&fleet).open_page(&rollout.path[1..]);
    (fleet, rollout, page)
}

fn preview_query(page: &Page, link_text: &str, query: &str) -> Page {
    page.follow_link(link_text).find_form("Preview").with_values(&[("q", query)]).submit()
}

#[test]
fn rollback_preview_names_previous_release_and_explains_skipped_targets() {
    let (fleet, rollout, page) = setup_partial_rollout();
    fleet.assign_set(&fleet.devices[1], fleet.create_release("hotfix"), json!({}));

    let outcomes = page.follow_link("Roll back").get_texts("#preview li");

    assert_eq!(outcomes.len(), 2, "{outcomes:?}");
    assert_eq!(outcomes[0], "1 will return to firmware:old.");
    assert_message_contains(&outcomes[1], "1 will be skipped. Another release has been assigned");
    assert_eq!(rollout.get_json()["status"], "running");
}

#[test]
fn double_submit_and_second_tab_create_one_linked_rollback() {
    let (fleet, rollout, page) = setup_partial_rollout();
    let [form, second_tab_form] =
        [(); 2].map(|()| page.follow_link("Roll back").find_form("Roll back 2 targets"));

    form.send_request();
    let result_page = form.submit().assert_flash_message("Rolling back 2 targets.");

    assert_eq!(second_tab_form.send_request().status, 412);
    assert_eq!(get_total_count(&fleet, "/rollouts"), 2);
    let source_page = result_page.follow_link("source-1");
    assert_eq!(source_page.url.path(), rollout.path);
    assert_eq!(source_page.follow_link("source-1_rollback_to_old").url, result_page.url);
}

#[test]
fn stale_rollback_confirmation_changes_nothing_and_shows_new_preview() {
    let (fleet, rollout, page) = setup_partial_rollout();
    let preview_page = page.follow_link("Roll back");
    fleet.devices[2].start_attempt();

    let stale_page = preview_page.click_button("Roll back 2 targets");

    assert_message_contains(&stale_page.get_text("[role=alert]"), "changed since the preview");
    assert_message_contains(&stale_page.get_text("#stale-preview"), "consider pausing");
    assert_eq!(rollout.get_json()["status"], "running");
    assert_eq!(get_total_count(&fleet, "/rollouts"), 1);
    stale_page.click_button("Roll back 3 targets").assert_flash_message("Rolling back 3 targets.");
}

#[test]
fn rollback_with_query_leaves_other_targets_running() {
    let (_fleet, rollout, page) = setup_partial_rollout();

    preview_query(&page, "Roll back", "id==d0000")
        .click_button("Roll back 1 target")
        .assert_flash_message("Rolling back 1 target.");

    assert_json_contains(
        &rollout.get_json(),
        json!({"status": "running", "exclusions": ["id==d0000"]}),
    );
}

#[test]
fn excluded_target_is_listed_and_has_no_retry_button() {
    let fleet = Fleet::with_mock_clock(3);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_next_attempt(&fleet.devices[0]);
    let form = preview_query(&console.open_page(&rollout.path[1..]), "Exclude", "id==d0000")
        .find_form("Exclude 1 target");

    form.send_request();
    let page = form.submit().assert_flash_message("Excluded 1 target.");

    assert_eq!(page.get_texts("#safety dd a"), ["id==d0000"]);
    let action_page =
        console.open_page(&format!("actions/{}", fleet.get_latest_action(&fleet.devices[0])["id"]));
    assert_eq!(action_page.get_text("#omission .badge"), "Excluded");
    assert!(action_page.select_elements("#retry").is_empty());
}

#[test]
fn exclusion_of_other_targets_than_previewed_changes_nothing() {
    let (_fleet, rollout, page) = setup_partial_rollout();
    let form = preview_query(&page, "Exclude", "id==d0002").find_form("Exclude 1 target");

    let stale_page = form.with_values(&[("q", "id==d*")]).submit();

    assert_eq!(
        (stale_page.response.status, stale_page.get_text("#preview li").as_str()),
        (412, "3 will be excluded.")
    );
    assert_eq!(rollout.get_json()["excluded"].as_i64().unwrap_or(0), 0);
}

#[test]
fn invalid_query_is_marked_and_has_no_confirmation() {
    let (_fleet, _, page) = setup_partial_rollout();
    for link_text in ["Roll back", "Exclude"] {
        let preview_page = preview_query(&page, link_text, "colour==red");

        assert_eq!(preview_page.get_attribute_values("[aria-invalid=true]", "name"), ["q"]);
        assert_eq!(preview_page.get_texts("main button"), ["Preview"]);
    }
}

#[test]
fn viewer_gets_no_rollback_or_exclusion_button() {
    let (fleet, rollout, _) = setup_partial_rollout();
    let user = json!({"name": "viewer", "role": "viewer", "password": PASSWORD});
    fleet.api.post("/users", user).assert_status(201);
    let viewer = ConsoleClient::sign_in_as_user(&fleet, "viewer");

    assert!(viewer.open_page(&rollout.path[1..]).select_elements("#commands a").is_empty());
    for command in ["rollback", "exclude"] {
        let page = viewer.open_page(&format!("rollouts/{}/{command}?q=id%3D%3Dd*", rollout.id));
        assert_eq!(page.get_texts("main button"), ["Preview"]);
    }
}
