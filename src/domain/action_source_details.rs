//! An action source with the related data that the APIs display.

use super::action_source::ActionSource;

/// An action source with all of its rollout groups and the name of its distribution set.
#[derive(Debug, Clone)]
pub struct ActionSourceDetails {
    pub source: ActionSource,
    /// The distribution set, formatted as `name:version`.
    pub set_name: String,
}
