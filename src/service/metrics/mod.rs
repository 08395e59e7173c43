//! Prometheus metrics.

mod gauges;

use super::{App, Error, Result};
use crate::domain::action::ActionEffect;
use crate::domain::retry::Trigger;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::string_enum::StringEnum;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder,
};
use std::collections::HashSet;
use std::time::Duration;

/// Bounds the cardinality of the `code` label, because devices can send arbitrary status codes.
const MAX_CODE_LABELS: usize = 100;
const DELAY_BUCKETS: &[f64] =
    &[1.0, 5.0, 15.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 21_600.0, 86_400.0];
const LATENCY_BUCKETS: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

/// This node's counters and histograms since the process started.
pub struct Metrics {
    registry: Registry,
    attempted: IntCounterVec,
    ended: [(Outcome, IntCounter); 4],
    triggers: IntCounterVec,
    codes: Mutex<HashSet<i32>>,
    delays: Histogram,
    fallbacks: IntCounter,
    silences: IntCounter,
    rollbacks: IntCounterVec,
    requests: IntCounterVec,
    latency: HistogramVec,
}

fn register_metric<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> C {
    let metric = metric.expect("the metric's name and labels are valid");
    registry.register(Box::new(metric.clone())).expect("the metric's name is unique");
    metric
}

impl Metrics {
    pub(super) fn new() -> Self {
        let registry = Registry::new();
        let register_counter_vec = |name: &str, help: &str, labels: &[&str]| {
            register_metric(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let register_outcome_counter = |outcome: Outcome, help: &str| {
            let name = format!("harrier_retries_{}_total", outcome.as_str());
            (outcome, register_metric(&registry, IntCounter::new(name, help)))
        };
        let delays =
            HistogramOpts::new("harrier_retry_delay_seconds", "Delays of automatic retries.");
        let latency = HistogramOpts::new(
            "harrier_http_request_duration_seconds",
            "Time until the response headers are sent.",
        );
        let metrics = Self {
            attempted: register_counter_vec(
                "harrier_retries_attempted_total",
                "Retries scheduled.",
                &["trigger"],
            ),
            ended: [
                register_outcome_counter(
                    Outcome::Succeeded,
                    "Actions that succeeded after a retry.",
                ),
                register_outcome_counter(
                    Outcome::Exhausted,
                    "Actions that failed with no automatic retry left.",
                ),
                register_outcome_counter(
                    Outcome::Ineligible,
                    "Actions whose failure the policy's matcher does not retry.",
                ),
                register_outcome_counter(
                    Outcome::Expired,
                    "Actions whose retry would have started after the deadline.",
                ),
            ],
            triggers: register_counter_vec(
                "harrier_retry_triggers_total",
                "Failures that triggered a retry.",
                &["code", "cause"],
            ),
            codes: Mutex::default(),
            delays: register_metric(
                &registry,
                Histogram::with_opts(delays.buckets(DELAY_BUCKETS.into())),
            ),
            fallbacks: register_metric(
                &registry,
                IntCounter::new(
                    "harrier_fallbacks_total",
                    "Devices that reverted to their previous distribution set.",
                ),
            ),
            silences: register_metric(
                &registry,
                IntCounter::new(
                    "harrier_silent_devices_total",
                    "Devices that went silent during or after an update.",
                ),
            ),
            rollbacks: register_counter_vec(
                "harrier_rollbacks_total",
                "Rollbacks started.",
                &["trigger"],
            ),
            requests: register_counter_vec(
                "harrier_http_requests_total",
                "HTTP requests completed.",
                &["method", "route", "status"],
            ),
            latency: register_metric(
                &registry,
                HistogramVec::new(latency.buckets(LATENCY_BUCKETS.into()), &["method", "route"]),
            ),
            registry,
        };
        for trigger in Trigger::NAMES {
            metrics.attempted.with_label_values(&[trigger]).reset();
            metrics.rollbacks.with_label_values(&[trigger]).reset();
        }
        for cause in FailureCause::NAMES {
            metrics.triggers.with_label_values(&["none", cause]).reset();
        }
        metrics
    }

    pub fn record_request(&self, method: &str, route: &str, status: &str, duration: Duration) {
        self.requests.with_label_values(&[method, route, status]).inc();
        self.latency.with_label_values(&[method, route]).observe(duration.as_secs_f64());
    }

    pub(super) fn record_rollback(&self, trigger: Trigger) {
        self.rollbacks.with_label_values(&[trigger.as_str()]).inc();
    }

    pub(super) fn record_effects(&self, effects: &[ActionEffect]) {
        for effect in effects {
            match *effect {
                ActionEffect::Retried { trigger, cause, code, delay } => {
                    self.attempted.with_label_values(&[trigger.as_str()]).inc();
                    self.triggers
                        .with_label_values(&[self.get_code_label(code).as_str(), cause.as_str()])
                        .inc();
                    if trigger == Trigger::Automatic {
                        self.delays.observe(delay.as_secs_f64());
                    }
                }
                ActionEffect::Ended { terminal_state, after_retry }
                    if after_retry || terminal_state.outcome() != Outcome::Succeeded =>
                {
                    if let Some((_, counter)) =
                        self.ended.iter().find(|(outcome, _)| *outcome == terminal_state.outcome())
                    {
                        counter.inc();
                    }
                }
                ActionEffect::Ended { .. } => {}
                ActionEffect::Fallback => self.fallbacks.inc(),
                ActionEffect::Silence => self.silences.inc(),
            }
        }
    }

    fn get_code_label(&self, code: Option<i32>) -> String {
        let Some(code) = code else { return "none".to_owned() };
        let mut codes = self.codes.lock();
        if codes.len() < MAX_CODE_LABELS {
            codes.insert(code);
        }
        if codes.contains(&code) { code.to_string() } else { "other".to_owned() }
    }
}

/// Renders this node's counters and the installation-wide gauges in the Prometheus text format.
pub fn render_metrics(app: &App) -> Result<String> {
    let families = [
        app.metrics.registry.gather(),
        app.read_snapshot(|conn| gauges::collect_gauges(conn, app.now()))?.gather(),
    ]
    .concat();
    TextEncoder::new().encode_to_string(&families).map_err(Error::new_internal)
}
