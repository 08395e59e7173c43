//! Console pages for targets, releases and assignments.

use super::client::{ConsoleClient, Page};
use crate::support::fleet::*;

const SELECTED_TARGETS: [(&str, &str); 2] = [("targets", "d0001"), ("targets", "d0003")];

#[test]
fn controller_id_with_special_characters_is_encoded_in_links_and_forms() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    server.create_release("1");
    let ids = [
        "a/b",
        "../up",
        "a?b=c&d#e",
        "50%",
        "%2F",
        "%2e%2e",
        "a+b",
        "a*",
        "a\\",
        "a\\*",
        "\"it's\"",
        "<b>",
        "größe-測",
        "aa:bb:cc",
        "new",
        "controller",
        "none",
        "null",
        "${NOW_TS}",
        "a;b,c",
        "{id}",
    ];
    for id in ids {
        let created = console
            .open_page("new/target")
            .find_form("Create target")
            .with_values(&[("controllerId", id)])
            .submit();
        assert_eq!(created.get_text("h1"), format!("{id} Never seen"));
        created
            .follow_link("Assign a release")
            .click_button("Assign")
            .assert_flash_message("Assigned to 1 target.");
    }

    for id in ids {
        let page = console.open_page("targets").follow_link(id);
        assert_eq!(page.follow_link("1 action").get_texts("#rows a[href^='targets/']"), [id]);
        let tagged = page.find_form("Add tag").with_values(&[("tag", id)]).submit();
        assert_eq!(tagged.follow_link(id).list_row_ids(), [id]);
        let page = tagged
            .click_button(&format!("Remove the tag {id}"))
            .assert_flash_message("The tag is removed.");
        page.click_button("Delete").assert_flash_message(&format!("Target {id} is deleted."));
    }
    assert_eq!(get_total_count(&server, "/targets"), 0);
}

/// Creates 12 targets and opens a list that matches 10 of them.
fn setup_target_list() -> (Fleet, Page) {
    let fleet = Fleet::with_devices(12);
    let list = ConsoleClient::sign_in_as_admin(&fleet).open_page("targets?q=d000");
    (fleet, list)
}

#[test]
fn target_list_tags_selected_targets() {
    let (_fleet, list) = setup_target_list();

    let redirected_page = list
        .find_form("Add tag")
        .with_values(&SELECTED_TARGETS)
        .with_values(&[("tag", "beta")])
        .submit()
        .assert_flash_message("Tagged 2 targets as beta.");
    assert_eq!(redirected_page.url, list.url);
    assert_eq!(redirected_page.follow_link("beta").list_row_ids(), ["d0001", "d0003"]);
}

#[test]
fn target_list_assigns_release_to_selected_targets_once() {
    let (fleet, list) = setup_target_list();

    let form = list
        .find_form("Assign a release")
        .with_values(&SELECTED_TARGETS)
        .submit()
        .find_form("Assign");
    form.send_request();
    form.submit().assert_flash_message("Assigned to 2 targets.");
    assert_eq!(get_total_count(&fleet, "/actions"), 2);
    assert_eq!(fleet.count_matches("/targets", "id=in=(d0001,d0003);updateStatus==pending"), 2);
}

#[test]
fn target_list_creates_rollout_for_matching_targets() {
    let (_fleet, list) = setup_target_list();

    let form = list.follow_link("Roll out to all that match").find_form("Create rollout");
    assert_message_contains(
        &form.with_values(&[("name", "Found")]).submit().get_text("#progress"),
        "0 of 10 targets",
    );
}

#[test]
fn release_upload_creates_module_artifact_and_set_atomically() {
    let server = Server::start_with_args(&["--max-artifact-size=1000"]);
    let console = ConsoleClient::sign_in_as_admin(&server);
    let upload_release = |query: &str, name: &str, size| {
        console.upload_file(&format!("new/release-file?{query}"), name, &generate_bytes(size))
    };
    let count_entities =
        || ["/softwaremodules", "/distributionsets"].map(|list| get_total_count(&server, list));

    let page = upload_release("name=app&version=1&type=application", "app.bin", 900)
        .assert_flash_message("app:1 is ready to roll out.");

    let set = server.api.get("/distributionsets").assert_status(200)["content"][0].take();
    assert_json_contains(
        &set,
        json!({"name": "app", "version": "1", "type": "app", "complete": true}),
    );
    let download = format!("/softwaremodules/{}/artifacts/1/download", set["modules"][0]["id"]);
    assert_eq!(server.api.get(&download).body, generate_bytes(900));

    for (query, name, size, expected_message) in [
        ("name=app&version=1&type=application", "app.bin", 10, "Choose another version"),
        ("name=app&version=2", "app.bin", 1001, "exceeds the limit"),
        ("name=app&version=2", "..", 10, "filename"),
        ("name=+&version=2", "app.bin", 10, "Name must not be empty"),
    ] {
        assert_message_contains(
            &upload_release(query, name, size).get_text("[role=alert], .error"),
            expected_message,
        );
        assert_eq!(count_entities(), [1, 1], "{expected_message}");
    }

    page.click_button("Delete").assert_flash_message("The release is deleted.");
    assert_eq!(count_entities(), [0, 0]);
    upload_release("name=app&version=1&type=application", "app.bin", 10)
        .assert_flash_message("app:1 is ready to roll out.");
}

#[test]
fn uncertain_installed_release_is_flagged_and_links_to_filtered_target_list() {
    let (fleet, _) = create_installed_fleet(2);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    device.report_image_written(device.start_attempt());
    send_skipped_feedback(device, action);

    let page = ConsoleClient::sign_in_as_admin(&fleet).open_page(&format!("targets/{}", device.id));

    assert_message_contains(&page.get_text("#uncertain"), "may run another release");
    assert_eq!(page.follow_link("firmware:old (uncertain)").get_total_count(), 1);
}

#[test]
fn assignment_form_can_reinstall_release() {
    let (fleet, installed_set) = create_installed_fleet(1);
    let page = ConsoleClient::sign_in_as_admin(&fleet).open_page("new/assignment?targets=d0000");

    let values = [("distributionSetId", &*installed_set.to_string()), ("reinstall", "true")];
    page.find_form("Assign")
        .with_values(&values)
        .submit()
        .assert_flash_message("Assigned to 1 target.");

    assert!(fleet.devices[0].poll_deployment_id().is_some());
}
