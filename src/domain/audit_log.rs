//! The entries of the audit log.

use super::ids::{ActionId, DistributionSetId, EntryId};
use super::time::Timestamp;
use diesel::Queryable;

#[derive(Debug, Clone)]
pub struct AuditEntryFields {
    pub recorded_at: Timestamp,
    pub user_name: String,
    pub token_name: Option<String>,
    pub address: Option<String>,
    pub operation: String,
    pub path: String,
    pub details: Option<String>,
    pub action_count: i64,
}

#[derive(Debug, Clone, Queryable)]
pub struct AuditEntry {
    pub id: EntryId,
    pub fields: AuditEntryFields,
}

#[derive(Debug, Clone, Queryable)]
pub struct AffectedAction {
    pub action: ActionId,
    pub controller_id: String,
    pub set: DistributionSetId,
}
