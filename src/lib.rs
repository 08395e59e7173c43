//! Harrier, a firmware rollout server. `docs/architecture.md` explains the layers.

pub mod artifacts;
pub mod background;
pub mod cli;
pub mod client;
pub mod domain;
pub mod http;
pub mod importer;
pub mod service;
pub mod simulator;
pub mod store;
pub mod transport;
