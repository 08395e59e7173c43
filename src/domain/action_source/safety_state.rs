//! The `safety` settings of an action source, and the state of the rules that apply them.
//!
//! It is stored as JSON, so changing a serialized field name requires a migration.

use super::exclusion::Exclusions;
use super::failure_rate::Acknowledgement;
use super::pause::PauseReason;
use super::start_rate::RecentStarts;
use super::{ActionSource, SourceStatus};
use crate::domain::ids::{GroupId, SourceId};
use crate::domain::retry::budget::BoolOr;
use crate::domain::safety::{ActionLimits, Safety};
use crate::domain::serialization::is_default;
use crate::domain::time::{Duration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::sync::Arc;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceSafety {
    /// `None` if neither the request nor the tenant's default specified `safety`.
    requested: Option<BoolOr<Safety>>,
    /// The tenant's default polling interval, from which omitted timeouts are derived.
    #[serde(skip_serializing_if = "is_default")]
    polling_interval: Duration,
    #[serde(skip_serializing_if = "is_default")]
    set_version: String,
    /// `None` until the limit has grown.
    pub(super) ramp_up_limit: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) acknowledgement: Acknowledgement,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) recent_starts: RecentStarts,
    /// The latest group that met its success condition, and the time at which it did.
    pub(super) soaking_group: Option<(GroupId, Timestamp)>,
    /// The time of the next search for stragglers.
    pub(super) straggler_search_at: Option<Timestamp>,
    /// The last action id that the current search for stragglers has processed.
    pub straggler_cursor: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclusions: Exclusions,
    /// The rollouts that roll this action source back.
    #[serde(skip_serializing_if = "is_default")]
    pub rollbacks: Vec<SourceId>,
    /// The action source that this rollout rolls back.
    pub rollback_of: Option<SourceId>,
}

impl SourceSafety {
    /// Returns `None` if `safety` is off.
    pub fn settings(&self) -> Option<&Safety> {
        self.requested.as_ref()?.settings()
    }

    /// Returns the value of `safety` as it was requested, without the derived values.
    pub fn requested(&self) -> Option<&BoolOr<Safety>> {
        self.requested.as_ref()
    }

    /// Returns the value of `safety` with all defaults filled in.
    pub fn resolve_settings(&self) -> Option<BoolOr<Safety>> {
        let resolved =
            self.settings().map(|safety| safety.fill_derived_values(self.polling_interval));
        resolved.map(BoolOr::Settings).or(self.requested.clone())
    }

    pub fn set_polling_interval(&mut self, polling_interval: Duration) {
        if self.settings().is_some() {
            self.polling_interval = polling_interval;
        }
    }

    pub fn compute_straggler_timeout(&self) -> Option<Duration> {
        Some(self.settings()?.compute_straggler_timeout(self.polling_interval))
    }

    pub(super) fn build_action_limits(&self) -> Option<Arc<ActionLimits>> {
        Some(Arc::new(
            self.settings()?.build_action_limits(self.polling_interval, &self.set_version),
        ))
    }

    pub(super) fn record_start(&mut self, now: Timestamp) {
        if self.settings().is_some_and(|safety| safety.max_starts_per_minute.is_some()) {
            self.recent_starts.record_start(now);
        }
    }
}

impl ActionSource {
    /// Replaces the settings with `requested`, which must be normalized. The limits apply at once,
    /// and the verification settings to the attempts that start afterwards.
    pub fn set_safety(
        &mut self,
        mut requested: BoolOr<Safety>,
        polling_interval: Duration,
        set_version: &str,
        now: Timestamp,
    ) {
        let safety = &mut self.safety;
        if let BoolOr::Settings(settings) = &mut requested {
            if let Some(previous) = safety.settings() {
                settings.retain_derived_values(previous.clone(), safety.polling_interval);
            }
            (safety.polling_interval, safety.set_version) =
                (polling_interval, set_version.to_owned());
        }
        (safety.requested, safety.straggler_search_at) = (Some(requested), None);
        self.apply_safety_rules(false, now);
        self.schedule_evaluation(now);
    }

    /// Applies the failure rate and the ramp-up to the current counts.
    pub(super) fn apply_safety_rules(&mut self, has_new_failure: bool, now: Timestamp) {
        // The scheduler does not evaluate a finished rollout, whose full ramp-up would otherwise
        // refuse returning stragglers without a pause that an operator can resume.
        if has_new_failure || (self.status == SourceStatus::Finished && self.is_ramp_up_full()) {
            self.pause_if_failure_rate_exceeded(now);
        }
        if self.pause_reason() == Some(PauseReason::Silence) {
            self.schedule_evaluation(now);
        }
        self.raise_ramp_up_limit();
    }
}
