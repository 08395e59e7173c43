//! Audit fields: the user and time of an entity's creation and last modification.

use super::time::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The username that hawkBit records for changes made by a device.
pub const DEVICE_USERNAME: &str = "CONTROLLER_PLUG_AND_PLAY";
/// The username recorded for automatic changes made by the server.
pub const SYSTEM_USERNAME: &str = "system";
/// The username recorded for changes that the `harrier` CLI makes directly in the database.
pub const CLI_USERNAME: &str = "command-line";

/// The username and timestamp to record for a change.
#[derive(Debug, Clone, Copy)]
pub struct AuditStamp<'a> {
    pub username: &'a str,
    pub timestamp: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditFields {
    pub created_at: Timestamp,
    pub created_by: String,
    pub last_modified_at: Timestamp,
    pub last_modified_by: String,
}

impl AuditFields {
    pub fn new(stamp: AuditStamp<'_>) -> Self {
        Self {
            created_at: stamp.timestamp,
            created_by: stamp.username.to_owned(),
            last_modified_at: stamp.timestamp,
            last_modified_by: stamp.username.to_owned(),
        }
    }

    /// Returns whether a user or a device made the last change, which an import must not overwrite.
    pub fn is_modified_by_user_or_device(&self) -> bool {
        ![SYSTEM_USERNAME, CLI_USERNAME].contains(&self.last_modified_by.as_str())
    }

    pub fn record_modification(&mut self, stamp: AuditStamp<'_>) {
        self.last_modified_at = stamp.timestamp;
        stamp.username.clone_into(&mut self.last_modified_by);
    }
}
