//! Deletion of a target's actions.

use super::TargetAggregate;
use super::events::ActionSnapshot;
use crate::domain::action::state::Status;
use crate::domain::audit::AuditStamp;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, DistributionSetId};
use crate::domain::settings::CleanupPolicy;
use crate::domain::time::Timestamp;

impl TargetAggregate {
    /// Deletes action `id` from the target's action history.
    pub fn delete_action(&mut self, id: ActionId) {
        if let Some(index) = self.actions.iter().position(|action| action.id == id) {
            let action = self.actions.remove(index);
            self.state.action_count -= 1;
            self.state.unlink_action(id);
            self.events.extend(ActionSnapshot::build_deletion_event(&action));
            self.update_verification_flag();
        }
    }

    pub fn delete_all_actions(&mut self) {
        self.list_all_action_ids(|_| true).into_iter().for_each(|id| self.delete_action(id));
    }

    /// Deletes action `id` if its status is in `deletable_statuses`. An active action is canceled
    /// first, or the target would remain `Pending`.
    ///
    /// Returns the set that becomes eligible for automatic assignment again. Only the newest
    /// action's set qualifies, so that deleting old actions never reassigns an old set.
    pub fn cancel_and_delete_action(
        &mut self,
        id: ActionId,
        deletable_statuses: &[Status],
        stamp: AuditStamp<'_>,
    ) -> Result<Option<DistributionSetId>, DomainError> {
        let action =
            self.get_action(id).ok().filter(|action| deletable_statuses.contains(&action.status()));
        let Some(action) = action else { return Ok(None) };
        let has_succeeded = matches!(action.status(), Status::Finished | Status::Downloaded);
        let reassignable_set =
            (self.state.newest_action == Some(id) && !has_succeeded).then_some(action.spec.set);
        self.cancel_action(id, "The action was deleted.", true, stamp)?;
        self.delete_action(id);
        Ok(reassignable_set)
    }

    /// Deletes action `id` if it has expired under `cleanup` and no poll response links to it.
    pub fn delete_action_if_expired(
        &mut self,
        id: ActionId,
        cleanup: &CleanupPolicy,
        now: Timestamp,
    ) {
        let has_expired = self.get_action(id).is_ok_and(|action| {
            cleanup.statuses.contains(&action.status())
                && now - action.audit.last_modified_at >= cleanup.expiry
        });
        if has_expired && !self.is_linked(id) {
            self.delete_action(id);
        }
    }
}
