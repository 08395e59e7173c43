use super::driver::Browser;
use crate::support::fleet::*;

const SELECTED_FILENAME_SCRIPT: &str = "document.querySelector('[type=file]').files[0].name";

#[test]
#[ignore = "needs Chromium"]
fn rejected_upload_preserves_selected_file() {
    let server = Server::start_with_args(&["--max-artifact-size=1000"]);
    server.create_release("1.0");
    let browser = Browser::start_as_admin(&server, "new/release");
    let assert_upload_rejected = |path: &str, status: u16, expected_message: &str| {
        browser.assert_request_rejected(path, status, || browser.click_element("Upload release"));
        browser.wait_for_text("[role=alert], .error", expected_message);
    };
    browser.select_file("firmware_v1.0.tar.bz2", &generate_bytes(1001));
    assert_eq!(
        [browser.get_input_value("name"), browser.get_input_value("version")],
        ["firmware", "1.0"]
    );

    assert_upload_rejected("new/release", 409, "Choose another version");
    assert_eq!(browser.evaluate_expression(SELECTED_FILENAME_SCRIPT), "firmware_v1.0.tar.bz2");
    assert_eq!(browser.evaluate_expression("document.activeElement.name"), "version");
    assert!(!browser.drain_requests().iter().any(|request| request.contains("release-file")));

    browser.fill_input("version", "1.1");
    assert_upload_rejected("new/release-file", 429, "exceeds the limit");
    assert_eq!(
        (browser.evaluate_expression(SELECTED_FILENAME_SCRIPT), browser.get_input_value("version")),
        (json!("firmware_v1.0.tar.bz2"), json!("1.1"))
    );

    browser.execute_script(
        "const dataTransfer = new DataTransfer();
         dataTransfer.items.add(new File(['small'], 'dropped.swu'));
         document.querySelector('.drop').dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}));",
        &[],
    );
    browser.click_and_navigate("Upload release");
    assert_eq!(browser.get_text("#notice"), "firmware:1.1 is ready to roll out.");
    assert_message_contains(&browser.get_text("main"), "dropped.swu");
    assert_eq!(get_total_count(&server, "/softwaremodules"), 2);
}

#[test]
#[ignore = "needs Chromium"]
fn upload_shows_progress_and_autofills_unedited_fields_from_filename() {
    let server = Server::start();
    let browser = Browser::start_as_admin(&server, "new/release");
    browser.select_file("wrong-1.0.swu", b"wrong");
    browser.fill_input("name", "typed");
    browser.select_file("os-2.0-rc1.raucb", &generate_bytes(4 << 20));
    assert_eq!(
        [browser.get_input_value("name"), browser.get_input_value("version")],
        ["typed", "2.0-rc1"]
    );
    let set_upload_throughput = |bytes_per_second: i64| {
        let network_conditions = json!({"offline": false, "latency": 0, "downloadThroughput": -1, "uploadThroughput": bytes_per_second});
        browser.send_devtools_command("Network.emulateNetworkConditions", network_conditions);
    };

    set_upload_throughput(100_000);
    browser.wait_for_navigation(|| {
        browser.click_element("Upload release");
        browser.wait_for_text("#progress output", "%");
        assert_eq!(
            browser.evaluate_expression("document.querySelector('progress').value < 1"),
            true
        );
        set_upload_throughput(-1);
    });

    assert_message_contains(&browser.get_text("main"), "4.00 MiB");
}
