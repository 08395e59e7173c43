//! A load balancer that drops and duplicates device requests, and records those it forwards.

use crate::support::fleet::get_epoch_millis;
use crate::support::{Client, MockServer, Request, Response, Value};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

/// Upper bound of the delay before a duplicate request is sent.
const MAX_DUPLICATE_DELAY_MILLIS: u64 = 3000;

/// A device request that was forwarded to a node, with its response.
#[derive(Debug, Clone)]
pub struct Exchange {
    pub device: String,
    /// Request path relative to the device's DDI base URL.
    pub path: String,
    pub feedback: Value,
    pub sent_at: i64,
    pub responded_at: i64,
    /// HTTP status of the response, or `None` if the connection to the node failed.
    pub status: Option<u16>,
    pub has_retry_after: bool,
    /// Attempt id in the response's `deploymentBase` link.
    pub offered_id: Option<i64>,
}

struct ProxyState {
    node_urls: Arc<RwLock<[String; 2]>>,
    client: Client,
    rng: Mutex<Xoshiro256PlusPlus>,
    is_injecting_faults: AtomicBool,
    exchanges: Mutex<Vec<Exchange>>,
    dropped_count: AtomicU64,
    duplicated_count: AtomicU64,
}

pub struct LossyProxy(MockServer, Arc<ProxyState>);

impl LossyProxy {
    pub fn start(seed: u64) -> Self {
        let state = Arc::new(ProxyState {
            node_urls: Arc::default(),
            client: Client::new(""),
            rng: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            is_injecting_faults: false.into(),
            exchanges: Mutex::default(),
            dropped_count: 0.into(),
            duplicated_count: 0.into(),
        });
        let shared = Arc::clone(&state);
        Self(MockServer::start(move |request| shared.handle_request(request)), state)
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }

    pub fn node_urls(&self) -> Arc<RwLock<[String; 2]>> {
        Arc::clone(&self.1.node_urls)
    }

    pub fn enable_fault_injection(&self) {
        self.1.is_injecting_faults.store(true, SeqCst);
    }

    pub fn wait_for_delayed_duplicates(&self) {
        std::thread::sleep(Duration::from_millis(MAX_DUPLICATE_DELAY_MILLIS + 1000));
    }

    pub fn list_exchanges(&self) -> Vec<Exchange> {
        self.1.exchanges.lock().unwrap().clone()
    }

    pub fn format_summary(&self) -> String {
        let exchanges = self.list_exchanges();
        let count_with_status =
            |status| exchanges.iter().filter(|exchange| exchange.status == status).count();
        let (dropped, duplicated) =
            (self.1.dropped_count.load(SeqCst), self.1.duplicated_count.load(SeqCst));
        format!(
            "{} device requests: {dropped} dropped, {duplicated} duplicated, {} connection failures, {} returned 503",
            exchanges.len(),
            count_with_status(None),
            count_with_status(Some(503))
        )
    }
}

impl ProxyState {
    fn handle_request(self: &Arc<Self>, mut request: Request) -> Option<Response> {
        let (node, percentile, delay) = {
            let mut rng = self.rng.lock().unwrap();
            (
                rng.random_range(0..2),
                rng.random_range(0..100),
                rng.random_range(0..MAX_DUPLICATE_DELAY_MILLIS),
            )
        };
        if !request.path.starts_with("/DEFAULT/") {
            return self.forward_request(node, &request);
        }
        add_feedback_marker(&mut request);
        let is_feedback = request.method == "POST";
        match percentile {
            _ if !self.is_injecting_faults.load(SeqCst) => self.forward_and_record(node, &request),
            0..4 => {
                // Half of the cases drop the request, and the other half drop the response.
                (percentile < 2).then(|| self.forward_and_record(node, &request));
                self.dropped_count.fetch_add(1, SeqCst);
                None
            }
            4..10 => std::thread::scope(|scope| {
                self.duplicated_count.fetch_add(1, SeqCst);
                scope.spawn(|| self.forward_and_record(1 - node, &request));
                self.forward_and_record(node, &request)
            }),
            10..16 if is_feedback => {
                self.duplicated_count.fetch_add(1, SeqCst);
                let (response, state) = (self.forward_and_record(node, &request), Arc::clone(self));
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(delay));
                    state.forward_and_record(1 - node, &request)
                });
                response
            }
            _ => self.forward_and_record(node, &request),
        }
    }

    fn forward_and_record(&self, node: usize, request: &Request) -> Option<Response> {
        let (sent_at, response) = (get_epoch_millis(), self.forward_request(node, request));
        let relative_path = request.path.trim_start_matches("/DEFAULT/controller/v1/");
        let (device, path) = relative_path.split_once('/').unwrap_or((relative_path, ""));
        let response_body: Value = response
            .as_ref()
            .and_then(|node_response| serde_json::from_slice(&node_response.body).ok())
            .unwrap_or_default();
        let link = response_body["_links"]["deploymentBase"]["href"].as_str();
        self.exchanges.lock().unwrap().push(Exchange {
            device: device.into(),
            path: path.into(),
            feedback: serde_json::from_slice::<Value>(&request.body).unwrap_or_default()["status"]
                .take(),
            sent_at,
            responded_at: get_epoch_millis(),
            status: response.as_ref().map(|node_response| node_response.status),
            has_retry_after: response
                .as_ref()
                .is_some_and(|node_response| node_response.headers.contains_key("retry-after")),
            offered_id: link
                .and_then(|link| link.split('?').next()?.rsplit('/').next()?.parse().ok()),
        });
        response
    }

    fn forward_request(&self, node: usize, request: &Request) -> Option<Response> {
        let headers = request.headers.iter().filter(|(name, _)| name != "content-length");
        let client = headers
            .fold(self.client.clone(), |client, (name, value)| client.with_header(name, value));
        let url = format!("{}{}", self.node_urls.read().unwrap()[node], request.path);
        client.try_send_request(&request.method, &url, &request.body).ok()
    }
}

/// Appends a marker to the feedback's `details`, to locate it in the status history. The marker
/// is a hash of `request`, because a duplicate result is acknowledged but stored only once.
fn add_feedback_marker(request: &mut Request) {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    if let Some(details) = body.pointer_mut("/status/details").and_then(Value::as_array_mut) {
        let hash = Sha256::new_with_prefix(&request.path).chain_update(&request.body).finalize();
        details.push(format!("mark{}", hex::encode(&hash[..8])).into());
        request.body = body.to_string().into();
    }
}
