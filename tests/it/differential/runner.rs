//! Runs scenario steps against an unused hawkBit tenant and a new Harrier server.

use super::compare::ResponseComparator;
use super::coverage::CoverageTracker;
use super::hawkbit_server::{HawkbitServer, Tenant};
use super::scenario_parser::{self, Step, split_first_word};
use crate::support::{Client, Response, Server, Value, json};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Maximum time to wait for the `until` condition of a step.
const UNTIL_TIMEOUT: Duration = Duration::from_secs(30);
const URL_ENCODE_SET: &AsciiSet =
    &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'{').add(b'}').add(b'\\');
/// Headers that are compared in file download responses.
const FILE_HEADERS: [&str; 5] =
    ["content-type", "content-range", "content-disposition", "accept-ranges", "etag"];
static VARIABLE_PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([a-z]\w*)").unwrap());

pub struct ScenarioRunner<'a> {
    hawkbit: ServerSession,
    harrier: ServerSession,
    comparator: ResponseComparator,
    coverage: &'a CoverageTracker,
    _server: Server,
}

impl<'a> ScenarioRunner<'a> {
    pub fn start(hawkbit: &HawkbitServer, coverage: &'a CoverageTracker) -> Self {
        let server = Server::start_binary();
        let default_tenant =
            Tenant { name: "DEFAULT".into(), user: "admin".into(), api: server.api.clone() };
        Self {
            hawkbit: ServerSession::new(&hawkbit.url, hawkbit.allocate_tenant()),
            harrier: ServerSession::new(&server.url, default_tenant),
            comparator: ResponseComparator::default(),
            coverage,
            _server: server,
        }
    }

    /// Runs `script` against both servers, and returns the body of hawkBit's last response.
    pub fn run_script(&mut self, name: &str, script: &str) -> Value {
        let mut last_body = Value::Null;
        for step in scenario_parser::parse_script(script) {
            let (expected, actual) =
                (self.hawkbit.execute_step(&step), self.harrier.execute_step(&step));
            let location = format!("{name}:{} {} {}", step.line_number, step.method, step.path);
            if step.expected_status.is_some_and(|status| expected["status"] != status) {
                self.coverage.record_failure(format!(
                    "{location}\n    unexpected status from hawkBit: {expected}"
                ));
            }
            for (server, response) in [("hawkBit", &expected), ("Harrier", &actual)] {
                if !is_until_condition_met(&step, response) {
                    self.coverage.record_failure(format!(
                        "{location}\n    {server} timed out with the response {response}"
                    ));
                }
            }
            let differences = self.comparator.find_differences(&expected, &actual, step.unordered);
            self.coverage.record_comparison(&location, &step, [&expected, &actual], differences);
            last_body = expected["body"].clone();
        }
        last_body
    }
}

struct ServerSession {
    url: String,
    tenant: Tenant,
    ddi: Client,
    ids: HashMap<String, String>,
    /// Concatenated bodies of all feedback requests sent so far.
    sent_feedback: String,
}

impl ServerSession {
    fn new(url: &str, tenant: Tenant) -> Self {
        let ddi = Client::new(format!("{url}/{}/controller/v1/", tenant.name))
            .with_header("Authorization", "GatewayToken gateway-key");
        Self { url: url.into(), tenant, ddi, ids: HashMap::new(), sent_feedback: String::new() }
    }

    fn execute_step(&mut self, step: &Step) -> Value {
        if step.path.ends_with("/feedback") || step.path.ends_with("/confirmation") {
            self.sent_feedback += &step.body;
        }
        let started = Instant::now();
        let mut response = self.normalize_response(&self.send_request(step));
        while !is_until_condition_met(step, &response) && started.elapsed() < UNTIL_TIMEOUT {
            std::thread::sleep(Duration::from_millis(100));
            response = self.normalize_response(&self.send_request(step));
        }
        // hawkBit reads a page and its total non-atomically, so fetch again for a consistent result.
        if step.until.is_some() {
            response = self.normalize_response(&self.send_request(step));
        }
        let body = &response["body"];
        let list = [body, &body["assignedActions"], &body["content"]];
        let items = list.into_iter().find_map(Value::as_array);
        let items = items.map_or(std::slice::from_ref(body), Vec::as_slice);
        let ids = items.iter().filter_map(|item| Some(item.get("id")?.to_string()));
        self.ids.extend(step.variable_names.iter().cloned().zip(ids));
        response
    }

    fn send_request(&self, step: &Step) -> Response {
        // A variable is undefined if the step that binds it failed; that failure is already recorded.
        let id = |name: &Captures| self.ids.get(&name[1]).map_or("unknown", String::as_str);
        let (path, body) = (
            VARIABLE_PATTERN.replace_all(&step.path, id),
            VARIABLE_PATTERN.replace_all(&step.body, id),
        );
        let path = utf8_percent_encode(&path, URL_ENCODE_SET).to_string();
        let (client, path) = match path.strip_prefix('@') {
            Some(path) => (&self.ddi, path),
            None => (&self.tenant.api, path.as_str()),
        };
        let mut client = client
            .with_header("Content-Type", "application/json")
            .with_header("Accept", "application/hal+json, */*;q=0.1");
        let mut bytes = body.as_bytes().to_vec();
        for (name, value) in &step.headers {
            client = client.with_header(name, value);
            if (name.as_str(), value.as_str()) == ("Content-Type", "application/cbor") {
                bytes.clear();
                let json: Value = serde_json::from_str(&body).unwrap();
                ciborium::into_writer(&json, &mut bytes).unwrap();
            }
        }
        if step.method == "UPLOAD" {
            let (filename, content) = split_first_word(&body);
            return client.upload_file(path, filename, content.as_bytes());
        }
        client.send_request(&step.method, path, &bytes)
    }

    /// Extracts the compared parts of `response`, masking the server's host, tenant and user.
    fn normalize_response(&self, response: &Response) -> Value {
        let header = |name: &str| response.headers.get(name).map(|value| value.to_str().unwrap());
        let media_type = header("content-type").unwrap_or_default();
        let text = if media_type.contains("cbor") {
            ciborium::from_reader::<Value, _>(&response.body[..]).unwrap().to_string()
        } else {
            response.to_text()
        };
        let Tenant { name, user, .. } = &self.tenant;
        let text = text
            .replace(&self.url, "")
            .replace(&format!("/{name}/"), "/TENANT/")
            .replace(&format!("\"{name}\""), "\"TENANT\"")
            .replace(&format!("\"{user}\""), "\"USER\"")
            .replace(&format!("'{user}'"), "'USER'");
        let status = response.status;
        let body = serde_json::from_str::<Value>(&text).ok();
        match body {
            _ if status >= 400 => {
                let error = body.unwrap_or_default();
                json!({"status": status, "errorCode": error["errorCode"], "message": error["message"]})
            }
            _ if text.is_empty() => json!({"status": status}),
            Some(body) => json!({"status": status, "body": self.separate_server_messages(body)}),
            None => {
                let headers = FILE_HEADERS.into_iter().map(|name| (name, header(name)));
                json!({"status": status, "body": text, "headers": Value::from_iter(headers)})
            }
        }
    }

    /// Moves server-generated lines from the `messages` of status entries to `notes`, so that
    /// device messages are compared separately.
    fn separate_server_messages(&self, mut body: Value) -> Value {
        for entry in body.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::Array(messages)) = entry.get_mut("messages") {
                let notes = messages.extract_if(.., |line| {
                    line.is_null() || !self.sent_feedback.contains(&line.to_string())
                });
                entry["notes"] = Value::from_iter(notes).to_string().into();
            }
        }
        body
    }
}

fn is_until_condition_met(step: &Step, response: &Value) -> bool {
    step.until
        .as_ref()
        .is_none_or(|expected| contains_json(response.get("body").unwrap_or(response), expected))
}

fn contains_json(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => {
            fields.iter().all(|(key, expected)| contains_json(&actual[key], expected))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(index, expected)| contains_json(&actual[index], expected)),
        _ => actual == expected,
    }
}
