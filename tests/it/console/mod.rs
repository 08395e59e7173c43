//! Console tests over plain HTTP. Tests that require JavaScript are in the `browser` module.

pub mod client;
pub mod fixture;

mod actions;
mod body_limits;
mod containment;
mod csv_import;
mod forms;
mod lists;
mod rollouts;
mod safety;
mod security;
mod sessions;
mod settings;
mod targets;
mod validation;
