//! Users, sessions, API tokens and the audit log.

pub mod audit_log;
pub mod sessions;
pub mod tokens;
pub mod users;
