//! Operational features: backups, migrations, the hawkBit import, storage, TLS, monitoring,
//! webhooks and resource limits.

mod background_tasks;
mod backups;
mod client_commands;
mod client_timeouts;
mod copy_to_postgres;
mod file_descriptor_limit;
mod full_disk;
pub mod hawkbit_import;
mod migrations;
mod monitoring;
mod permissions;
mod proxy;
mod s3_storage;
mod tls;
mod webhook_events;
mod webhooks;
