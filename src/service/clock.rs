//! The time source for domain rules. Each node synchronizes with the database clock, so the
//! nodes' system clocks may differ.

use super::{App, Result};
use crate::domain::time::{Duration, Timestamp};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

/// A handle to a clock. All clones show the same time.
#[derive(Debug, Clone)]
pub struct Clock {
    /// The time of a mock clock before any [`Self::advance`]. `None` selects the system clock.
    mock_start: Option<Timestamp>,
    offset_millis: Arc<AtomicI64>,
}

impl Clock {
    pub fn new_system() -> Self {
        Self { mock_start: None, offset_millis: Arc::default() }
    }

    /// Creates a clock that shows `start` until it is advanced.
    pub fn new_mock(start: Timestamp) -> Self {
        Self { mock_start: Some(start), offset_millis: Arc::default() }
    }

    pub fn now(&self) -> Timestamp {
        let offset = Duration::from_millis(self.offset_millis.load(Ordering::Relaxed));
        self.mock_start.unwrap_or_else(read_system_time) + offset
    }

    pub fn advance(&self, duration: Duration) {
        self.offset_millis.fetch_add(duration.as_millis(), Ordering::Relaxed);
    }
}

fn read_system_time() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_millis(since_epoch.as_millis() as i64)
}

/// Adjusts the clock only by how far the database's time lies outside the query's round trip, so
/// that latency does not shift the clock. A mock clock is left unchanged.
pub fn sync_clock_with_database(app: &App) -> Result<()> {
    let request_time = app.now();
    if app.clock.mock_start.is_none()
        && let Some(database_time) = app.db.query_server_time()?
    {
        let response_time = app.now().max(request_time);
        app.clock.advance(database_time - database_time.clamp(request_time, response_time));
    }
    Ok(())
}
