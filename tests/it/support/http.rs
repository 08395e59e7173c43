use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::time::Duration;
use ureq::http::{HeaderMap, Request};

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(120));

/// An HTTP client with a base URL and headers that are added to every request.
#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub base_url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Encodes `pairs` as a query string or `application/x-www-form-urlencoded` body.
pub fn encode_query_string(pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn format_basic_auth(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

impl Client {
    pub fn new(base_url: impl Into<String>) -> Self {
        // With a global timeout, ureq would spawn a thread per request to resolve the address.
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .max_idle_age(Duration::from_secs(2))
            .timeout_connect(TIMEOUT)
            .timeout_send_request(TIMEOUT)
            .timeout_send_body(TIMEOUT)
            .timeout_recv_response(TIMEOUT)
            .timeout_recv_body(TIMEOUT);
        Self { agent: config.build().into(), base_url: base_url.into(), headers: Vec::new() }
    }

    /// Returns a copy with header `name` set to `value`, replacing any existing value.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(existing_name, _)| !existing_name.eq_ignore_ascii_case(name));
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn with_basic_auth(&self, username: &str, password: &str) -> Self {
        self.with_header("Authorization", &format_basic_auth(username, password))
    }

    /// Sends a request. `path` is appended to `base_url` unless it is an absolute URL.
    pub fn try_send_request(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Result<Response, ureq::Error> {
        let url =
            if path.starts_with("http") { path.into() } else { format!("{}{path}", self.base_url) };
        let request = Request::builder().method(method).uri(url);
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = if matches!(method, "GET" | "HEAD") {
            self.agent.run(request.body(())?)
        } else {
            self.agent.run(request.body(body)?)
        };
        let (head, mut body) = response?.into_parts();
        let body = body.with_config().limit(u64::MAX).read_to_vec()?;
        Ok(Response { status: head.status.as_u16(), headers: head.headers, body })
    }

    #[track_caller]
    pub fn send_request(&self, method: &str, path: &str, body: &[u8]) -> Response {
        self.try_send_request(method, path, body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send_request("GET", path, b"")
    }

    /// Sends a GET request with `parameters` as the URL-encoded query string.
    #[track_caller]
    pub fn get_with_query(&self, path: &str, parameters: &[(&str, &str)]) -> Response {
        self.get(&format!("{path}?{}", encode_query_string(parameters)))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        self.send_request("DELETE", path, b"")
    }

    /// Sends `body` as JSON in a POST request; `Value::Null` sends an empty body.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Response {
        self.send_json("POST", path, body)
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Response {
        self.send_json("PUT", path, body)
    }

    #[track_caller]
    pub fn send_json(&self, method: &str, path: &str, body: Value) -> Response {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.with_header("Content-Type", "application/json").send_request(
            method,
            path,
            body.as_bytes(),
        )
    }

    /// POSTs `content` as the `file` part of a multipart form.
    #[track_caller]
    pub fn upload_file(&self, path: &str, filename: &str, content: &[u8]) -> Response {
        let head = format!(
            "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{filename}\"\r\n\r\n"
        );
        let form = [head.as_bytes(), content, b"\r\n--edge--\r\n"].concat();
        self.with_header("Content-Type", "multipart/form-data; boundary=edge")
            .send_request("POST", path, &form)
    }
}

impl Response {
    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn get_header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .unwrap_or_else(|| panic!("header {name} is missing from {:?}", self.headers))
            .to_str()
            .unwrap()
    }

    /// Asserts that the status code is `status` and returns the JSON body (`null` if empty).
    #[track_caller]
    pub fn assert_status(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.to_text());
        if self.body.is_empty() { Value::Null } else { serde_json::from_slice(&self.body).unwrap() }
    }

    /// Asserts a hawkBit error response with `status` and error `code`; returns its `message`.
    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str) -> String {
        let error = self.assert_status(status);
        assert_eq!(error["errorCode"], format!("hawkbit.server.error.{code}"), "{error}");
        error["message"].as_str().unwrap().to_owned()
    }
}
