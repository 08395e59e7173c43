//! Performance tests that assert statement counts and query plans instead of timings.

mod bench;
mod bulk;
mod overload;
mod query_plans;
mod status_counters;
