//! Saved target filters.

use super::action_source_details::ActionSourceDetails;
use super::audit::AuditFields;
use super::ids::{FilterId, SourceId};

#[derive(Debug, Clone)]
pub struct TargetFilterFields {
    pub name: String,
    pub query: String,
    /// The filter's most recent auto-assignment, which may have been deleted.
    pub source_id: Option<SourceId>,
}

#[derive(Debug, Clone)]
pub struct TargetFilter {
    pub id: FilterId,
    pub fields: TargetFilterFields,
    pub auto_assignment: Option<ActionSourceDetails>,
    pub audit: AuditFields,
}
