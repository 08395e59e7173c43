//! The state behind the gates: action sources, and the circuit breakers of direct assignments.

use super::admission::{AdmissionRequest, Gate, GateKey, Hold, Refusal, Stage};
use super::{ActionSource, ActionSources};
use crate::domain::action::{Action, Permit};
use crate::domain::ids::DistributionSetId;
use crate::domain::retry::budget::BreakerSettings;
use crate::domain::retry::circuit_breaker::{BreakerEvent, BreakerGate, BreakerState};
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The circuit breaker that all direct assignments of one set share. It is stored as JSON, so
/// changing a serialized field name requires a migration.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SetBreaker {
    /// The settings of the action that reported last while the breaker was closed.
    settings: Option<BreakerSettings>,
    pub state: BreakerState,
}

pub type SetBreakers = BTreeMap<DistributionSetId, SetBreaker>;

impl SetBreaker {
    pub fn compute_gate(&self) -> Gate {
        let breaker = self.settings.and_then(|settings| self.state.compute_gate(&settings, false));
        Gate { breaker, deferral: self.state.deferral, ..Gate::default() }
    }

    pub fn record_event(&mut self, settings: BreakerSettings, event: BreakerEvent, now: Timestamp) {
        let settings =
            self.settings.filter(|_| self.state.opened_at().is_some()).unwrap_or(settings);
        self.state.record_event(self.settings.insert(settings), event, now);
    }
}

impl ActionSource {
    pub fn compute_gate(&self) -> Gate {
        let counts = &self.counts;
        let is_withdrawing = self.is_withdrawn() && (self.cursor.is_some() || counts.running > 0);
        let hold = (is_withdrawing || self.safety.exclusions.has_pending_chunks())
            .then_some(Hold::Withdrawing)
            .or(self.current_pause().map(|pause| Hold::Paused(pause.started_at)));
        if self.has_ended() && counts.running == 0 {
            return Gate { hold, ..Gate::default() };
        }
        let has_first_attempts =
            counts.count_unresolved_actions() > counts.scheduled + counts.retrying;
        let breaker = self
            .breaker_settings()
            .and_then(|settings| self.breaker.compute_gate(&settings, has_first_attempts));
        let safety = self.safety.settings();
        Gate {
            hold,
            breaker,
            deferral: self.breaker.deferral,
            is_budget_full: self
                .compute_budget_limit()
                .is_some_and(|limit| counts.in_flight >= limit),
            is_ramp_up_full: self.is_ramp_up_full(),
            is_concurrency_full: safety
                .and_then(|safety| safety.max_concurrent)
                .is_some_and(|limit| counts.concurrent >= limit),
            next_start_at: safety.and_then(|safety| {
                self.safety.recent_starts.compute_next_start(safety.max_starts_per_minute?)
            }),
            reserves_slots: safety.is_some()
                || !self.safety.exclusions.queries.is_empty()
                || breaker.as_ref().is_some_and(BreakerGate::holds_first_attempts),
        }
    }
}

/// The locked guards of the loaded actions.
pub struct Guards<'a> {
    pub sources: &'a mut ActionSources,
    pub set_breakers: &'a mut SetBreakers,
}

impl Guards<'_> {
    pub fn compute_gate(&self, request: Option<AdmissionRequest>) -> Gate {
        let gate = match request.and_then(|request| request.gate_key()) {
            Some(GateKey::Source(id)) => self.sources.0.get(&id).map(ActionSource::compute_gate),
            Some(GateKey::Set(id)) => self.set_breakers.get(&id).map(SetBreaker::compute_gate),
            None => None,
        };
        gate.unwrap_or_default()
    }

    /// Decides on the current or pending attempt of `action`, and records its start if admitted.
    pub fn try_admit_attempt(
        &mut self,
        action: &Action,
        now: Timestamp,
    ) -> Result<Option<Permit>, Refusal> {
        let Some(request) = AdmissionRequest::from_action(action) else { return Ok(None) };
        let gate = self.compute_gate(Some(request));
        let probe = gate.decide_admission(&request, now)?;
        let mut permit = Permit {
            reserves_slots: gate.requires_reservation(&request),
            probe,
            ..Permit::default()
        };
        let retries_left = match request.stage {
            Stage::Retry { retries_left, .. } => Some(retries_left),
            _ => None,
        };
        let (breaker, settings) = match self.sources.find_by_origin_mut(action.origin) {
            Some(source) => {
                permit.holds_budget_slot =
                    retries_left.is_some() && source.compute_budget_limit().is_some();
                permit.limits = source.safety.build_action_limits();
                if permit.reserves_slots {
                    source.safety.record_start(now);
                }
                let settings = source.breaker_settings();
                (&mut source.breaker, settings)
            }
            None => {
                let breaker = self.set_breakers.entry(action.spec.set).or_default();
                (&mut breaker.state, breaker.settings.or(action.resolve_set_breaker()))
            }
        };
        if let Some(settings) = settings {
            if let Some(round) = probe {
                breaker.record_probe(&settings, round, retries_left, now);
            }
            if action.current_attempt().is_none_or(|attempt| attempt.sequence.is_none()) {
                permit.sequence = breaker.record_start(&settings, !action.has_failed());
            }
        }
        Ok(Some(permit))
    }
}
