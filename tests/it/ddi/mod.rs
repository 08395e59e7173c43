//! Feature tests of the device API.

mod cancellation;
mod confirmation;
mod deployments;
mod download_url;
mod downloads;
mod known_issues;
mod polling;
mod polling_interval;
mod swupdate_replay;
