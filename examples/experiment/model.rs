//! The experiment's parameters: the fleet, the incidents, and the retry policies to compare.

use harrier::domain::time::{Duration, HOUR, MINUTE};
use harrier::simulator::{ClientProfile, Scenario};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ExperimentCase {
    pub incident: Incident,
    pub device_count: u32,
    pub delivery: Delivery,
    pub repoll_mode: RepollMode,
    pub policy: PolicyPreset,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Incident {
    /// Only the faults of individual devices occur.
    None,
    /// Downloads fail for this long, from the time at which half of the fleet has begun.
    Outage(Duration),
    /// Every installation fails on this percentage of the devices.
    Fails(f64),
    /// This percentage of the devices reports a success, and never polls again.
    Bricks(f64),
}

impl Incident {
    pub fn name(self) -> String {
        match self {
            Self::None => "none".to_owned(),
            Self::Outage(duration) if duration < HOUR => format!("{} min", duration / MINUTE),
            Self::Outage(duration) => format!("{} h", duration / HOUR),
            Self::Fails(percent) => format!("fails on {percent:.0}%"),
            Self::Bricks(percent) => format!("bricks {percent:.0}%"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    /// A rollout of equal groups, with `"safety": {}` if `has_safety` is set.
    Rollout {
        group_count: usize,
        has_safety: bool,
    },
    DirectAssignments,
}

impl Delivery {
    pub fn name(self) -> String {
        let Self::Rollout { group_count, has_safety } = self else { return "direct".to_owned() };
        let (plural, safety) =
            (if group_count == 1 { "" } else { "s" }, if has_safety { ", `safety`" } else { "" });
        format!("{group_count} group{plural}{safety}")
    }
}

/// When a device polls again after an attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RepollMode {
    /// After the sleep interval of the poll response that offered the action.
    AfterSleep,
    /// Immediately.
    Immediate,
}

impl RepollMode {
    pub const ALL: [Self; 2] = [Self::AfterSleep, Self::Immediate];
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PolicyPreset {
    None,
    FixedDelay,
    Defaults,
}

impl PolicyPreset {
    pub const ALL: [Self; 3] = [Self::None, Self::FixedDelay, Self::Defaults];

    /// Returns the value of the rollout's `retry` key, or `None` if retries are disabled.
    pub fn to_json(self) -> Option<Value> {
        match self {
            Self::None => None,
            Self::FixedDelay => Some(json!({
                "maxRetries": 3,
                "delayPolicy": {"type": "fixed", "initialDelaySeconds": 30, "jitter": "none"},
                "budget": {"percent": 100},
                "circuitBreaker": false,
            })),
            Self::Defaults => Some(json!({"maxRetries": 3})),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no retries",
            Self::FixedDelay => "plain",
            Self::Defaults => "defaults",
        }
    }
}

/// Builds the scenario that `harrier simulate` uses for the same device count and `seed`.
pub fn build_scenario(device_count: u32, seed: u64) -> Scenario {
    Scenario {
        device_count,
        seed,
        transient_percent: 5.0,
        permanent_percent: 1.0,
        client_profiles: vec![ClientProfile::Generic],
        // The remaining fields configure HTTP requests, which the experiment does not send.
        bad_release: Default::default(),
        offline_devices: Default::default(),
        tenant: String::new(),
        prefix: String::new(),
        poll_interval: std::time::Duration::ZERO,
        use_server_sleep_interval: true,
        max_connections: 0,
        duration: std::time::Duration::ZERO,
        idle_timeout: None,
    }
}
