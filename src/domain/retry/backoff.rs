//! Retry backoff. The delays are deterministic and must not change between releases.

use crate::domain::ids::ActionId;
use crate::domain::string_enum::string_enum;
use crate::domain::time::{Duration, MILLISECOND, SECOND};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use utoipa::ToSchema;

string_enum! {
    pub enum BackoffType {
        Fixed = "fixed",
        Exponential = "exponential",
    }
}

string_enum! {
    pub enum Jitter {
        Full = "full",
        Equal = "equal",
        Decorrelated = "decorrelated",
        None = "none",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DelayPolicy {
    #[serde(rename = "type")]
    pub backoff_type: BackoffType,
    pub initial_delay_seconds: i64,
    pub max_delay_seconds: i64,
    pub multiplier: f64,
    pub jitter: Jitter,
}

impl DelayPolicy {
    /// Returns the delay before automatic retry `retry_number` (1-based) of `action_id`.
    pub fn compute_delay(&self, action_id: ActionId, retry_number: u32) -> Duration {
        sample_uniform(action_id.0, retry_number.into(), self.compute_delay_range(retry_number))
    }

    pub fn compute_delay_range(&self, retry_number: u32) -> RangeInclusive<Duration> {
        let base_delay = self.compute_base_delay(if self.jitter == Jitter::Decorrelated {
            retry_number - 1
        } else {
            retry_number
        });
        match self.jitter {
            Jitter::None => base_delay..=base_delay,
            Jitter::Full => Duration::ZERO..=base_delay,
            Jitter::Equal => (base_delay + MILLISECOND) / 2..=base_delay,
            Jitter::Decorrelated => {
                self.compute_base_delay(0)..=(3 * base_delay).min(self.max_delay_seconds * SECOND)
            }
        }
    }

    fn compute_base_delay(&self, retry_number: u32) -> Duration {
        let initial_delay = self.initial_delay_seconds * SECOND;
        if self.backoff_type == BackoffType::Fixed {
            return initial_delay;
        }
        let scaled_delay = initial_delay.as_millis() as f64
            * compute_power(self.multiplier, retry_number.saturating_sub(1));
        // The cast saturates, and adding 0.5 rounds to the nearest integer.
        Duration::from_millis((scaled_delay + 0.5) as i64).min(self.max_delay_seconds * SECOND)
    }
}

/// Computes `base` to the power of `exponent`. `f64::powi` is avoided because its rounding varies
/// between platforms and compilers.
fn compute_power(mut base: f64, mut exponent: u32) -> f64 {
    let mut product = 1.0;
    while exponent > 0 {
        if exponent & 1 == 1 {
            product *= base;
        }
        base *= base;
        exponent >>= 1;
    }
    product
}

/// Returns a uniformly distributed value in `range` that depends only on `seed` and `step`.
pub fn sample_uniform(seed: i64, step: i64, range: RangeInclusive<Duration>) -> Duration {
    let bits = mix_bits(mix_bits(seed.cast_unsigned()).wrapping_add(step.cast_unsigned()));
    let range_length = (*range.end() - *range.start()).as_millis().unsigned_abs() + 1;
    let offset = (u128::from(bits) * u128::from(range_length)) >> 64;
    *range.start() + Duration::from_millis(offset as i64)
}

/// Applies one step of SplitMix64 to `value`.
fn mix_bits(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests;
