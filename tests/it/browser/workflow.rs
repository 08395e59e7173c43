use super::driver::Browser;
use crate::console::fixture::DISK_FULL_MESSAGE;
use crate::support::PASSWORD;
use crate::support::fleet::*;

#[test]
#[ignore = "needs Chromium"]
fn operator_imports_targets_runs_rollout_and_retries_failures() {
    let server = Server::start();
    let browser = Browser::start(&server);
    browser.open_page("");
    browser.fill_input("user", "admin");
    browser.fill_input("password", "mistyped");
    browser.assert_request_rejected("sign-in", 403, || browser.click_and_navigate("Sign in"));
    browser.fill_input("password", PASSWORD);
    browser.click_and_navigate("Sign in");
    assert_eq!(browser.get_text("h1"), "Welcome to Harrier");
    assert_eq!(browser.evaluate_expression("document.cookie"), "");

    browser.click_and_navigate("import a CSV file");
    let rows: String = (0..6).map(|n| format!("board-{n};token-{n}\r\n")).collect();
    browser.select_file("fleet.csv", format!("\u{feff}Controller ID;Token\r\n{rows}").as_bytes());
    browser.click_and_navigate("Check file");
    browser.click_and_navigate("Import 6 targets");
    let devices: Vec<Device> = (0..6)
        .map(|n| Device::new(&server.url, &format!("board-{n}"), &format!("token-{n}")))
        .collect();

    browser.open_page("");
    browser.click_and_navigate("Upload a release");
    browser.select_file("os-2.4.1.swu", &generate_bytes(3 << 20));
    browser.click_and_navigate("Upload release");
    assert_eq!(browser.get_text("#notice"), "os:2.4.1 is ready to roll out.");

    browser.click_and_navigate("Roll out");
    browser.fill_input("name", "Autumn");
    browser.fill_input("targetFilterQuery", "controllerId==board-*");
    browser.fill_input("groups", "100");
    browser.fill_input("errorCondition.expression", "100");
    browser.click_element("No retries");
    browser.click_and_navigate("Create rollout");
    browser.click_and_navigate("Start");

    let deployment = devices[0].fetch_deployment(devices[0].start_attempt()).assert_status(200);
    let artifact = &deployment["deployment"]["chunks"][0]["artifacts"][0];
    assert!(
        devices[0].ddi.get(get_href(artifact, "download-http")).body == generate_bytes(3 << 20)
    );
    install_updates(&devices[..1]);
    fail_updates(&devices[1..2], DISK_FULL_MESSAGE);
    fail_updates(&devices[2..], HTTP_503_MESSAGE);
    browser.wait_for_text("#progress", "5 Failed");

    browser.open_page("");
    browser.click_and_navigate("No space");
    browser.wait_for_navigation(|| browser.click_selector("#rows a[href^='actions/']"));
    assert_eq!(browser.get_text("blockquote"), DISK_FULL_MESSAGE);
    browser.fill_input("reason", "Disk cleared");
    browser.click_and_navigate("Retry now");
    install_updates(&devices[1..2]);
    browser.wait_for_text("h1", "Healed");

    browser.open_page("failures");
    browser.click_selector("#rows tbody [type=checkbox]");
    browser.click_and_navigate("Retry selected");
    browser.click_and_navigate("Retry 1 action");
    browser.click_and_navigate("Retry all 3 failed");
    browser.fill_input("spreadSeconds", "0");
    browser.click_and_navigate("Retry 3 actions");
    assert_eq!(browser.get_text("#notice"), "Retrying 3 actions.");

    browser.open_page("");
    assert_eq!(browser.get_text(".headline strong"), "0 4");
    install_updates(&devices[2..]);
    browser.wait_for_text("#headlines", "6 In sync");
    assert_eq!(browser.get_text(".headline strong"), "0 0");
    assert_json_contains(
        &server.api.get("/retries/summary").assert_status(200),
        json!({"attempted": 5, "succeeded": 5}),
    );

    browser.wait_for_navigation(|| browser.click_selector("[aria-label='Sign out']"));
    browser.open_page("failures");
    assert_eq!(browser.get_text("h1"), "Sign in");
}

#[test]
#[ignore = "needs Chromium"]
fn double_click_retries_once_and_dismissed_dialog_sends_no_request() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    fail_next_attempt(&device);
    let browser = Browser::start_as_admin(&server, &format!("actions/{action}"));
    // Add latency so that the second click occurs before the navigation completes.
    let network_conditions =
        json!({"offline": false, "latency": 500, "downloadThroughput": -1, "uploadThroughput": -1});
    browser.send_devtools_command("Network.emulateNetworkConditions", network_conditions);
    browser.drain_requests();

    browser.wait_for_navigation(|| browser.double_click_element("Retry now"));

    assert_eq!(
        browser.get_text("#notice"),
        "Retry requested. The update is offered to the device again."
    );
    assert_eq!(server.get_action(action)["retry"]["retryCount"], 1);
    browser.click_element("Cancel action");
    browser.close_confirm_dialog(false);
    let mut posts = browser.drain_requests();
    posts.retain(|request| request.starts_with("POST"));
    assert_eq!(posts, [format!("POST actions/{action}/retry")]);

    browser.wait_for_navigation(|| {
        browser.click_element("Cancel action");
        browser.close_confirm_dialog(true);
    });
    assert_message_contains(server.get_action(action)["status"].as_str().unwrap(), "cancel");
}
