//! The events that the rules emit for the guards, for metrics and for webhooks.

use super::TargetAggregate;
use crate::domain::action::state::{ActionState, TerminalState};
use crate::domain::action::{Action, ActionEffect};
use crate::domain::action_source::SourceDelta;
use crate::domain::action_source::counts::ActionCounts;
use crate::domain::action_source::guards::Guards;
use crate::domain::ids::{ActionId, DistributionSetId, SourceId};
use crate::domain::retry::budget::BreakerSettings;
use crate::domain::retry::circuit_breaker::BreakerEvent;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::time::Timestamp;
use crate::domain::webhook_event::WebhookEventType;

#[derive(Debug, Clone, PartialEq)]
pub enum TargetEvent {
    Effect(ActionEffect),
    /// Must be applied to the guards before they decide on another target.
    Guard(Box<GuardEvent>),
    Webhook {
        event_type: WebhookEventType,
        action: ActionId,
        source: Option<SourceId>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum GuardEvent {
    Source(SourceDelta),
    SetBreaker { set: DistributionSetId, settings: BreakerSettings, event: BreakerEvent },
}

impl GuardEvent {
    pub fn apply_to_guards(&self, guards: &mut Guards<'_>, now: Timestamp) {
        match self {
            Self::Source(delta) => {
                if let Some(source) = guards.sources.find_by_origin_mut(Some(delta.origin)) {
                    source.apply_delta(delta, now);
                }
            }
            Self::SetBreaker { set, settings, event } => {
                guards.set_breakers.entry(*set).or_default().record_event(*settings, *event, now)
            }
        }
    }
}

impl TargetAggregate {
    /// Applies the pending events to `guards` and discards the others, where there is no unit of
    /// work to route them.
    pub fn apply_events_to_guards(&mut self, guards: &mut Guards<'_>, now: Timestamp) {
        for event in self.events.drain(..) {
            if let TargetEvent::Guard(event) = event {
                event.apply_to_guards(guards, now);
            }
        }
    }
}

/// The facts about an action from which the events of a change are derived. The default value
/// stands for an action that does not exist.
#[derive(Default)]
pub(super) struct ActionSnapshot {
    counts: ActionCounts,
    failed_at: Option<Timestamp>,
    failing_since: Option<Timestamp>,
    final_failure: Option<Outcome>,
    fallback_count: usize,
    is_silent: bool,
}

impl ActionSnapshot {
    pub fn from_action(action: &Action) -> Self {
        let history = action.retries.history.iter();
        Self {
            counts: action.origin.map(|_| ActionCounts::from_action(action)).unwrap_or_default(),
            failed_at: action.retries.find_last_failure().map(|failure| failure.timestamp),
            failing_since: action.find_rate_failure().map(|(_, since)| since),
            final_failure: match action.state {
                ActionState::Ended(TerminalState::Error(outcome)) => Some(outcome),
                _ => None,
            },
            fallback_count: history
                .filter(|attempt| attempt.cause == Some(FailureCause::Fallback))
                .count(),
            is_silent: action.safety.silent_since.is_some(),
        }
    }

    /// Emits the events for the change from this snapshot to `action`.
    pub fn emit_events(
        &self,
        action: &Action,
        breaker_event: Option<BreakerEvent>,
        events: &mut Vec<TargetEvent>,
    ) {
        let after = Self::from_action(action);
        events.extend(self.build_guard_event(&after, action, breaker_event));

        let has_gone_silent = after.is_silent && !self.is_silent;
        events.extend(has_gone_silent.then_some(TargetEvent::Effect(ActionEffect::Silence)));
        let is_in_rollout = action.origin.is_some_and(|origin| origin.group.is_some());
        let failure_type = match after.final_failure.filter(|_| self.final_failure.is_none()) {
            Some(Outcome::Exhausted) => Some(WebhookEventType::RetriesExhausted),
            failure => failure.filter(|_| !is_in_rollout).map(|_| WebhookEventType::ActionFailed),
        };
        let event_types = [
            failure_type,
            has_gone_silent.then_some(WebhookEventType::ActionSilent),
            (after.fallback_count > self.fallback_count)
                .then_some(WebhookEventType::ActionFallback),
        ];
        let source = action.origin.map(|origin| origin.source);
        events.extend(event_types.into_iter().flatten().map(|event_type| TargetEvent::Webhook {
            event_type,
            action: action.id,
            source,
        }));
    }

    /// Returns the event that removes the deleted `action` from the counts of its action source.
    pub fn build_deletion_event(action: &Action) -> Option<TargetEvent> {
        Self::from_action(action).build_guard_event(&Self::default(), action, None)
    }

    fn build_guard_event(
        &self,
        after: &Self,
        action: &Action,
        breaker_event: Option<BreakerEvent>,
    ) -> Option<TargetEvent> {
        let event = match action.origin {
            Some(_) if after.counts == self.counts && breaker_event.is_none() => return None,
            Some(origin) => GuardEvent::Source(SourceDelta {
                origin,
                count_delta: after.counts - self.counts,
                breaker_event,
                failed_at: self.failed_at,
                failing_since: self.failing_since,
            }),
            None => GuardEvent::SetBreaker {
                event: breaker_event?,
                set: action.spec.set,
                settings: action.resolve_set_breaker()?,
            },
        };
        Some(TargetEvent::Guard(Box::new(event)))
    }
}
