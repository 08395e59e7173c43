//! Automatic, manual and bulk retries, and their policies.

mod bulk;
mod device_protocol;
mod failure_causes;
mod manual;
mod policy;
mod summary_and_preview;
mod timeouts;
