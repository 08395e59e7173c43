//! Cancellation of a target's actions.

use super::TargetAggregate;
use crate::domain::action::ActionEvent;
use crate::domain::action::state::ActionState;
use crate::domain::audit::AuditStamp;
use crate::domain::catalog::ActionCancellationType;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, DistributionSetId};

const INVALIDATED_MESSAGE: &str = "The set was invalidated.";

impl TargetAggregate {
    /// Deletes action `id` if it is scheduled, and cancels it if it is active. With `force`, the
    /// cancellation does not wait for the device.
    pub(super) fn cancel_action(
        &mut self,
        id: ActionId,
        reason: &str,
        force: bool,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        match self.find_open_action(id).map(|action| &action.state) {
            Some(ActionState::Scheduled) => self.delete_action(id),
            None => {}
            Some(_) => {
                self.apply_event(id, ActionEvent::Revoke(reason), stamp)?;
                if force && self.get_action(id)?.is_active() {
                    self.apply_event(id, ActionEvent::ForceQuit, stamp)?;
                }
            }
        }
        Ok(())
    }

    /// Cancels the active actions of the invalidated `sets` or, if `cancellation_type` is `None`,
    /// disables their retries.
    pub fn cancel_actions_for_invalid_sets(
        &mut self,
        sets: &[DistributionSetId],
        cancellation_type: ActionCancellationType,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        if cancellation_type == ActionCancellationType::Force {
            self.state.install_record.stop_awaiting_result(|attempt| sets.contains(&attempt.set));
        }
        for id in self
            .list_open_action_ids(|action| action.is_active() && sets.contains(&action.spec.set))
        {
            match (cancellation_type, &self.get_action(id)?.state) {
                (ActionCancellationType::None, ActionState::Attempt(_)) => {
                    self.apply_event(id, ActionEvent::DisableRetry, stamp)?
                }
                (ActionCancellationType::None, ActionState::Unconfirmed) => {}
                _ => self.cancel_action(
                    id,
                    INVALIDATED_MESSAGE,
                    cancellation_type == ActionCancellationType::Force,
                    stamp,
                )?,
            }
        }
        Ok(())
    }
}
