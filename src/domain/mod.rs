//! Domain logic. It performs no I/O and reads no clock: the current time and new ids are
//! parameters.

pub mod action;
pub mod action_details;
pub mod action_source;
pub mod action_source_details;
pub mod api_token;
pub mod assignment;
pub mod attributes;
pub mod audit;
pub mod audit_log;
pub mod auth;
pub mod catalog;
pub mod error;
pub mod feedback;
pub mod fiql;
pub mod ids;
pub mod login_throttle;
pub mod maintenance_window;
pub mod pagination;
pub mod poll_instruction;
pub mod poll_state;
pub mod polling;
pub mod retry;
pub mod safety;
mod serialization;
pub mod settings;
pub mod statistics;
pub mod string_enum;
pub mod tag;
pub mod target;
pub mod target_csv;
pub mod target_details;
pub mod target_filter;
pub mod target_record;
pub mod time;
pub mod update_status;
pub mod user;
pub mod validation;
pub mod webhook;
pub mod webhook_event;

#[cfg(test)]
mod test_support;
