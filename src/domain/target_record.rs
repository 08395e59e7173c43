//! Targets as operators create and read them. [`super::target`] has their state machine.

use super::audit::AuditFields;
use super::ids::{TargetId, TargetTypeId};
use super::polling::PollingInterval;
use super::target::TargetState;
use super::time::Timestamp;

/// The fields of a target that an operator sets.
#[derive(Debug, Clone)]
pub struct TargetFields {
    pub controller_id: String,
    pub name: String,
    pub description: Option<String>,
    pub group_name: Option<String>,
    pub type_id: Option<TargetTypeId>,
    pub token: String,
}

#[derive(Debug, Clone)]
pub struct NewTarget {
    pub fields: TargetFields,
    pub address: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Target {
    pub id: TargetId,
    pub fields: TargetFields,
    pub type_name: Option<String>,
    /// The polling interval override. `None` unless the service has resolved the overrides.
    pub polling_interval: Option<PollingInterval>,
    pub state: TargetState,
    pub last_seen: LastSeen,
    pub audit: AuditFields,
}

#[derive(Debug, Clone)]
pub struct LastSeen {
    pub polled_at: Option<Timestamp>,
    /// A URI, such as `http://192.0.2.7`.
    pub address: Option<String>,
}
