//! Login throttling against password guessing.

use super::error::{DomainError, ErrorKind};
use super::time::{Duration, Timestamp};

/// The number of failed logins at which throttling starts.
const THROTTLE_THRESHOLD: u32 = 5;
const MAX_DELAY: Duration = Duration::from_secs(30);
const FAILURE_EXPIRY: Duration = Duration::from_mins(15);

/// Recent failed logins for one user from one address. A successful login does not reset the count,
/// or a frequent client would keep resetting it for an attacker behind the same proxy.
#[derive(Debug, Clone, Copy, Default)]
pub struct FailedLogins {
    count: u32,
    last_failure_at: Timestamp,
}

impl FailedLogins {
    pub fn check_throttle(&self, now: Timestamp) -> Result<(), DomainError> {
        let Some(excess_count) = self.count.checked_sub(THROTTLE_THRESHOLD) else { return Ok(()) };
        let remaining_delay = self.last_failure_at
            + Duration::from_secs(1 << excess_count.min(10)).min(MAX_DELAY)
            - now;
        if remaining_delay <= Duration::ZERO || now < self.last_failure_at {
            return Ok(());
        }
        let seconds = remaining_delay.as_secs_ceil();
        Err(DomainError::new(
            ErrorKind::Throttled(seconds),
            format!("Too many failed logins. Try again in {seconds} s."),
        ))
    }

    pub fn record_failure(&mut self, now: Timestamp) {
        *self =
            Self { count: self.count_recent_failures(now).saturating_add(1), last_failure_at: now };
    }

    /// Returns the failure count, or 0 if `FAILURE_EXPIRY` has elapsed since the last failure.
    pub fn count_recent_failures(&self, now: Timestamp) -> u32 {
        if now < self.last_failure_at + FAILURE_EXPIRY { self.count } else { 0 }
    }
}

#[cfg(test)]
mod tests;
