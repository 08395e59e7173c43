//! Waiting and the current time. In a test with a mock clock, both use that clock.

use super::mock_time::MockTime;
use harrier::domain::time::{self, Timestamp};
use harrier::service::Clock;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(90);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MOCK_CLOCK_STEP: time::Duration = time::Duration::from_millis(500);

/// Calls `probe` until it returns `Some` and returns the value. Panics after a 90 s timeout.
///
/// With a mock clock it does not sleep: it runs the background tasks, and advances the clock in
/// steps of 500 ms if that is not sufficient.
#[track_caller]
pub fn wait_until<T>(description: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let Some(mock_time) = MockTime::get_current() else { return poll_until(description, probe) };
    let (start_time, mut step) = (mock_time.now(), time::Duration::ZERO);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert_before_timeout((mock_time.now() - start_time).to_std(), description);
        mock_time.advance(step);
        step = MOCK_CLOCK_STEP;
    }
}

/// Like [`wait_until`], but always in real time, for processes and threads.
#[track_caller]
pub(super) fn poll_until<T>(description: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let (start_time, mut interval) = (Instant::now(), Duration::from_millis(2));
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert_before_timeout(start_time.elapsed(), description);
        std::thread::sleep(interval);
        interval = (interval * 2).min(MAX_POLL_INTERVAL);
    }
}

#[track_caller]
fn assert_before_timeout(elapsed: Duration, description: &str) {
    assert!(elapsed < TIMEOUT, "timed out after {TIMEOUT:?} waiting for {description}");
}

pub fn get_epoch_millis() -> i64 {
    let mock_now = MockTime::get_current().map(|mock_time| mock_time.now());
    mock_now.unwrap_or_else(|| Clock::new_system().now()).as_millis()
}

/// Returns once `timestamp` has been reached. A mock clock is advanced to it.
pub fn sleep_until(timestamp: i64) {
    let remaining = Timestamp::from_millis(timestamp) - Timestamp::from_millis(get_epoch_millis());
    match MockTime::get_current() {
        Some(mock_time) => mock_time.advance(remaining.max(time::Duration::ZERO)),
        None => std::thread::sleep((remaining + time::MILLISECOND).to_std()),
    }
}
