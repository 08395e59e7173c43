//! Actions and attempts with the related data that the APIs display.

use super::action::Action;
use super::action_source::ActionSource;
use super::ids::{ActionId, TargetId};
use super::retry::history::EndedAttempt;
use diesel::Queryable;
use std::sync::Arc;

/// An action with the names of its target and distribution set, and its action source.
#[derive(Debug, Clone)]
pub struct ActionDetails {
    pub action: Action,
    pub target: TargetId,
    pub names: ActionNames,
    /// The action source, loaded without its rollout groups.
    pub source: Option<Arc<ActionSource>>,
}

#[derive(Debug, Clone, Queryable)]
pub struct ActionNames {
    pub controller_id: String,
    pub target_name: String,
    pub set_name: String,
    pub set_version: String,
}

#[derive(Debug, Clone)]
pub struct AttemptDetails {
    pub attempt: EndedAttempt,
    pub action: ActionId,
    pub names: ActionNames,
}
