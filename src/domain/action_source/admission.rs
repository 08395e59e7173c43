//! The admission decision, which applies all guards to an attempt: pause, circuit breaker, retry
//! budget, ramp-up, concurrency limit and start rate.
//!
//! A poll first decides on a cached [`Gate`] and the [`AdmissionRequest`] in the target's row. Only
//! if that admits the attempt does it take the locks and decide again.
//!
//! Both types are stored as JSON, so changing a serialized field name requires a migration.

use crate::domain::action::Action;
use crate::domain::action::state::ActionState;
use crate::domain::ids::{DistributionSetId, SourceId};
use crate::domain::retry::budget::{BreakerSettings, HoldReason};
use crate::domain::retry::circuit_breaker::{BreakerGate, ProbeRound, RetryDeferral};
use crate::domain::serialization::is_default;
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::HashMap;

/// Identifies the guards of an action: those of its action source or, for a direct assignment, the
/// circuit breaker of its set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum GateKey {
    Source(SourceId),
    Set(DistributionSetId),
}

/// The gates that can refuse an attempt or must count it. A missing gate admits every attempt.
pub type Gates = HashMap<GateKey, Gate>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    FirstAttempt,
    Retry {
        due_at: Timestamp,
        retries_left: i32,
        /// The hold reason that the action shows.
        held_by: Option<HoldReason>,
    },
    /// A retry that has passed or may bypass the circuit breaker and the retry budget.
    OfferedRetry,
    /// The attempt needs no slot, so only a hold withholds it.
    Admitted,
}

/// The facts about an action that the admission decision needs. It is stored with the poll
/// instruction, so a change of the guards updates no target row.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AdmissionRequest {
    source: Option<SourceId>,
    /// Set instead of `source` for a direct assignment.
    set: Option<DistributionSetId>,
    #[serde(skip_serializing_if = "is_default")]
    pub stage: Stage,
    #[serde(skip_serializing_if = "is_default")]
    holds_ramp_up_slot: bool,
    overridden_pause: Option<Timestamp>,
}

impl Action {
    /// Returns the settings of the set's circuit breaker, if this direct assignment uses it.
    pub fn resolve_set_breaker(&self) -> Option<BreakerSettings> {
        let rules = self.retries.rules().filter(|rules| rules.max_retries > 0);
        rules.filter(|_| self.origin.is_none())?.resolve_breaker_settings()
    }
}

impl AdmissionRequest {
    /// Returns `None` if no guard can withhold `action` in its current state.
    pub fn from_action(action: &Action) -> Option<Self> {
        let source = action.origin.map(|origin| origin.source);
        let (stage, overridden_pause) = match &action.state {
            ActionState::Attempt(attempt) if !action.has_begun() && !action.is_canceling() => {
                let stage =
                    if source.is_none() || attempt.is_admitted || action.is_attempt_in_progress() {
                        Stage::Admitted
                    } else if action.has_failed() {
                        Stage::OfferedRetry
                    } else {
                        Stage::FirstAttempt
                    };
                (stage, attempt.overridden_pause)
            }
            ActionState::Unconfirmed => (Stage::Admitted, None),
            ActionState::Waiting(retry) if retry.guarded => {
                let retries_left = action.retries.count_remaining_retries();
                (
                    Stage::Retry { due_at: retry.until, retries_left, held_by: retry.hold_reason },
                    None,
                )
            }
            _ => return None,
        };
        let set = action.resolve_set_breaker().map(|_| action.spec.set);
        let holds_ramp_up_slot = action.counts_as_begun() && !action.has_released_ramp_up_slot();
        (source.is_some() || set.is_some()).then_some(Self {
            source,
            set,
            stage,
            holds_ramp_up_slot,
            overridden_pause,
        })
    }

    pub fn gate_key(&self) -> Option<GateKey> {
        self.source.map(GateKey::Source).or(self.set.map(GateKey::Set))
    }

    /// Returns whether a pause or a withdrawal withholds `action`.
    pub fn is_action_held(action: &Action, gates: &Gates) -> bool {
        let request = Self::from_action(action);
        request.is_some_and(|held| Self::select_gate(request, gates).holds_request(&held))
    }

    /// Returns the gate that applies to this request, or one that admits everything.
    pub fn select_gate(request: Option<Self>, gates: &Gates) -> Gate {
        request.and_then(|request| gates.get(&request.gate_key()?)).copied().unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// The action source is paused. Contains the start time of the pause.
    Paused(Timestamp),
    /// The action source is canceling actions, after a stop, a deletion or an exclusion.
    Withdrawing,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    Held(HoldReason),
    /// The ramp-up, `maxConcurrent` or `maxStartsPerMinute` has no free slot.
    LimitReached,
}

impl Refusal {
    /// A limit is not recorded on the action, so that a poll that it refuses writes nothing.
    pub fn hold_reason(self) -> Option<HoldReason> {
        match self {
            Self::Held(reason) => Some(reason),
            Self::LimitReached => None,
        }
    }
}

/// A summary of the guards. It contains no counts, so it changes only when a decision can change.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub hold: Option<Hold>,
    pub breaker: Option<BreakerGate>,
    pub deferral: Option<RetryDeferral>,
    pub is_budget_full: bool,
    pub is_ramp_up_full: bool,
    pub is_concurrency_full: bool,
    /// Set while the starts of the last minute have reached their limit.
    pub next_start_at: Option<Timestamp>,
    /// Whether a first attempt reserves its slots at the poll that offers it.
    pub reserves_slots: bool,
}

impl Gate {
    /// Returns whether a pause or a withdrawal withholds the attempt.
    fn holds_request(&self, request: &AdmissionRequest) -> bool {
        self.hold.is_some_and(|hold| Some(hold) != request.overridden_pause.map(Hold::Paused))
    }

    /// Decides whether the attempt may start at `now`. Returns the probe round if it is admitted as
    /// a probe of an open circuit breaker.
    pub fn decide_admission(
        &self,
        request: &AdmissionRequest,
        now: Timestamp,
    ) -> Result<Option<ProbeRound>, Refusal> {
        if self.holds_request(request) {
            return Err(Refusal::Held(HoldReason::Pause));
        }
        let probe = match (request.stage, &self.breaker) {
            (Stage::Admitted, _) => return Ok(None),
            (Stage::FirstAttempt, Some(breaker)) => breaker.check_first_attempt(now),
            (Stage::Retry { due_at, retries_left, .. }, Some(breaker)) => {
                breaker.check_retry(due_at, retries_left, now)
            }
            (Stage::Retry { due_at, .. }, None)
                if self.deferral.is_some_and(|deferral| deferral.holds_retry(due_at, now)) =>
            {
                Err(HoldReason::Breaker)
            }
            _ => Ok(None),
        };
        let probe = probe.map_err(Refusal::Held)?;
        if self.is_budget_full && matches!(request.stage, Stage::Retry { .. }) {
            return Err(Refusal::Held(HoldReason::Budget));
        }
        // Failed downloads hold their ramp-up slots, so a probe would otherwise never be admitted.
        let passes_ramp_up = !self.is_ramp_up_full || request.holds_ramp_up_slot || probe.is_some();
        let passes_start_rate = self.next_start_at.is_none_or(|start_at| now >= start_at);
        if passes_ramp_up && passes_start_rate && !self.is_concurrency_full {
            Ok(probe)
        } else {
            Err(Refusal::LimitReached)
        }
    }

    /// Returns whether admitting `request` reserves slots, which requires a write.
    pub fn requires_reservation(&self, request: &AdmissionRequest) -> bool {
        match request.stage {
            Stage::FirstAttempt | Stage::OfferedRetry => self.reserves_slots,
            Stage::Retry { .. } => true,
            Stage::Admitted => false,
        }
    }
}
