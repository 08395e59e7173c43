//! The ramp-up, which limits the number of targets that begin until their results are known.

use super::{ActionSource, SourceStatus};
use crate::domain::safety::RampUp;
use serde::Serialize;
use utoipa::ToSchema;

/// The share of verified targets at which the limit grows without waiting for the others.
const VERIFIED_PERCENT: i64 = 90;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct RampUpProgress {
    pub limit: i64,
    /// The targets that are admitted or have begun, without those that released their slot.
    pub begun: i64,
}

impl ActionSource {
    /// Returns `None` if the ramp-up is off.
    pub fn compute_ramp_up_progress(&self) -> Option<RampUpProgress> {
        let initial = self.ramp_up_settings()?.initial;
        Some(RampUpProgress {
            limit: self.safety.ramp_up_limit.map_or(initial, |limit| limit.max(initial)),
            begun: self.counts.begun - self.counts.begun_released,
        })
    }

    pub(super) fn is_ramp_up_full(&self) -> bool {
        self.compute_ramp_up_progress().is_some_and(|progress| progress.begun >= progress.limit)
    }

    pub(super) fn raise_ramp_up_limit(&mut self) {
        while let Some((settings, RampUpProgress { limit, begun })) =
            self.ramp_up_settings().zip(self.compute_ramp_up_progress())
            && begun >= limit
            && self.status != SourceStatus::Paused
            && !self.is_failure_rate_exceeded()
            && (self.counts.begun_verified * 100 >= VERIFIED_PERCENT * begun
                || self.counts.begun_verified + self.counts.count_rate_failures() >= begun)
        {
            self.safety.ramp_up_limit = Some(limit * settings.factor);
        }
    }

    fn ramp_up_settings(&self) -> Option<RampUp> {
        self.safety.settings()?.ramp_up.settings().copied()
    }
}
