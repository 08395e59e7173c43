//! End-to-end tests of the server process and its integration with external programs.
//!
//! Tests that need an external program are `#[ignore]`d, and fail if the program is missing.

mod board;
mod log_redaction;
mod monitoring;
mod postgres;
mod readme;
mod schemathesis;
mod shutdown;
mod startup;
mod swupdate;
mod swupdate_reboots;
