//! Schedules the devices' poll cycles, with bounded concurrency.

use super::device::{Device, PollContext, PollOutcome};
use super::fault_injection::FaultProfile;
use super::idle_detection::IdleDetector;
use super::provisioning::provision_targets;
use super::report::{SimulationReport, StopReason};
use super::scenario::Scenario;
use super::stats::StatsCollector;
use crate::client::ddi::{build_authorization_header, build_poll_url};
use crate::client::{DdiClient, HttpClient, ManagementClient};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// Time for in-flight poll cycles to finish at shutdown, so that the report matches the server.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The credentials with which devices authenticate.
pub enum Credentials {
    /// A device's first poll creates its target.
    GatewayToken(String),
    /// Missing targets are created first, and each device authenticates with its target token.
    TargetTokens(ManagementClient),
}

enum Authorization {
    Shared(HeaderValue),
    PerDevice(Vec<HeaderValue>),
}

/// The state that all devices share.
struct SharedState {
    http_client: HttpClient,
    scenario: Scenario,
    authorization: Authorization,
    stats: StatsCollector,
    outage: Mutex<Option<Outage>>,
}

struct Outage {
    scheduled_at: Instant,
    delay: Duration,
    duration: Duration,
}

pub struct Fleet(Arc<SharedState>);

/// A handle that reads the statistics of a running fleet and injects outages.
#[derive(Clone)]
pub struct FleetHandle(Arc<SharedState>);

impl FleetHandle {
    pub fn build_report(&self) -> SimulationReport {
        self.0.stats.build_report(&self.0.scenario)
    }

    /// Makes every download fail for `duration` after `delay`. Replaces any earlier outage.
    pub fn schedule_outage(&self, delay: Duration, duration: Duration) {
        *self.0.outage.lock() = Some(Outage { scheduled_at: Instant::now(), delay, duration });
    }

    pub fn is_outage_active(&self) -> bool {
        self.0.is_outage_active()
    }
}

impl Fleet {
    /// Obtains the devices' credentials, and verifies with one poll that the server accepts them.
    pub async fn connect(
        http_client: HttpClient,
        credentials: Credentials,
        scenario: Scenario,
    ) -> Result<Self> {
        scenario.validate()?;
        let (authorization, scheme) = match credentials {
            Credentials::GatewayToken(token) => (
                Authorization::Shared(build_authorization_header("GatewayToken", &token)?),
                "gatewaytoken",
            ),
            Credentials::TargetTokens(management) => {
                let tokens = provision_targets(&management, &scenario).await?;
                let headers =
                    tokens.iter().map(|token| build_authorization_header("TargetToken", token));
                (Authorization::PerDevice(headers.collect::<Result<_>>()?), "targettoken")
            }
        };
        let state = SharedState {
            http_client,
            scenario,
            authorization,
            stats: StatsCollector::new(),
            outage: None.into(),
        };
        // A poll can take a ramp-up slot, which an offline device would not release.
        let online_number = (1..=state.scenario.device_count)
            .find(|number| !FaultProfile::from_scenario(&state.scenario, *number).starts_offline);
        if let Err(error) = state.create_client(online_number.unwrap_or(1)).send_poll().await {
            let context = match error.status() {
                Some(StatusCode::UNAUTHORIZED) => format!(
                    "the device token was rejected; check the token, the tenant, and that \
                     authentication.{scheme}.enabled is true"
                ),
                _ => "the initial poll failed".to_owned(),
            };
            return Err(error).context(context);
        }
        // A new collector excludes the initial poll from the report's elapsed time.
        Ok(Self(Arc::new(SharedState { stats: StatsCollector::new(), ..state })))
    }

    pub fn handle(&self) -> FleetHandle {
        FleetHandle(Arc::clone(&self.0))
    }

    /// Runs until the scenario's `duration` or `idle_timeout` expires, or `stop` completes.
    pub async fn run_scenario(self, stop: impl Future<Output = ()>) -> SimulationReport {
        let state = &self.0;
        let scenario = &self.0.scenario;
        let mut timer_queue = TimerQueue::from_scenario(scenario, &state.stats);
        let mut active_tasks = JoinSet::new();
        let mut idle_detector = scenario
            .idle_timeout
            .map(|idle_timeout| IdleDetector::new(idle_timeout, timer_queue.0.len()));
        let mut stop = pin!(stop);
        let mut deadline = pin!(sleep(scenario.duration));
        let stop_reason = loop {
            tokio::select! {
                biased;
                () = &mut stop => break StopReason::Stopped,
                () = &mut deadline => break StopReason::DurationElapsed,
                Some(join_result) = active_tasks.join_next() => {
                    let (device, outcome, started_at): (Box<Device>, _, _) =
                        join_result.expect("a device task panicked");
                    if let Some(detector) = &mut idle_detector {
                        if device.is_bricked() {
                            detector.remove_device();
                        }
                        if detector.record_poll_outcome(device.number, outcome, started_at) {
                            break StopReason::IdleTimeout;
                        }
                    }
                    if device.is_bricked() {
                        continue;
                    }
                    let interval = device
                        .sleep_interval
                        .filter(|_| scenario.use_server_sleep_interval)
                        .unwrap_or(scenario.poll_interval);
                    timer_queue.schedule_device(Instant::now() + interval, device);
                }
                Some(device) = timer_queue.wait_for_due_device(), if active_tasks.len() < scenario.max_connections => {
                    active_tasks.spawn(Arc::clone(state).run_device_cycle(device));
                }
            }
        };
        let _ = timeout(SHUTDOWN_GRACE_PERIOD, active_tasks.join_all()).await;
        SimulationReport { stop_reason: Some(stop_reason), ..state.stats.build_report(scenario) }
    }
}

impl SharedState {
    async fn run_device_cycle(
        self: Arc<Self>,
        mut device: Box<Device>,
    ) -> (Box<Device>, PollOutcome, Instant) {
        let started_at = Instant::now();
        let context = PollContext {
            client: self.create_client(device.number).with_observer(&self.stats),
            stats: &self.stats,
            bad_release: &self.scenario.bad_release,
            in_outage: self.is_outage_active(),
        };
        let outcome = device.run_poll_cycle(&context).await;
        (device, outcome, started_at)
    }

    fn create_client(&self, number: u32) -> DdiClient<'_> {
        let controller_id = self.scenario.format_controller_id(number);
        let authorization = match &self.authorization {
            Authorization::Shared(header) => header,
            Authorization::PerDevice(headers) => &headers[number as usize - 1],
        };
        let poll_url = build_poll_url(&self.http_client, &self.scenario.tenant, &controller_id);
        DdiClient::new(&self.http_client, poll_url, authorization.clone())
    }

    fn is_outage_active(&self) -> bool {
        self.outage.lock().as_ref().is_some_and(|Outage { scheduled_at, delay, duration }| {
            scheduled_at.elapsed().checked_sub(*delay).is_some_and(|elapsed| elapsed < *duration)
        })
    }
}

/// Idle devices, ordered by the time of their next poll and then by device number.
struct TimerQueue(BTreeMap<(Instant, u32), Box<Device>>);

impl TimerQueue {
    /// Schedules the devices of `scenario` that ever poll, with their first polls spread over one
    /// poll interval. Counts the offline devices in `stats`.
    fn from_scenario(scenario: &Scenario, stats: &StatsCollector) -> Self {
        let mut queue = Self(BTreeMap::new());
        let start = Instant::now();
        for number in 1..=scenario.device_count {
            let fault_profile = FaultProfile::from_scenario(scenario, number);
            let mut due = start + scenario.poll_interval.mul_f32(fault_profile.poll_offset);
            if fault_profile.starts_offline {
                stats.record_offline_device();
                let Some(duration) = scenario.offline_devices.duration else { continue };
                due += duration;
            }
            queue.schedule_device(due, Box::new(Device::new(number, fault_profile)));
        }
        queue
    }

    fn schedule_device(&mut self, due: Instant, device: Box<Device>) {
        self.0.insert((due, device.number), device);
    }

    /// Waits until the earliest device is due and removes it from the queue. Cancel-safe.
    async fn wait_for_due_device(&mut self) -> Option<Box<Device>> {
        let first = self.0.first_entry()?;
        let (due, _) = *first.key();
        // The timer rounds up to 1 ms, which would limit the poll rate when devices are overdue.
        if due > Instant::now() {
            sleep_until(due).await;
        }
        Some(first.remove())
    }
}
