//! The part of verification that concerns the target: its installed set and its attributes.

use super::TargetAggregate;
use crate::domain::action::{Action, ActionEvent};
use crate::domain::attributes::AttributeUpdate;
use crate::domain::audit::AuditStamp;
use crate::domain::error::DomainError;
use crate::domain::ids::ActionId;

impl TargetAggregate {
    /// Returns the actions that a poll can change: the active ones, and the one being verified.
    pub(super) fn iter_monitored_actions(&self) -> impl Iterator<Item = &Action> {
        self.iter_active_actions().chain(self.find_action_under_verification())
    }

    /// Keeps the flag that makes the store load the action that installed the set.
    pub(super) fn update_verification_flag(&mut self) {
        self.state.install_record.is_verification_open =
            self.find_installed_action().is_some_and(Action::is_verification_open);
    }

    /// Returns whether `update` reports another version after the installed set's was seen.
    pub fn is_fallback_reported(&self, update: &AttributeUpdate) -> bool {
        self.find_action_under_verification().is_some_and(|action| {
            action.safety.is_version_seen
                && self.can_fall_back()
                && compare_version(action, update) == Some(false)
        })
    }

    /// Applies the attributes that the device reported. `may_retry` applies to a fallback.
    pub fn handle_attributes(
        &mut self,
        update: &AttributeUpdate,
        may_retry: bool,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        self.state.request_attributes &= !update.satisfies_request();
        let action = self
            .find_action_under_verification()
            .filter(|action| action.expected_version().is_some());
        let Some(action) = action else { return Ok(()) };
        if self.is_fallback_reported(update) {
            return self.fall_back_from_installed_set(
                "The device reports another version than the set's.",
                may_retry,
                stamp,
            );
        }
        let has_expected_version = compare_version(action, update) == Some(true);
        self.apply_event(action.id, ActionEvent::Attributes { has_expected_version }, stamp)
    }

    /// Completes the verification of the installed action before action `successor` replaces it.
    pub(super) fn verify_replaced_installation(
        &mut self,
        successor: ActionId,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let id = self.find_action_under_verification().map(|action| action.id);
        id.filter(|id| *id != successor)
            .map_or(Ok(()), |id| self.apply_event(id, ActionEvent::LaterInstallation, stamp))
    }

    fn find_action_under_verification(&self) -> Option<&Action> {
        self.find_installed_action().filter(|action| action.is_verification_open())
    }
}

/// Returns whether the version in `update` is the one that `action` installed, or `None` if `update`
/// has no version.
fn compare_version(action: &Action, update: &AttributeUpdate) -> Option<bool> {
    let expected = action.expected_version().filter(|_| update.satisfies_request())?;
    Some(update.data.get(&expected.attribute)?.as_deref()?.trim() == expected.value)
}
