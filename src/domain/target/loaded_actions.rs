//! Lookup of a target's actions. Ended actions are loaded only on request, so a lookup that depends
//! on one that was not requested panics instead of treating it as absent.

use super::TargetAggregate;
use crate::domain::action::Action;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, AttemptId};

/// The ended actions that were requested when an aggregate was loaded.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum EndedActions {
    #[default]
    All,
    Selected {
        /// The actions that have these attempts.
        attempts: Vec<AttemptId>,
        includes_newest: bool,
    },
}

impl TargetAggregate {
    /// Returns action `id`, which must be open or have been requested.
    pub fn get_action(&self, id: ActionId) -> Result<&Action, DomainError> {
        self.find_loaded_action(id)
            .ok_or_else(|| self.build_not_found_error(id.to_first_attempt_id()))
    }

    /// Returns the action that has the attempt `id`, which must be open or have been requested.
    pub fn get_action_by_attempt_id(&self, id: AttemptId) -> Result<&Action, DomainError> {
        let action = self.actions.iter().find(|action| action.has_attempt(id));
        action.ok_or_else(|| self.build_not_found_error(id))
    }

    /// Returns action `id` unless it has ended or been deleted.
    pub fn find_open_action(&self, id: ActionId) -> Option<&Action> {
        self.find_loaded_action(id).filter(|action| !action.has_ended())
    }

    pub fn iter_active_actions(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(|action| action.is_active())
    }

    pub(super) fn find_loaded_action(&self, id: ActionId) -> Option<&Action> {
        self.actions.iter().find(|action| action.id == id)
    }

    /// Lists the actions that have not ended and satisfy `predicate`, oldest first.
    pub(super) fn list_open_action_ids(
        &self,
        predicate: impl Fn(&Action) -> bool,
    ) -> Vec<ActionId> {
        let open_actions = self.actions.iter().filter(|action| !action.has_ended());
        open_actions.filter(|action| predicate(action)).map(|action| action.id).collect()
    }

    /// Lists the actions that satisfy `predicate`, oldest first. All must have been requested.
    pub(super) fn list_all_action_ids(&self, predicate: impl Fn(&Action) -> bool) -> Vec<ActionId> {
        assert_eq!(self.ended_actions, EndedActions::All, "not all ended actions are loaded");
        self.actions.iter().filter(|action| predicate(action)).map(|action| action.id).collect()
    }

    pub(super) fn assert_newest_action_loaded(&self) {
        let is_missing =
            matches!(self.ended_actions, EndedActions::Selected { includes_newest: false, .. });
        assert!(!is_missing, "the newest action is not loaded");
    }

    fn build_not_found_error(&self, id: AttemptId) -> DomainError {
        if let EndedActions::Selected { attempts, .. } = &self.ended_actions {
            assert!(attempts.contains(&id), "the action of attempt {id} is not loaded");
        }
        DomainError::not_found("Action", id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::error::ErrorKind;

    fn build_partial_aggregate(attempts: Vec<AttemptId>) -> TargetAggregate {
        let ended_actions = EndedActions::Selected { attempts, includes_newest: false };
        TargetAggregate { ended_actions, ..TargetAggregate::default() }
    }

    #[test]
    fn requested_action_that_does_not_exist_is_not_found() {
        let aggregate = build_partial_aggregate(vec![AttemptId(7)]);

        assert_eq!(aggregate.get_action(ActionId(7)).unwrap_err().kind, ErrorKind::NotFound);
    }

    #[test]
    #[should_panic = "the action of attempt 7 is not loaded"]
    fn reading_an_action_that_was_not_requested_panics() {
        _ = build_partial_aggregate(Vec::new()).get_action(ActionId(7));
    }

    #[test]
    #[should_panic = "not all ended actions are loaded"]
    fn deleting_all_actions_of_a_partial_aggregate_panics() {
        build_partial_aggregate(Vec::new()).delete_all_actions();
    }
}
