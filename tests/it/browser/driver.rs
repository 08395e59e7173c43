//! A blocking WebDriver client with one Chromium instance per test.

use crate::support::{Client, PASSWORD, Server, Value, json, wait_until};
use fantoccini::actions::{
    InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, MouseActions, PointerAction,
};
use fantoccini::elements::Element;
use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;
use tempfile::TempDir;
use tokio::runtime::Runtime;

const CHROMIUM_FLAGS: [&str; 9] = [
    "--headless",
    "--window-size=1280,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];
/// Disables DNS resolution and proxies, blocking traffic that `CHROMIUM_FLAGS` do not disable.
const LOOPBACK_ONLY_FLAGS: [&str; 2] =
    ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];

struct Chromedriver(Child);

impl Chromedriver {
    /// Starts `chromedriver` with its log in `directory`. Returns the process and its URL.
    fn start(directory: &Path) -> (Self, String) {
        let log = directory.join("chromedriver.log");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TZ", "Asia/Kolkata").stdout(File::create(&log).unwrap());
        let driver = Self(command.spawn().expect("this test needs chromedriver"));
        let port = wait_until("chromedriver to listen", || {
            let log_text = std::fs::read_to_string(&log).unwrap();
            Some(log_text.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        (driver, format!("http://127.0.0.1:{port}"))
    }
}

impl Drop for Chromedriver {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// A headless Chromium session in time zone UTC+05:30.
pub struct Browser {
    client: fantoccini::Client,
    /// An HTTP client for the Chromium-specific commands that standard WebDriver lacks.
    session: Client,
    runtime: Runtime,
    base_url: String,
    _driver: Chromedriver,
    directory: TempDir,
}

impl Browser {
    pub fn start(server: &Server) -> Self {
        let directory = TempDir::new().unwrap();
        let (driver, url) = Chromedriver::start(directory.path());
        let mut flags: Vec<String> =
            CHROMIUM_FLAGS.into_iter().chain(LOOPBACK_ONLY_FLAGS).map(Into::into).collect();
        // Chromium requires `--no-sandbox` when it runs as root.
        let is_root = directory.path().metadata().unwrap().uid() == 0;
        flags.extend(is_root.then(|| "--no-sandbox".into()));
        let capabilities = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "WARNING", "performance": "ALL"},
            "timeouts": {"script": 90_000},
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = runtime.block_on(builder.connect(&url)).unwrap();
        let id = runtime.block_on(client.session_id()).unwrap().unwrap();
        let session = Client::new(format!("{url}/session/{id}"));
        Self {
            client,
            session,
            runtime,
            base_url: format!("{}/", server.url),
            _driver: driver,
            directory,
        }
    }

    /// Starts a browser, requests `path`, and signs in as `admin` on the redirected page.
    pub fn start_as_admin(server: &Server, path: &str) -> Self {
        let browser = Self::start(server);
        browser.open_page(path);
        browser.fill_input("user", "admin");
        browser.fill_input("password", PASSWORD);
        browser.click_and_navigate("Sign in");
        browser
    }

    #[track_caller]
    pub fn open_page(&self, path: &str) {
        self.runtime.block_on(self.client.goto(&format!("{}{path}", self.base_url))).unwrap();
    }

    /// Executes `body` as a JavaScript function in the page and awaits a returned promise.
    #[track_caller]
    pub fn execute_script(&self, body: &str, arguments: &[Value]) -> Value {
        self.runtime.block_on(self.client.execute(body, arguments.into())).unwrap()
    }

    #[track_caller]
    pub fn evaluate_expression(&self, expression: &str) -> Value {
        self.execute_script(&format!("return {expression}"), &[])
    }

    #[track_caller]
    pub fn wait_for_condition(&self, condition: &str) {
        let script = format!("return Boolean({condition})");
        // Ignore errors: a script fails if the page navigates during its execution.
        let evaluate_condition =
            || self.runtime.block_on(self.client.execute(&script, Vec::new())).ok();
        wait_until(condition, || evaluate_condition().filter(|result| *result == true));
    }

    /// Returns the rendered text of the elements matching `selector`, with whitespace collapsed.
    #[track_caller]
    pub fn get_text(&self, selector: &str) -> String {
        self.evaluate_expression(&build_text_expression(selector)).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        self.wait_for_condition(&format!(
            "{}.includes({})",
            build_text_expression(selector),
            json!(text)
        ));
    }

    #[track_caller]
    fn find_element(&self, locator: Locator) -> Element {
        self.runtime.block_on(self.client.find(locator)).unwrap()
    }

    /// Finds the first link, button, summary or label in `<main>` whose text, or whose `<strong>`
    /// child's text, equals `name`.
    #[track_caller]
    fn find_by_name(&self, name: &str) -> Element {
        let tag_predicate = "self::a or self::button or self::summary or self::label";
        self.find_element(Locator::XPath(&format!(
            "//main//*[{tag_predicate}][normalize-space()='{name}' or strong='{name}']"
        )))
    }

    #[track_caller]
    pub fn click_element(&self, name: &str) {
        self.runtime.block_on(self.find_by_name(name).click()).unwrap();
    }

    #[track_caller]
    pub fn click_selector(&self, selector: &str) {
        self.runtime.block_on(self.find_element(Locator::Css(selector)).click()).unwrap();
    }

    #[track_caller]
    pub fn double_click_element(&self, name: &str) {
        let move_to_element = PointerAction::MoveToElement {
            element: self.find_by_name(name),
            duration: Some(Duration::ZERO),
            x: 0.0,
            y: 0.0,
        };
        let mouse =
            (0..2).fold(MouseActions::new("mouse".into()).then(move_to_element), |mouse, _| {
                let button = MOUSE_BUTTON_LEFT;
                mouse.then(PointerAction::Down { button }).then(PointerAction::Up { button })
            });
        self.runtime.block_on(self.client.perform_actions(mouse)).unwrap();
    }

    /// Runs `action`, which must trigger a navigation, and waits until the new page has loaded.
    #[track_caller]
    pub fn wait_for_navigation(&self, action: impl FnOnce()) {
        self.evaluate_expression("window.isPreviousPage = true");
        action();
        self.wait_for_condition("!window.isPreviousPage && document.readyState === 'complete'");
    }

    #[track_caller]
    pub fn click_and_navigate(&self, name: &str) {
        self.wait_for_navigation(|| self.click_element(name));
    }

    #[track_caller]
    pub fn fill_input(&self, name: &str, text: &str) {
        let input = self.find_element(Locator::Css(&format!("main [name='{name}']")));
        self.runtime.block_on(input.clear()).unwrap();
        self.runtime.block_on(input.send_keys(text)).unwrap();
    }

    #[track_caller]
    pub fn get_input_value(&self, name: &str) -> Value {
        self.evaluate_expression(&format!("document.querySelector(`main [name='{name}']`).value"))
    }

    #[track_caller]
    pub fn select_file(&self, name: &str, content: &[u8]) {
        let path = self.directory.path().join(name);
        std::fs::write(&path, content).unwrap();
        let input = self.find_element(Locator::Css("[type=file]"));
        self.runtime.block_on(input.send_keys(path.to_str().unwrap())).unwrap();
    }

    /// Sends `keys` to the focused element.
    #[track_caller]
    pub fn press_keys(&self, keys: &str) {
        let keyboard = keys.chars().fold(KeyActions::new("keyboard".into()), |keyboard, value| {
            keyboard.then(KeyAction::Down { value }).then(KeyAction::Up { value })
        });
        self.runtime.block_on(self.client.perform_actions(keyboard)).unwrap();
    }

    #[track_caller]
    pub fn close_confirm_dialog(&self, accept: bool) {
        let result = if accept {
            self.runtime.block_on(self.client.accept_alert())
        } else {
            self.runtime.block_on(self.client.dismiss_alert())
        };
        result.unwrap();
    }

    /// Executes a Chrome DevTools Protocol `command` with `parameters`.
    #[track_caller]
    pub fn send_devtools_command(&self, command: &str, parameters: Value) {
        self.session
            .post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
            .assert_status(200);
    }

    /// Returns the messages added to the `log_type` log since the previous call.
    fn drain_log(&self, log_type: &str) -> Vec<String> {
        let entries = self.session.post("/se/log", json!({"type": log_type})).assert_status(200);
        let get_message = |entry: &Value| entry["message"].as_str().unwrap().to_owned();
        entries["value"].as_array().unwrap().iter().map(get_message).collect()
    }

    /// Returns the method and path of each request since the previous call.
    /// Panics if a request URL is outside `base_url`.
    #[track_caller]
    pub fn drain_requests(&self) -> Vec<String> {
        let events = self
            .drain_log("performance")
            .into_iter()
            .map(|entry| serde_json::from_str::<Value>(&entry).unwrap());
        let request_events =
            events.filter(|event| event["message"]["method"] == "Network.requestWillBeSent");
        let request_lines = request_events.filter_map(|event| {
            let request = &event["message"]["params"]["request"];
            // Skip browser-internal, non-HTTP URLs such as the initial blank page.
            let url = request["url"].as_str().filter(|url| url.starts_with("http"))?;
            let path = url
                .strip_prefix(&self.base_url)
                .unwrap_or_else(|| panic!("unexpected cross-origin request to {url}"));
            Some(format!("{} {path}", request["method"].as_str().unwrap()))
        });
        request_lines.collect()
    }

    /// Runs `action` and asserts that Chromium logs exactly one error: `status` for `path`.
    /// Chromium logs every 4xx response as an error, which would otherwise fail the test on drop.
    #[track_caller]
    pub fn assert_request_rejected(&self, path: &str, status: u16, action: impl FnOnce()) {
        assert_eq!(self.drain_log("browser"), [""; 0]);
        action();
        let log_entries = wait_until("the error response to be logged", || {
            Some(self.drain_log("browser")).filter(|log| !log.is_empty())
        });
        let is_expected_entry = |entry: &str| {
            entry.starts_with(&format!("{}{path}", self.base_url))
                && entry.contains(&format!("status of {status}"))
        };
        assert!(log_entries.len() == 1 && is_expected_entry(&log_entries[0]), "{log_entries:?}");
    }
}

fn build_text_expression(selector: &str) -> String {
    let elements = format!("[...document.querySelectorAll({})]", json!(selector));
    format!(r"{elements}.map((element) => element.innerText).join(' ').replace(/\s+/g, ' ').trim()")
}

/// Closes Chromium on drop, even if a log assertion panics.
struct SessionGuard<'a>(&'a Client);

impl Drop for SessionGuard<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.try_send_request("DELETE", "", b"") {
            eprintln!("Chromium did not close: {error}");
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _session_guard = SessionGuard(&self.session);
        if std::thread::panicking() {
            let page_content =
                self.client.execute("return [location.href, document.body.innerText]", Vec::new());
            eprintln!("page URL and text: {:?}", self.runtime.block_on(page_content));
        } else {
            self.drain_requests();
            assert_eq!(self.drain_log("browser"), [""; 0]);
        }
    }
}
