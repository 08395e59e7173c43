//! Operations that an action source performs on a single target.

use super::{IdGenerator, TargetAggregate};
use crate::domain::action::state::ActionState;
use crate::domain::action::{Action, ActionEvent};
use crate::domain::action_source::{
    ActionSource, ActionSourceKind, ActionSources, ChunkAssignment, SourceStatus,
};
use crate::domain::assignment::Assignment;
use crate::domain::audit::AuditStamp;
use crate::domain::error::DomainError;
use crate::domain::ids::ActionId;

const EXCLUDED_MESSAGE: &str = "The target is excluded from the rollout.";

impl TargetAggregate {
    /// Schedules or starts the target's action as `chunk_assignment` specifies. Skips the target if
    /// it has reached its action quota or its scheduled action was replaced.
    pub fn apply_chunk_assignment<C: IdGenerator>(
        &mut self,
        chunk_assignment: &ChunkAssignment,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<(), C::Error> {
        let ChunkAssignment { assignment, schedule, start } = chunk_assignment;
        if *schedule && self.has_action_capacity(assignment) {
            self.schedule_action(assignment, id_generator, stamp)?;
        }
        let is_scheduled_by_source = |action: &&Action| {
            action.origin == assignment.origin && action.state == ActionState::Scheduled
        };
        if let Some(action) = self.actions.iter().find(is_scheduled_by_source).filter(|_| *start) {
            self.start_action(action.id, assignment, stamp)?;
        }
        Ok(())
    }

    /// Records that the target is skipped, because it was assigned another set after the action
    /// source was created.
    pub fn skip_reassigned_target<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<(), C::Error> {
        let reason = "Skipped, because the target was assigned another set in the meantime.";
        if self.has_action_capacity(assignment) {
            self.add_skipped_action(assignment, reason, id_generator, stamp)?;
        }
        Ok(())
    }

    /// Applies `assignment` to an excluded target: it gets, or is left with, a canceled action.
    /// `is_new` tells whether the action source has not scheduled an action for the target yet.
    pub fn skip_excluded_target<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        is_new: bool,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<(), C::Error> {
        let mut ids = self.list_open_action_ids(|action| action.origin == assignment.origin);
        if is_new && self.has_action_capacity(assignment) {
            ids.push(self.add_skipped_action(assignment, EXCLUDED_MESSAGE, id_generator, stamp)?);
        }
        Ok(ids.into_iter().try_for_each(|id| self.exclude_action(id, stamp))?)
    }

    /// Lists the actions that could start an attempt, and whose action source has exclusions.
    pub fn list_excludable_actions<'a>(
        &self,
        sources: &'a ActionSources,
    ) -> Vec<(ActionId, &'a ActionSource)> {
        let unstarted_actions = self.iter_active_actions().filter(|action| !action.has_begun());
        let pairs = unstarted_actions
            .filter_map(|action| Some((action.id, sources.0.get(&action.origin?.source)?)));
        pairs.filter(|(_, source)| !source.safety.exclusions.queries.is_empty()).collect()
    }

    /// Leaves action `id` out of all thresholds, and prevents further attempts. An attempt that has
    /// begun continues.
    pub fn exclude_action(
        &mut self,
        id: ActionId,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let action = self.get_action(id)?;
        if action.is_excluded() {
            return Ok(());
        }
        let is_unfetched =
            action.current_attempt().is_none_or(|attempt| !attempt.is_known_to_device());
        if action.state == ActionState::Scheduled {
            self.apply_event(id, ActionEvent::Skip(EXCLUDED_MESSAGE), stamp)?;
        } else if !action.has_begun() {
            self.cancel_action(id, EXCLUDED_MESSAGE, is_unfetched, stamp)?;
        }
        self.apply_event(id, ActionEvent::Exclude, stamp)
    }

    /// Cancels action `id`, or disables its retries, after `source` was stopped or deleted.
    pub fn withdraw_action(
        &mut self,
        id: ActionId,
        source: &ActionSource,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        match (source.kind, source.status) {
            (ActionSourceKind::Rollout, SourceStatus::Stopping) => {
                self.cancel_action(id, "The rollout was stopped.", false, stamp)
            }
            (ActionSourceKind::Rollout, _) => {
                self.cancel_action(id, "The rollout was deleted.", true, stamp)
            }
            // The pause does not hold an attempt that has begun, but it would have held the retry.
            _ if self.find_open_action(id).is_some_and(Action::has_begun) => {
                self.apply_event(id, ActionEvent::DisableRetry, stamp)
            }
            _ => {
                self.cancel_action(id, "The auto-assignment was deleted while paused.", true, stamp)
            }
        }
    }

    /// Cancels the scheduled action of `chunk_assignment`, because the target type is no longer
    /// compatible with the rollout's set.
    pub fn skip_incompatible_target(
        &mut self,
        chunk_assignment: &ChunkAssignment,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let origin = chunk_assignment.assignment.origin;
        let event = ActionEvent::Withdraw("The target's type is not compatible with the set.");
        self.list_open_action_ids(|action| {
            action.origin == origin && action.state == ActionState::Scheduled
        })
        .into_iter()
        .try_for_each(|id| self.apply_event(id, event, stamp))
    }
}
