//! The parameters with which a distribution set is assigned to a target.

use super::action::spec::ActionSpec;
use super::action::{Action, ActionOrigin};
use super::audit::AuditStamp;
use super::ids::ActionId;
use super::retry::SharedPolicy;
use super::safety::ActionLimits;
use super::settings::Settings;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Assignment {
    pub spec: ActionSpec,
    pub policy: Option<Arc<SharedPolicy>>,
    pub origin: Option<ActionOrigin>,
    pub limits: Option<Arc<ActionLimits>>,
    pub needs_confirmation: bool,
    /// Whether to install the set even if it is already installed on the target.
    pub reinstall: bool,
    /// Whether replaced actions are canceled without confirmation from the device.
    pub autoclose: bool,
    /// The percentage of `MAX_ACTIONS_PER_TARGET` to delete, oldest first, when the quota is
    /// reached.
    pub purge_percent: i64,
}

impl Assignment {
    pub fn new(
        spec: ActionSpec,
        policy: Option<Arc<SharedPolicy>>,
        confirmation_required: bool,
        settings: &Settings,
    ) -> Self {
        Self {
            spec,
            policy,
            origin: None,
            limits: None,
            needs_confirmation: confirmation_required && settings.confirmation_flow,
            reinstall: false,
            autoclose: settings.autoclose,
            purge_percent: settings.purge_percent,
        }
    }

    pub fn create_action(&self, id: ActionId, stamp: AuditStamp<'_>) -> Action {
        let mut action = Action::new_scheduled(id, self.spec.clone(), self.origin, stamp);
        action.safety.limits.clone_from(&self.limits);
        action
    }
}
