//! Rollback: returns each target of an action source to the set that this target had before.

use super::pause::PauseReason;
use super::rollout_group::{GroupConditions, GroupDefinition, GroupSize};
use super::{ActionSource, ActionSourceKind, DeploymentSpec, SourceInfo, SourceStatus};
use crate::domain::action::spec::{ActionSpec, ActionType};
use crate::domain::action::state::{ActionState, Status};
use crate::domain::audit::AuditStamp;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::DistributionSetId;
use crate::domain::retry::budget::BoolOr;
use crate::domain::time::{Duration, Timestamp};

/// The state of a target that its rollback depends on. Apart from `action`, it is in the target's
/// row, so it survives the clean-up of old actions.
#[derive(Debug, Clone, Copy, Default)]
pub struct RollbackCandidate {
    pub installed_set: Option<DistributionSetId>,
    /// The set that the installed set replaced, and the time at which it did.
    pub replaced_set: Option<(DistributionSetId, Timestamp)>,
    pub is_uncertain: bool,
    /// The set of an attempt that ended without a result.
    pub unreported_set: Option<DistributionSetId>,
    /// The set that an active action will install last.
    pub pending_set: Option<DistributionSetId>,
    pub action: ActionProgress,
}

/// How far the action source's own action has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum ActionProgress {
    #[default]
    None,
    Installing,
    /// The action has failed or been canceled or retried, and the target has no newer action.
    Attempted,
    Installed,
}

impl ActionProgress {
    /// `state` is `None` if the action has ended.
    pub fn from_action(status: Status, state: Option<&ActionState>, is_newest: bool) -> Self {
        match (status, state) {
            (Status::Finished, _) => Self::Installed,
            (_, Some(ActionState::Attempt(attempt))) if attempt.has_begun() => Self::Installing,
            (Status::Error | Status::Canceled, _) | (_, Some(ActionState::Waiting(_)))
                if is_newest =>
            {
                Self::Attempted
            }
            _ => Self::None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RollbackDecision {
    /// The target never got the set.
    Unaffected,
    ReturnTo(DistributionSetId),
    /// No other set is known, or the target had this set before the action source was created.
    NoPreviousSet,
    /// The target has installed another set since, or is about to.
    Superseded,
}

impl ActionSource {
    pub fn decide_rollback(&self, target: &RollbackCandidate) -> RollbackDecision {
        let set = self.deployment.action_spec.set;
        let has_lost_result = target
            .unreported_set
            .map_or(target.action == ActionProgress::Attempted, |unreported_set| {
                unreported_set == set
            });
        let may_have_set =
            target.action == ActionProgress::Installing || (target.is_uncertain && has_lost_result);
        let previous_set = match target.installed_set {
            Some(installed_set) if installed_set == set => {
                let replaced_set = target
                    .replaced_set
                    .filter(|(_, replaced_at)| *replaced_at >= self.audit.created_at);
                replaced_set.map(|(replaced_set, _)| replaced_set)
            }
            installed_set if may_have_set => installed_set,
            _ if target.action == ActionProgress::Installed => return RollbackDecision::Superseded,
            _ => return RollbackDecision::Unaffected,
        };
        if target.pending_set.is_some_and(|pending_set| pending_set != set) {
            return RollbackDecision::Superseded;
        }
        previous_set.map_or(RollbackDecision::NoPreviousSet, RollbackDecision::ReturnTo)
    }

    /// Stops a rollout, even a finished one, so that nothing retries its set. An auto-assignment
    /// cannot be stopped, so it is paused.
    pub fn stop_for_rollback(&mut self, stamp: AuditStamp<'_>) {
        match (self.kind, self.status) {
            (ActionSourceKind::AutoAssignment, SourceStatus::Running | SourceStatus::Paused) => {
                self.pause_with_reason(PauseReason::Operator, stamp.timestamp)
            }
            (ActionSourceKind::Rollout, _) if !self.is_withdrawn() => {
                (self.status, self.cursor) = (SourceStatus::Stopping, Some(0))
            }
            _ => {}
        }
        self.mark_rollback_done();
        self.audit.record_modification(stamp);
        self.schedule_evaluation(stamp.timestamp);
    }

    pub fn mark_rollback_done(&mut self) {
        if let Some(pause) = &mut self.pause {
            (pause.is_rollback_due, pause.is_rollback_done) = (false, true);
        }
    }

    /// Builds the rollout that returns targets to `set`, and the definition of its only group.
    pub fn build_rollback(
        &self,
        info: SourceInfo,
        set: &DistributionSet,
        stamp: AuditStamp<'_>,
    ) -> (Self, GroupDefinition) {
        let confirmation_required = self.deployment.confirmation_required;
        let mut schedule = self.deployment.action_spec.schedule.clone();
        // A download-only action can have been forced, and downloading the previous set undoes nothing.
        if schedule.is_download_only() {
            schedule.action_type = ActionType::Forced;
        }
        let deployment = DeploymentSpec {
            query: self.deployment.query.clone(),
            action_spec: ActionSpec {
                set: set.id,
                migration_step: set.fields.migration_step,
                weight: self.deployment.action_spec.weight,
                schedule,
            },
            confirmation_required,
            start_at: None,
            dynamic: None,
            reinstall: false,
            skip_reassigned: Some(stamp.timestamp..Timestamp::MAX),
        };
        let mut rollout =
            Self::new(self.tenant, ActionSourceKind::Rollout, info, deployment, false, stamp);
        rollout.set_policy(self.policy.clone());
        rollout.set_safety(
            BoolOr::Enabled(false),
            Duration::ZERO,
            &set.fields.version,
            stamp.timestamp,
        );
        rollout.safety.rollback_of = Some(self.id);
        let group = GroupDefinition {
            name: "group-1".into(),
            description: None,
            query: None,
            size: GroupSize::Percent(100.0),
            conditions: GroupConditions::default(),
            confirmation_required,
        };
        (rollout, group)
    }
}
