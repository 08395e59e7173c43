//! Counts and aggregate queries over targets, actions and attempts.

pub mod overview;
pub mod retries;
pub mod retry_gauges;
pub mod status_counters;
