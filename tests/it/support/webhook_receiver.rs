//! A mock webhook receiver that records requests.

use crate::support::{Client, MockServer, Request, Response, Value, json, wait_until};
use std::collections::HashSet;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

pub struct WebhookReceiver {
    listener: MockServer,
    status: Arc<AtomicU16>,
    /// Received requests, each with the status of its response.
    received: Arc<Mutex<Vec<(Request, u16)>>>,
}

impl WebhookReceiver {
    pub fn start() -> Self {
        let (status, received) = (Arc::new(AtomicU16::new(200)), Arc::new(Mutex::new(Vec::new())));
        let shared = (Arc::clone(&status), Arc::clone(&received));
        let listener = MockServer::start(move |request| {
            let status = shared.0.load(Ordering::SeqCst);
            shared.1.lock().unwrap().push((request, status));
            let headers = [("location".parse().unwrap(), "/elsewhere".parse().unwrap())];
            Some(Response {
                status,
                headers: headers.into_iter().collect(),
                body: b"for its eyes only".into(),
            })
        });
        Self { listener, status, received }
    }

    /// Creates a webhook with `fields` that points to this receiver, and returns its JSON.
    pub fn create_webhook(&self, api: &Client, mut fields: Value) -> Value {
        fields["name"] = json!(self.listener.url);
        fields["url"] = json!(format!("{}/hook?key=url-secret", self.listener.url));
        api.post("/webhooks", fields).assert_status(201)
    }

    pub fn set_response_status(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn list_requests(&self) -> Vec<Request> {
        self.received.lock().unwrap().iter().map(|(request, _)| request.clone()).collect()
    }

    /// Returns the bodies of the requests that received a 200, deduplicated by `webhook-id`.
    pub fn list_accepted_messages(&self) -> Vec<Value> {
        let (received, mut seen_ids) = (self.received.lock().unwrap(), HashSet::new());
        let accepted = received.iter().filter(|(request, status)| {
            *status == 200 && seen_ids.insert(request.get_header("webhook-id"))
        });
        accepted.map(|(request, _)| serde_json::from_slice(&request.body).unwrap()).collect()
    }

    pub fn list_events(&self, event_type: &str) -> Vec<Value> {
        let events = self
            .list_accepted_messages()
            .into_iter()
            .flat_map(|message| message["events"].as_array().unwrap().clone());
        events.filter(|event| event["type"] == event_type).collect()
    }

    /// Sums the `count` field of all accepted events of `event_type`.
    pub fn count_events(&self, event_type: &str) -> i64 {
        self.list_events(event_type).iter().map(|event| event["count"].as_i64().unwrap()).sum()
    }

    #[track_caller]
    pub fn wait_for_event(&self, event_type: &str) -> Value {
        wait_until(event_type, || self.list_events(event_type).pop())
    }
}
