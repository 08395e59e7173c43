//! Webhook events. They are stored as JSON, so changing a serialized field name requires a
//! migration.

use super::action_source::counts::{TargetsPerStatus, VerificationCounts};
use super::action_source::pause::PauseReason;
use super::action_source::{ActionSource, ActionSourceKind, SourceStatus};
use super::ids::{ActionId, DistributionSetId, SourceId, TargetId, TenantId};
use super::retry::circuit_breaker::BreakerState;
use super::string_enum::string_enum;
use super::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

pub const MAX_SAMPLE_ACTIONS: usize = 10;

string_enum! {
    #[schema(as = WebhookEvent)]
    pub enum WebhookEventType {
        RetriesExhausted = "retries.exhausted",
        /// An action outside a rollout failed for good, other than by exhausting its retries.
        ActionFailed = "action.failed",
        ActionSilent = "action.silent",
        ActionFallback = "action.fallback",
        BreakerOpened = "breaker.opened",
        RolloutPaused = "rollout.paused",
        RolloutFinished = "rollout.finished",
        RolloutRolledBack = "rollout.rolledBack",
        /// Sent on request, regardless of the event types that the webhook subscribes to.
        Test = "test",
    }
}

impl WebhookEventType {
    fn detect_events(before: &ActionSource, after: &ActionSource) -> impl Iterator<Item = Self> {
        let is_rollout = after.kind == ActionSourceKind::Rollout;
        let has_paused = after.pause_reason().is_some_and(|reason| {
            Some(reason) != before.pause_reason() && (is_rollout || reason != PauseReason::Operator)
        });
        let has_finished = after.status == SourceStatus::Finished && before.status != after.status;
        let has_rolled_back = after.safety.rollbacks.len() > before.safety.rollbacks.len();
        let event_types = [
            has_opened(&before.breaker, &after.breaker).then_some(Self::BreakerOpened),
            has_paused.then_some(Self::RolloutPaused),
            has_finished.then_some(Self::RolloutFinished),
            has_rolled_back.then_some(Self::RolloutRolledBack),
        ];
        event_types.into_iter().flatten()
    }
}

fn has_opened(before: &BreakerState, after: &BreakerState) -> bool {
    after.opened_at().is_some_and(|timestamp| Some(timestamp) != before.opened_at())
}

/// One occurrence of an event, before it is merged into a [`WebhookEvent`].
pub struct EventOccurrence {
    pub tenant: TenantId,
    pub event_type: WebhookEventType,
    pub source: Option<SourceId>,
    /// The set whose direct assignments the event concerns.
    pub set: Option<DistributionSetId>,
    pub action: Option<(ActionId, TargetId)>,
    pub progress: Option<RolloutProgress>,
}

impl EventOccurrence {
    pub fn from_set_breaker_change(
        tenant: TenantId,
        set: DistributionSetId,
        before: &BreakerState,
        after: &BreakerState,
    ) -> Option<Self> {
        let event_type = WebhookEventType::BreakerOpened;
        has_opened(before, after).then_some(Self {
            tenant,
            event_type,
            source: None,
            set: Some(set),
            action: None,
            progress: None,
        })
    }

    /// Returns the events of a source that changed from `before` to `after` in one transaction.
    pub fn from_source_change(
        before: &ActionSource,
        after: &ActionSource,
    ) -> impl Iterator<Item = Self> {
        WebhookEventType::detect_events(before, after).map(|event_type| Self {
            tenant: after.tenant,
            event_type,
            source: Some(after.id),
            set: None,
            action: None,
            progress: RolloutProgress::from_source(event_type, after),
        })
    }
}

/// One or more occurrences of one event type for one action source.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookEvent {
    #[serde(rename = "type")]
    pub event_type: WebhookEventType,
    pub count: usize,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub source: Option<WebhookEventSource>,
    pub distribution_set_id: Option<DistributionSetId>,
    /// The rollout's progress at the latest occurrence.
    #[serde(flatten)]
    pub progress: Option<RolloutProgress>,
    /// The first [`MAX_SAMPLE_ACTIONS`] affected actions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<WebhookEventAction>,
}

/// The target counts and pause reason of a rollout at the time that it paused, finished or was
/// rolled back.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutProgress {
    pause_reason: Option<PauseReason>,
    total_targets: i64,
    total_targets_per_status: TargetsPerStatus,
    /// Present with `safety`.
    verification: Option<VerificationCounts>,
    stragglers: Option<i64>,
}

impl RolloutProgress {
    fn from_source(event_type: WebhookEventType, source: &ActionSource) -> Option<Self> {
        let safety_counts = source.safety.settings().map(|_| source.counts);
        (event_type != WebhookEventType::BreakerOpened).then(|| Self {
            pause_reason: source.pause_reason(),
            verification: safety_counts.map(|counts| counts.to_verification_counts()),
            stragglers: safety_counts.map(|counts| counts.stragglers),
            total_targets: source.total_targets,
            total_targets_per_status: source
                .counts
                .compute_targets_per_status(source.total_targets),
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WebhookEventSource {
    #[serde(rename = "type")]
    pub kind: ActionSourceKind,
    pub id: SourceId,
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookEventAction {
    pub id: ActionId,
    pub controller_id: String,
}

impl WebhookEvent {
    pub fn new(event_type: WebhookEventType, timestamp: Timestamp) -> Self {
        Self {
            event_type,
            count: 1,
            first_at: timestamp,
            last_at: timestamp,
            source: None,
            distribution_set_id: None,
            progress: None,
            actions: Vec::new(),
        }
    }

    fn pause_reason(&self) -> Option<PauseReason> {
        self.progress?.pause_reason
    }

    /// Merges `events` by event type, subject and pause reason, and sorts them by `first_at`.
    pub fn merge_events(events: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged_events: BTreeMap<_, Self> = BTreeMap::new();
        for event in events {
            let source = event.source.as_ref().map(|source| source.id);
            match merged_events.entry((
                event.event_type,
                source,
                event.distribution_set_id,
                event.pause_reason(),
            )) {
                Entry::Vacant(entry) => _ = entry.insert(event),
                Entry::Occupied(mut entry) => entry.get_mut().merge_event(event),
            }
        }
        let mut merged_events: Vec<Self> = merged_events.into_values().collect();
        merged_events.sort_by_key(|event| event.first_at);
        merged_events
    }

    fn merge_event(&mut self, other: Self) {
        self.count += other.count;
        if other.last_at >= self.last_at {
            self.progress = other.progress;
        }
        self.first_at = self.first_at.min(other.first_at);
        self.last_at = self.last_at.max(other.last_at);
        self.actions.extend(other.actions);
        self.actions.truncate(MAX_SAMPLE_ACTIONS);
    }
}

/// The text omits user-defined names, because a chat service would interpret markup in them.
impl fmt::Display for WebhookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.source {
            write!(f, "{} {}: ", source.kind.display_name(), source.id)?;
        }
        if let Some(set) = self.distribution_set_id {
            write!(f, "Distribution set {set}: ")?;
        }
        match self.event_type {
            WebhookEventType::RetriesExhausted => {
                write!(f, "{} update(s) failed with no retry left.", self.count)
            }
            WebhookEventType::ActionFailed => write!(f, "{} update(s) failed.", self.count),
            WebhookEventType::ActionSilent => write!(f, "{} device(s) went silent.", self.count),
            WebhookEventType::ActionFallback => {
                write!(f, "{} device(s) fell back to the previous set.", self.count)
            }
            WebhookEventType::RolloutRolledBack => f.write_str("a rollback has started."),
            WebhookEventType::BreakerOpened => f.write_str("its circuit breaker opened."),
            WebhookEventType::RolloutPaused => f.write_str(match self.pause_reason() {
                Some(PauseReason::Operator) => "paused by an operator.",
                Some(PauseReason::ErrorThreshold) => "paused: a group is over its error threshold.",
                Some(PauseReason::SuccessThreshold) => {
                    "paused: a group cannot reach its success threshold."
                }
                Some(PauseReason::SuccessAction) => "paused as planned, after a group succeeded.",
                Some(PauseReason::FailureRate) => "paused: the failure rate is over its limit.",
                Some(PauseReason::Silence) => "paused until enough silent devices return.",
                None => "paused.",
            }),
            WebhookEventType::RolloutFinished => f.write_str("finished."),
            WebhookEventType::Test => f.write_str("This is a test from Harrier."),
        }
    }
}
