use super::driver::Browser;
use crate::console::fixture::{ConsoleFixture, XSS_PAYLOAD};
use crate::support::fleet::*;

/// A script that opens every `<details>` element and unhides the conditional form sections.
const EXPAND_ALL_SCRIPT: &str = "
    for (const part of document.querySelectorAll('details')) { part.removeAttribute('name'); part.open = true; }
    for (const part of document.querySelectorAll('[data-shown-for]')) part.hidden = false;";

const AXE_AUDIT_SCRIPT: &str = "
    const settled = Promise.allSettled(document.getAnimations().map((animation) => animation.finished));
    return settled.then(() => axe.run({resultTypes: ['violations'], preload: false})).then(({violations, passes}) =>
        passes.length === 0 ? ['no rule was run'] : violations
            .filter(({impact}) => impact === 'serious' || impact === 'critical')
            .map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`));";

/// Calls `inspect_page` with the name of each page: the pages of a populated server, the pages
/// returned by POST requests, and the pages of an empty server.
fn visit_every_page(
    setup_browser: impl Fn(&Browser),
    mut inspect_page: impl FnMut(&Browser, &str),
) {
    let mut inspect_page = |browser: &Browser, name: &str| {
        browser.wait_for_condition(
            "!document.querySelector('[data-preview$=policy] [data-preview-output]:empty')",
        );
        browser.execute_script(EXPAND_ALL_SCRIPT, &[]);
        assert_eq!(
            browser.evaluate_expression("document.getElementById('planted')"),
            Value::Null,
            "{name}"
        );
        inspect_page(browser, name);
    };
    let fixture = ConsoleFixture::with_binary();
    let browser = Browser::start_as_admin(&fixture.fleet, "");
    setup_browser(&browser);
    let waiting_action_path =
        format!("actions/{}", fixture.fleet.get_latest_action(&fixture.fleet.devices[3])["id"]);
    for path in fixture.list_page_paths().into_iter().chain([
        waiting_action_path,
        "targets?q=name%3D%3D(".into(),
        "sign-in".into(),
    ]) {
        browser.open_page(&path);
        inspect_page(&browser, &path);
    }
    for (name, file) in [
        ("an import", format!("ID\tName\nnew\ta{XSS_PAYLOAD}\nidle")),
        ("a rejected import", "ID\na b".into()),
    ] {
        browser.open_page("new/import");
        browser.select_file("targets.csv", file.as_bytes());
        browser.click_and_navigate("Check file");
        inspect_page(&browser, name);
    }
    browser.open_page("new/target?controllerId=idle");
    browser
        .assert_request_rejected("new/target", 409, || browser.click_and_navigate("Create target"));
    inspect_page(&browser, "a rejected form");
    browser.assert_request_rejected("actions/0", 404, || browser.open_page("actions/0"));
    inspect_page(&browser, "an error");
    drop(browser);

    let empty_server = Server::start();
    let browser = Browser::start_as_admin(&empty_server, "");
    setup_browser(&browser);
    inspect_page(&browser, "the welcome page");
    browser.click_and_navigate("Add target");
    inspect_page(&browser, "a flash message");
}

#[test]
#[ignore = "needs Chromium and axe-core"]
fn axe_reports_no_serious_violations_in_light_or_dark_theme() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/console/node_modules/axe-core/axe.min.js");
    let axe = std::fs::read_to_string(path).expect("this test needs `npm ci` in console/");
    let mut all_violations = Vec::new();

    visit_every_page(
        |_| {},
        |browser, page| {
            browser.execute_script(&axe, &[]);
            let text_colors = ["light", "dark"].map(|scheme| {
                let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
                browser.send_devtools_command(
                    "Emulation.setEmulatedMedia",
                    json!({"features": features}),
                );
                let violations = browser.execute_script(AXE_AUDIT_SCRIPT, &[]);
                all_violations.extend(
                    violations
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|violation| format!("{page} ({scheme}): {violation}")),
                );
                browser.evaluate_expression("getComputedStyle(document.body).color")
            });
            assert_ne!(text_colors[0], text_colors[1], "{page}");
        },
    );

    assert!(all_violations.is_empty(), "{}", all_violations.join("\n"));
}

#[test]
#[ignore = "needs Chromium"]
fn no_page_overflows_mobile_viewport() {
    let mobile_viewport =
        json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
    let mut overflowing_pages = Vec::new();

    visit_every_page(
        |browser| {
            browser.send_devtools_command(
                "Emulation.setDeviceMetricsOverride",
                mobile_viewport.clone(),
            )
        },
        |browser, page| {
            assert_eq!(browser.evaluate_expression("innerWidth"), 360);
            let overflow_pixels = browser.evaluate_expression(
                "document.documentElement.scrollWidth - document.documentElement.clientWidth",
            );
            overflowing_pages
                .extend((overflow_pixels != 0).then(|| format!("{page} by {overflow_pixels} px")));
        },
    );

    assert_eq!(overflowing_pages, [""; 0]);
}
