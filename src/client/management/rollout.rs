//! The management API's responses for a rollout and its groups.

use serde::{Deserialize, Serialize};

/// A rollout. `Status` is an enum for a caller that must reject an unknown status. The serialized
/// fields are the output of `harrier release --json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout<Status = String> {
    pub id: i64,
    #[serde(skip_serializing)]
    pub name: String,
    pub status: Status,
    /// A string and not an enum, because a newer server may return additional reasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_reason: Option<String>,
    pub distribution_set_id: i64,
    pub target_filter_query: String,
    #[serde(skip_serializing)]
    pub start_at: Option<i64>,
    #[serde(skip_serializing)]
    pub last_modified_by: Option<String>,
    #[serde(flatten)]
    pub progress: RolloutProgress,
    #[serde(skip_serializing)]
    pub circuit_breaker: Option<CircuitBreakerStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ramp_up: Option<RampUpProgress>,
    /// The ids of the rollouts that roll this one back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollbacks: Vec<i64>,
}

#[derive(Deserialize)]
pub struct RolloutGroup {
    pub name: String,
    pub status: String,
    #[serde(flatten)]
    pub progress: RolloutProgress,
}

/// The counts of a rollout or a rollout group.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutProgress {
    pub total_targets: u64,
    /// All zero in a list response without `representation=full`.
    #[serde(default)]
    pub total_targets_per_status: StatusCounts,
    /// All zero if the server is hawkBit, which has no retries.
    #[serde(default, skip_serializing)]
    pub retries: RetryCounts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<VerificationCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stragglers: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excluded: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RampUpProgress {
    pub limit: u64,
    pub begun: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct VerificationCounts {
    pub pending: u64,
    pub verified: u64,
    pub silent: u64,
    pub fallback: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusCounts {
    pub notstarted: u64,
    pub scheduled: u64,
    pub running: u64,
    pub finished: u64,
    pub error: u64,
    pub cancelled: u64,
}

#[derive(Default, Deserialize)]
pub struct RetryCounts {
    pub waiting: u64,
    pub held: HeldRetryCounts,
    #[serde(rename = "healed")]
    pub finished_after_retry: u64,
}

#[derive(Default, Deserialize)]
pub struct HeldRetryCounts {
    pub budget: u64,
    pub breaker: u64,
    pub pause: u64,
}

#[derive(Deserialize)]
pub struct CircuitBreakerStatus {
    pub state: String,
}
