//! Manual retries, which are validated against both the action and its target.

use super::{IdGenerator, TargetAggregate};
use crate::domain::action::{Action, ActionEvent, ManualRetry};
use crate::domain::audit::AuditStamp;
use crate::domain::error::NotRetryable;
use crate::domain::ids::{ActionId, AttemptId};
use crate::domain::retry::MAX_ATTEMPTS;
use crate::domain::time::Duration;

impl TargetAggregate {
    /// Validates a manual retry of `action`. `external_error` is a rejection reason that comes from
    /// the action's set or rollout.
    pub fn validate_retry(
        &self,
        action: &Action,
        external_error: Option<NotRetryable>,
    ) -> Result<(), NotRetryable> {
        action.validate_retry()?;
        // An action with a pending retry is still active, so only an ended action needs these
        // checks.
        if !action.is_active() {
            if self.iter_active_actions().next().is_some() {
                return Err(NotRetryable::OtherActionActive);
            }
            if self.state.installed.is_some_and(|installed| {
                installed.action > action.id
                    || installed.installed_at > action.audit.last_modified_at
            }) {
                return Err(NotRetryable::Superseded);
            }
        }
        external_error.map_or(Ok(()), Err)?;
        if action.retries.history.len() >= MAX_ATTEMPTS {
            return Err(NotRetryable::TooManyAttempts);
        }
        Ok(())
    }

    /// Like [`Self::validate_retry`], but also requires `action` to be the target's newest action,
    /// because a query can match several failed actions of one target.
    pub fn validate_bulk_retry(
        &self,
        action: &Action,
        external_error: Option<NotRetryable>,
    ) -> Result<(), NotRetryable> {
        self.validate_retry(action, external_error)?;
        if self.state.newest_action == Some(action.id) {
            Ok(())
        } else {
            Err(NotRetryable::NotNewest)
        }
    }

    pub fn retry_action<C: IdGenerator>(
        &mut self,
        id: ActionId,
        request: &ManualRetry,
        external_error: Option<NotRetryable>,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<(), C::Error> {
        self.validate_retry(self.get_action(id)?, external_error)
            .map_err(NotRetryable::into_error)?;
        // A guarded retry is offered only when the device polls, even if `request.delay` is 0.
        let action = self.get_action(id)?;
        let guarded =
            request.guarded && (action.origin.is_some() || action.resolve_set_breaker().is_some());
        let immediate_attempt_id = (request.delay == Duration::ZERO && !guarded)
            .then(|| id_generator.generate_id())
            .transpose()?;
        self.apply_event(id, ActionEvent::Retry(request), stamp)?;
        if let Some(attempt_id) = immediate_attempt_id {
            self.apply_event(id, ActionEvent::OfferRetry(AttemptId(attempt_id)), stamp)?;
        }
        Ok(())
    }
}
