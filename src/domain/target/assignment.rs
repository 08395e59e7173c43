//! Assignment of a distribution set to a target, which creates an action.

use super::events::ActionSnapshot;
use super::{IdGenerator, TargetAggregate, UnreportedAttempt, is_first_attempt_pending};
use crate::domain::action::spec::ActionSpec;
use crate::domain::action::state::ActionState;
use crate::domain::action::{Action, ActionEvent};
use crate::domain::assignment::Assignment;
use crate::domain::audit::AuditStamp;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{ActionId, DistributionSetId};

pub const MAX_ACTIONS_PER_TARGET: i32 = 2000;
const REPLACED_MESSAGE: &str = "A newer assignment replaces this one.";

impl TargetAggregate {
    /// Creates and starts an action. Returns its id, or `None` if the set is already installed or
    /// being installed.
    pub fn assign_set<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<Option<ActionId>, C::Error> {
        if self.is_assigned(&assignment.spec, assignment.reinstall) {
            return Ok(None);
        }
        let id = self.schedule_action(assignment, id_generator, stamp)?;
        self.start_action(id, assignment, stamp)?;
        Ok(Some(id))
    }

    /// Adds an action and cancels it immediately, to record the `reason` for skipping the target.
    pub(super) fn add_skipped_action<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        reason: &str,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<ActionId, C::Error> {
        let id = self.allocate_action_id(assignment, id_generator)?;
        self.add_action(assignment.create_action(id, stamp));
        self.apply_event(id, ActionEvent::Skip(reason), stamp)?;
        Ok(id)
    }

    /// Adds a scheduled action, which replaces other scheduled actions except migration steps.
    pub fn schedule_action<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<ActionId, C::Error> {
        let id = self.allocate_action_id(assignment, id_generator)?;
        self.cancel_scheduled_actions(stamp)?;
        self.add_action(assignment.create_action(id, stamp));
        Ok(id)
    }

    fn cancel_scheduled_actions(&mut self, stamp: AuditStamp<'_>) -> Result<(), DomainError> {
        self.list_open_action_ids(|action| {
            action.state == ActionState::Scheduled && !action.spec.migration_step
        })
        .into_iter()
        .try_for_each(|replaced_id| {
            self.apply_event(replaced_id, ActionEvent::Withdraw(REPLACED_MESSAGE), stamp)
        })
    }

    /// Starts the scheduled action `id`, which replaces the active actions except migration steps.
    pub fn start_action(
        &mut self,
        id: ActionId,
        assignment: &Assignment,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let spec = &assignment.spec;
        if self.iter_active_actions().next().is_none()
            && self.is_assigned(spec, assignment.reinstall)
        {
            return self.apply_event(id, ActionEvent::AlreadyInstalled, stamp);
        }
        for other_id in
            self.list_open_action_ids(|action| action.is_active() && !action.spec.migration_step)
        {
            // An attempt for the same set continues, and its success also finishes the new action.
            if self.get_action(other_id)?.is_executing_spec(spec) {
                self.apply_event(other_id, ActionEvent::DisableRetry, stamp)?;
                continue;
            }
            self.apply_event(other_id, ActionEvent::Withdraw(REPLACED_MESSAGE), stamp)?;
            let replaced_action = self.get_action(other_id)?;
            if assignment.autoclose
                && replaced_action.is_active()
                && !replaced_action.is_awaiting_reboot()
            {
                self.apply_event(other_id, ActionEvent::ForceQuit, stamp)?;
            }
        }
        let confirmed = !assignment.needs_confirmation || self.state.auto_confirm.is_some();
        self.state.newest_action = Some(id);
        if assignment.reinstall {
            self.state.install_record.reinstall_action = Some(id);
        }
        if self.is_redundant(self.get_action(id)?) {
            return self.finish_action_as_installed(id, stamp);
        }
        self.apply_event(
            id,
            ActionEvent::Start { policy: assignment.policy.as_ref(), confirmed },
            stamp,
        )?;
        self.update_pending_status();
        Ok(())
    }

    /// Records an offline installation. Returns `None` if the target has an active action or the
    /// set is already installed.
    pub fn record_offline_installation<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<Option<ActionId>, C::Error> {
        let spec = ActionSpec::new_forced(assignment.spec.set);
        if self.iter_active_actions().next().is_some() || self.is_assigned(&spec, false) {
            return Ok(None);
        }
        let id = self.allocate_action_id(assignment, id_generator)?;
        self.add_action(Action::new_scheduled(id, spec, None, stamp));
        self.state.newest_action = Some(id);
        let unreported = self.state.install_record.unreported;
        self.apply_event(id, ActionEvent::InstalledOffline, stamp)?;
        let record = &mut self.state.install_record;
        record.previous = None;
        // SWUpdate retains its start-up feedback until a deployment is offered at a restart.
        record.unreported = unreported
            .filter(|attempt| attempt.image_written && attempt.set == assignment.spec.set)
            .map(|attempt| UnreportedAttempt { image_written: false, ..attempt });
        Ok(Some(id))
    }

    /// Like [`Self::record_offline_installation`], but also cancels scheduled rollout actions,
    /// because an operator's request takes precedence over rollouts.
    pub fn assign_set_offline<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<Option<ActionId>, C::Error> {
        let action_id = self.record_offline_installation(assignment, id_generator, stamp)?;
        if action_id.is_some() {
            self.cancel_scheduled_actions(stamp)?;
        }
        Ok(action_id)
    }

    /// Returns whether `set` is installed and `installed_uncertain` is false.
    pub fn has_installed(&self, set: DistributionSetId) -> bool {
        !self.state.installed_uncertain
            && self.state.installed.is_some_and(|installed| installed.set == set)
    }

    /// Returns whether `spec` is satisfied or will be by an active action. Matching `assigned_set`
    /// is insufficient: a canceling or download-only action does not install the set.
    fn is_assigned(&self, spec: &ActionSpec, reinstall: bool) -> bool {
        let will_satisfy =
            |action: &Action| action.spec.satisfies_spec(spec) && !action.is_canceling();
        let is_satisfied = self.has_installed(spec.set)
            || (spec.schedule.is_download_only() && !self.state.installed_uncertain);
        self.state.assigned_set == Some(spec.set)
            && (self.iter_active_actions().any(will_satisfy)
                || (is_satisfied && !reinstall && self.is_idle_except(None, spec.set)))
    }

    /// Returns whether no active action other than `excluded_id` can change the installed or
    /// downloaded set.
    fn is_idle_except(&self, excluded_id: Option<ActionId>, set: DistributionSetId) -> bool {
        let mut other_actions =
            self.iter_active_actions().filter(|action| Some(action.id) != excluded_id);
        other_actions
            .all(|action| action.is_canceling() && !action.has_begun() && self.has_installed(set))
    }

    /// Returns whether `action` would only reinstall the installed set, without `reinstall` being
    /// set.
    pub(super) fn is_redundant(&self, action: &Action) -> bool {
        self.has_installed(action.spec.set)
            && self.state.install_record.reinstall_action != Some(action.id)
            && self.is_idle_except(Some(action.id), action.spec.set)
    }

    /// Finishes a redundant action, which may have started while `installed_uncertain` was set.
    pub(super) fn finish_redundant_action(
        &mut self,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let redundant_action = self
            .iter_active_actions()
            .find(|action| is_first_attempt_pending(action) && self.is_redundant(action));
        redundant_action
            .map(|action| action.id)
            .map_or(Ok(()), |id| self.finish_action_as_installed(id, stamp))
    }

    /// Finishes the redundant action `id` and revokes the other active actions, because no later
    /// installation would overwrite their sets.
    pub(super) fn finish_action_as_installed(
        &mut self,
        id: ActionId,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        for other_id in self.list_open_action_ids(|action| action.is_active() && action.id != id) {
            self.apply_event(other_id, ActionEvent::Revoke(REPLACED_MESSAGE), stamp)?;
        }
        self.apply_event(id, ActionEvent::AlreadyInstalled, stamp)
    }

    /// Returns whether the poll response links to action `id`, as `installedBase` or to receive its
    /// overdue result.
    pub(super) fn is_linked(&self, id: ActionId) -> bool {
        self.state.installed.is_some_and(|installed| installed.action == id)
            || self.state.install_record.awaited_attempt().is_some_and(|action| action.action == id)
    }

    /// Returns whether another action can be added. All actions must be loaded if the target has
    /// reached [`MAX_ACTIONS_PER_TARGET`].
    pub fn has_action_capacity(&self, assignment: &Assignment) -> bool {
        self.state.action_count < MAX_ACTIONS_PER_TARGET
            || !self.list_actions_to_purge(assignment).is_empty()
    }

    fn list_actions_to_purge(&self, assignment: &Assignment) -> Vec<ActionId> {
        if self.state.action_count < MAX_ACTIONS_PER_TARGET {
            return Vec::new();
        }
        let mut oldest_ids =
            self.list_all_action_ids(|action| action.has_ended() && !self.is_linked(action.id));
        oldest_ids.truncate(
            (i64::from(MAX_ACTIONS_PER_TARGET) * assignment.purge_percent / 100) as usize,
        );
        oldest_ids
    }

    fn allocate_action_id<C: IdGenerator>(
        &mut self,
        assignment: &Assignment,
        id_generator: &mut C,
    ) -> Result<ActionId, C::Error> {
        if !self.has_action_capacity(assignment) {
            let message = format!(
                "The target has {MAX_ACTIONS_PER_TARGET} actions, which is the limit. \
                 Set action.cleanup.onQuotaHit.percent to delete the oldest actions."
            );
            return Err(DomainError::new(ErrorKind::QuotaExceeded, message).into());
        }
        let id = ActionId(id_generator.generate_id()?);
        self.list_actions_to_purge(assignment)
            .into_iter()
            .for_each(|purged_id| self.delete_action(purged_id));
        Ok(id)
    }

    fn add_action(&mut self, action: Action) {
        self.state.action_count += 1;
        ActionSnapshot::default().emit_events(&action, None, &mut self.events);
        self.actions.push(action);
    }
}
