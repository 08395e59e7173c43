//! Feature tests of the management API.

mod action_cleanup;
mod actions;
mod assignments;
mod catalog;
mod idempotency;
mod invalidation;
mod metadata;
mod monitoring;
mod openapi;
mod queries;
mod route_coverage;
mod settings;
mod tags;
mod targets;
mod type_compatibility;
mod uploads;
mod validation;
