//! Answers a poll from the state in the target's row and the gate of its action.

use super::action::spec::HandlingType;
use super::action::verification::PollCheck;
use super::action_source::admission::{AdmissionRequest, Gate, Refusal, Stage};
use super::poll_instruction::{MAX_SLEEP_WHILE_RETRYABLE, PollInstruction};
use super::settings::Settings;
use super::time::{Duration, Timestamp};

/// What a poll reads from the target's row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PollState {
    pub instruction: Option<PollInstruction>,
    /// Set if a guard can withhold `instruction`.
    pub request: Option<AdmissionRequest>,
    pub check: PollCheck,
}

/// What a poll tells the device.
#[derive(Debug, Clone, PartialEq)]
pub struct PollResponse {
    pub instruction: Option<PollInstruction>,
    check: PollCheck,
}

impl PollState {
    /// Returns whether a poll at `now` changes an action, and must therefore lock the target.
    pub fn requires_update(&self, gate: &Gate, now: Timestamp) -> bool {
        self.check.is_due(now) || self.is_instruction_outdated(gate, now)
    }

    pub fn is_instruction_outdated(&self, gate: &Gate, now: Timestamp) -> bool {
        let is_outdated =
            || self.instruction.as_ref().is_some_and(|instruction| instruction.is_outdated(now));
        let Some(request) = &self.request else { return is_outdated() };
        match (request.stage, gate.decide_admission(request, now)) {
            (Stage::Retry { held_by, .. }, Err(refusal)) => {
                is_outdated() && refusal.hold_reason() != held_by
            }
            (Stage::Retry { .. }, Ok(_)) => is_outdated(),
            (_, Err(_)) => false,
            (_, Ok(_)) => gate.requires_reservation(request) || is_outdated(),
        }
    }

    /// Withholds the instruction if `gate` refuses it.
    pub fn into_response(self, gate: &Gate, now: Timestamp) -> PollResponse {
        let decided_at = match self.instruction {
            Some(PollInstruction::Wait { until }) => until.max(now),
            _ => now,
        };
        let refusal =
            self.request.and_then(|request| gate.decide_admission(&request, decided_at).err());
        let instruction = match (refusal, self.instruction) {
            (None, instruction) | (Some(_), instruction @ Some(PollInstruction::Held)) => {
                instruction
            }
            // A poll at the due time would only be refused.
            (Some(Refusal::Held(_)), Some(PollInstruction::Wait { until })) => {
                Some(PollInstruction::Wait { until: until.max(now + MAX_SLEEP_WHILE_RETRYABLE) })
            }
            (Some(_), _) => None,
        };
        PollResponse { instruction, check: self.check }
    }
}

impl PollResponse {
    /// Returns the time until the device's next poll, which is at most `interval`.
    pub fn compute_sleep_duration(
        &self,
        interval: Duration,
        settings: &Settings,
        now: Timestamp,
    ) -> Duration {
        let is_installing = || match &self.instruction {
            Some(PollInstruction::Install { action, schedule, .. }) => {
                schedule.compute_instructions(*action, now).update == HandlingType::Forced
            }
            _ => false,
        };
        let limits = [
            self.check.max_sleep,
            self.check.max_install_sleep.filter(|_| is_installing()),
            self.check.due_at.filter(|due_at| *due_at > now).map(|due_at| due_at - now),
        ];
        let interval = limits.into_iter().flatten().fold(interval, Duration::min);
        PollInstruction::compute_sleep_duration(self.instruction.as_ref(), interval, settings, now)
    }

    /// Returns whether a verification needs the target's attributes again.
    pub fn requests_attributes(&self, now: Timestamp) -> bool {
        self.check.request_attributes_at.is_some_and(|request_at| request_at <= now)
    }
}
