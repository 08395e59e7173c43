//! Action sources: rollouts and auto-assignments, which create actions for many targets.
//!
//! Both have the same deployment options, lifecycle, retry budget and circuit breaker. Only
//! rollouts have groups.

pub mod admission;
mod commands;
pub mod counts;
pub mod exclusion;
mod failure_rate;
pub mod guards;
mod inheritance;
pub mod partition;
pub mod pause;
pub mod ramp_up;
mod rescan;
pub mod rollback;
pub mod rollout_group;
pub mod safety_state;
mod scheduler;
mod start_rate;
mod stragglers;
mod thresholds;
pub mod waiting_for;

use super::action::ActionOrigin;
use super::action::spec::ActionSpec;
use super::assignment::Assignment;
use super::audit::AuditFields;
use super::ids::{SourceId, TenantId};
use super::retry::budget::BreakerSettings;
use super::retry::circuit_breaker::{BreakerEvent, BreakerState, CircuitState};
use super::retry::{PolicySource, SharedPolicy};
use super::settings::Settings;
use super::string_enum::string_enum;
use super::time::Timestamp;
use counts::ActionCounts;
use pause::Pause;
use rollout_group::{DynamicGroupTemplate, RolloutGroup};
use safety_state::SourceSafety;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use commands::Command;
pub use scheduler::{ChunkAssignment, SchedulerStep};

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum ActionSourceKind {
        Rollout = "rollout",
        AutoAssignment = "auto_assignment",
    }
}

impl ActionSourceKind {
    pub fn display_name(self) -> &'static str {
        match self {
            Self::Rollout => "Rollout",
            Self::AutoAssignment => "Auto-assignment",
        }
    }
}

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum SourceStatus {
        /// Never set, because a rollout is created atomically. Accepted in queries for hawkBit
        /// compatibility.
        Creating = "creating",
        WaitingForApproval = "waiting_for_approval",
        ApprovalDenied = "approval_denied",
        Ready = "ready",
        Starting = "starting",
        Running = "running",
        Paused = "paused",
        Finished = "finished",
        Stopping = "stopping",
        Stopped = "stopped",
        Deleting = "deleting",
        Deleted = "deleted",
    }
}

impl SourceStatus {
    pub const TERMINAL: [Self; 3] = [Self::Finished, Self::Stopped, Self::Deleted];
}

/// The update to an action source that results from a change of one of its actions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SourceDelta {
    pub origin: ActionOrigin,
    pub count_delta: ActionCounts,
    pub breaker_event: Option<BreakerEvent>,
    /// The time of the action's last failure before the change.
    pub failed_at: Option<Timestamp>,
    /// The time since which the action counted toward the failure rate before the change.
    pub failing_since: Option<Timestamp>,
}

/// Descriptive fields of an action source, which do not affect its behaviour.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceInfo {
    pub name: String,
    pub description: Option<String>,
    pub decided_by: Option<String>,
    pub approval_remark: Option<String>,
}

/// The target query, action specification and start time of an action source.
#[derive(Debug, Clone, PartialEq)]
pub struct DeploymentSpec {
    /// The FIQL query that selects the targets.
    pub query: String,
    pub action_spec: ActionSpec,
    pub confirmation_required: bool,
    pub start_at: Option<Timestamp>,
    /// The group template of a dynamic rollout, which continuously adds matching targets.
    pub dynamic: Option<DynamicGroupTemplate>,
    /// Whether to install the set even on targets where it is already installed.
    pub reinstall: bool,
    /// Targets that were assigned another set during this time range are skipped.
    pub skip_reassigned: Option<Range<Timestamp>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ActionSource {
    pub id: SourceId,
    pub tenant: TenantId,
    pub kind: ActionSourceKind,
    pub status: SourceStatus,
    /// Set while the action source is paused, and retained if it is stopped or deleted while
    /// paused.
    pub pause: Option<Pause>,
    pub info: SourceInfo,
    pub deployment: DeploymentSpec,
    /// The action source's retry policy, or the tenant's default policy if it specifies none.
    pub policy: Option<Arc<SharedPolicy>>,
    pub total_targets: i64,
    pub counts: ActionCounts,
    pub breaker: BreakerState,
    pub safety: SourceSafety,
    /// The last id processed by a target scan or, after a stop or deletion, by action cancellation.
    pub cursor: Option<i64>,
    /// The time of the next periodic target scan, if targets can start to match without a recorded
    /// change.
    pub next_scan_at: Option<Timestamp>,
    /// The time at which the background scheduler must next process the action source.
    pub due_at: Option<Timestamp>,
    /// The groups in order. A transaction that changes only actions may load only the groups of
    /// those actions.
    pub groups: Vec<RolloutGroup>,
    pub audit: AuditFields,
}

impl ActionSource {
    pub fn breaker_settings(&self) -> Option<BreakerSettings> {
        self.policy.as_ref()?.rules.resolve_breaker_settings()
    }

    pub fn compute_circuit_state(&self, now: Timestamp) -> Option<CircuitState> {
        self.breaker_settings().map(|settings| self.breaker.compute_circuit_state(&settings, now))
    }

    /// Returns the maximum number of retries in flight, or `None` without a retry budget.
    pub fn compute_budget_limit(&self) -> Option<i64> {
        Some(
            self.policy
                .as_ref()?
                .rules
                .budget?
                .compute_slot_limit(self.counts.count_started_actions()),
        )
    }

    pub fn set_policy(&mut self, policy: Option<Arc<SharedPolicy>>) {
        self.policy = policy;
        if self.breaker_settings().is_none() {
            self.breaker.reset();
        }
    }

    /// Returns whether this is a stopped or deleted rollout, or an auto-assignment that was deleted
    /// while paused. The actions of such a source cannot be retried.
    pub fn is_withdrawn(&self) -> bool {
        use SourceStatus::*;
        matches!(self.status, Stopping | Stopped | Deleting | Deleted)
            && (self.kind == ActionSourceKind::Rollout || self.pause.is_some())
    }

    pub fn is_deleted(&self) -> bool {
        matches!(self.status, SourceStatus::Deleting | SourceStatus::Deleted)
    }

    /// Returns whether `status` is terminal, so that no further action will start.
    pub fn has_ended(&self) -> bool {
        SourceStatus::TERMINAL.contains(&self.status)
    }

    /// Returns whether the tenant's default retry policy applies to the actions that start from now
    /// on.
    pub fn inherits_policy(&self) -> bool {
        !self.has_ended()
            && self.policy.as_ref().is_none_or(|policy| policy.source == PolicySource::Tenant)
    }

    pub fn apply_delta(&mut self, delta: &SourceDelta, now: Timestamp) {
        self.counts += delta.count_delta;
        self.update_acknowledgement(delta);
        let is_origin_group = |group: &RolloutGroup| Some(group.id) == delta.origin.group;
        if let Some(index) = self.groups.iter().position(is_origin_group) {
            self.groups[index].apply_delta(delta);
            if delta.count_delta.count_failures() > 0 {
                self.pause_if_group_failed(index, now);
            }
        }
        self.apply_safety_rules(delta.count_delta.has_new_rate_failure(), now);
        if let (Some(breaker_event), Some(settings)) =
            (delta.breaker_event, self.breaker_settings())
        {
            self.breaker.record_event(&settings, breaker_event, now);
        }
        let has_count_changes = delta.count_delta != ActionCounts::default();
        if has_count_changes
            && (self.kind == ActionSourceKind::Rollout || self.lacks_straggler_search())
            && self.status == SourceStatus::Running
        {
            self.schedule_evaluation(now);
        }
        self.reset_breaker_if_finished();
    }

    /// Builds the assignment for a target of this action source, in `group` if it is a rollout.
    pub fn build_assignment(
        &self,
        group: Option<&RolloutGroup>,
        settings: &Settings,
    ) -> Assignment {
        let confirmation_required = group.map_or(self.deployment.confirmation_required, |group| {
            group.definition.confirmation_required
        });
        Assignment {
            origin: Some(ActionOrigin { source: self.id, group: group.map(|group| group.id) }),
            reinstall: self.deployment.reinstall,
            limits: self.safety.build_action_limits(),
            ..Assignment::new(
                self.deployment.action_spec.clone(),
                self.policy.clone(),
                confirmation_required,
                settings,
            )
        }
    }

    fn schedule_evaluation(&mut self, now: Timestamp) {
        self.due_at = Some(self.due_at.map_or(now, |due_at| due_at.min(now)));
    }

    /// Resets the circuit breaker once the action source has ended and has no running actions. An
    /// open breaker would otherwise trigger alerts indefinitely.
    fn reset_breaker_if_finished(&mut self) {
        if self.has_ended() && self.counts.running == 0 {
            self.breaker.reset();
        }
    }
}

/// The action sources of the loaded actions, by id.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ActionSources(pub BTreeMap<SourceId, ActionSource>);

impl ActionSources {
    pub fn find_by_origin_mut(
        &mut self,
        origin: Option<ActionOrigin>,
    ) -> Option<&mut ActionSource> {
        self.0.get_mut(&origin?.source)
    }

    pub fn is_origin_withdrawn(&self, origin: Option<ActionOrigin>) -> bool {
        origin.and_then(|origin| self.0.get(&origin.source)).is_some_and(ActionSource::is_withdrawn)
    }
}

impl FromIterator<ActionSource> for ActionSources {
    fn from_iter<I: IntoIterator<Item = ActionSource>>(sources: I) -> Self {
        Self(sources.into_iter().map(|source| (source.id, source)).collect())
    }
}

#[cfg(test)]
mod tests;
