//! The parts of an action's retry behaviour that depend on its action source.

use super::ActionSource;
use crate::domain::action::state::ActionState;
use crate::domain::action::{Action, ManualRetry};
use crate::domain::retry::PolicySource;
use crate::domain::retry::derived_values::DerivedValues;
use crate::domain::retry::policy::RetryPolicy;

impl Action {
    /// Returns the action's retry policy or, while it is scheduled, the policy of `source`. The
    /// retry budget and circuit breaker always come from the current policy of `source`.
    pub fn resolve_effective_policy(
        &self,
        source: Option<&ActionSource>,
    ) -> Option<(PolicySource, RetryPolicy)> {
        let source_policy = source.and_then(|source| source.policy.as_deref());
        let action_policy = self
            .retries
            .policy
            .as_deref()
            .or(source_policy.filter(|_| self.state == ActionState::Scheduled))?;
        let (budget, circuit_breaker) = source_policy
            .map_or((None, None), |policy| (policy.rules.budget, policy.rules.circuit_breaker));
        let derived = DerivedValues::default();
        Some((
            action_policy.source,
            RetryPolicy { budget, circuit_breaker, derived, ..action_policy.rules.clone() },
        ))
    }
}

impl ManualRetry {
    /// Lets an unguarded retry override the current pause of `source`, but no later pause.
    pub fn override_pause(&mut self, source: Option<&ActionSource>) {
        let pause = source.and_then(ActionSource::current_pause).filter(|_| !self.guarded);
        self.overridden_pause = pause.map(|pause| pause.started_at);
    }
}
