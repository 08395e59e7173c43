//! Import of a target's state from another server.

use super::{AutoConfirm, Installation, TargetAggregate};
use crate::domain::action::state::Status;
use crate::domain::action::{Action, ImportedAction};
use crate::domain::audit::AuditStamp;
use crate::domain::ids::{ActionId, DistributionSetId};
use crate::domain::time::Timestamp;
use crate::domain::update_status::UpdateStatus;

/// The state and actions of a target on the server that it is imported from.
#[derive(Debug, Clone)]
pub struct ImportedTargetState {
    pub status: UpdateStatus,
    /// The installed distribution set and its installation time.
    pub installed: Option<(DistributionSetId, Timestamp)>,
    pub request_attributes: bool,
    pub auto_confirm: Option<AutoConfirm>,
    pub actions: Vec<ImportedAction>,
}

impl TargetAggregate {
    /// Returns whether a user or a device has modified any action. All actions must be loaded.
    pub fn has_local_changes(&self) -> bool {
        !self.list_all_action_ids(|action| action.audit.is_modified_by_user_or_device()).is_empty()
    }

    /// Sets the target and its actions to the state in `imported`. All actions must be loaded.
    pub fn apply_imported_state(&mut self, imported: ImportedTargetState, stamp: AuditStamp<'_>) {
        let is_deleted =
            |action: &Action| imported.actions.iter().all(|other| other.id != action.id);
        self.list_all_action_ids(is_deleted).into_iter().for_each(|id| self.delete_action(id));
        for imported_action in imported.actions {
            let index = self.actions.partition_point(|action| action.id < imported_action.id);
            if self.get_action(imported_action.id).is_err() {
                let new_action = Action::new_scheduled(
                    imported_action.id,
                    imported_action.spec.clone(),
                    None,
                    stamp,
                );
                self.actions.insert(index, new_action);
                self.state.action_count += 1;
            }
            self.actions[index].apply_imported_state(imported_action, stamp);
        }
        let newest_action = self.actions.last();
        let state = &mut self.state;
        state.installed = imported.installed.map(|(set, installed_at)| {
            let is_installing_action =
                |action: &&Action| (action.spec.set, action.status()) == (set, Status::Finished);
            let action = self.actions.iter().rfind(is_installing_action);
            let attempt_id = action.map(|action| action.attempt_id);
            Installation {
                set,
                action: action.map_or(ActionId(0), |installing_action| installing_action.id),
                attempt_id,
                installed_at,
            }
        });
        state.confirm_installation();
        let downloaded_action =
            newest_action.filter(|action| action.status() == Status::Downloaded);
        let delivered_set = downloaded_action
            .map(|action| action.spec.set)
            .or(imported.installed.map(|installation| installation.0));
        (state.status, state.assigned_set) = match imported.status {
            UpdateStatus::Error => (UpdateStatus::Error, None),
            // `Pending` requires an active action, and that action may not have been imported.
            UpdateStatus::Pending if delivered_set.is_some() => {
                (UpdateStatus::InSync, delivered_set)
            }
            UpdateStatus::Pending => (UpdateStatus::Registered, None),
            status => (status, delivered_set),
        };
        state.newest_action = newest_action.map(|action| action.id);
        (state.request_attributes, state.auto_confirm) =
            (imported.request_attributes, imported.auto_confirm);
        self.update_pending_status();
    }
}
