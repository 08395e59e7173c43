//! Software module types, distribution set types and target types.

use crate::domain::audit::AuditFields;
use crate::domain::ids::{ModuleTypeId, SetTypeId, TargetTypeId};
use diesel::Queryable;
use serde::Deserialize;

/// The attributes common to software module, distribution set and target types.
#[derive(Debug, Clone, Default, Queryable, Deserialize)]
#[serde(default)]
pub struct TypeAttributes {
    pub key: String,
    pub name: String,
    pub description: Option<String>,
    pub colour: Option<String>,
    pub deleted: bool,
}

#[derive(Debug, Clone, Queryable)]
pub struct ModuleType {
    pub id: ModuleTypeId,
    pub attributes: TypeAttributes,
    pub audit: AuditFields,
    pub min_artifacts: i32,
    pub max_assignments: i32,
}

#[derive(Debug, Clone, Queryable)]
pub struct SetType {
    pub id: SetTypeId,
    pub attributes: TypeAttributes,
    pub audit: AuditFields,
}

#[derive(Debug, Clone, Queryable)]
pub struct TargetType {
    pub id: TargetTypeId,
    pub attributes: TypeAttributes,
    pub audit: AuditFields,
}

#[derive(Debug, Clone, Copy)]
pub struct ModuleTypeLimits {
    /// The minimum number of artifacts of a complete module.
    pub min_artifacts: i32,
    /// The maximum number of modules of the type in one distribution set.
    pub max_assignments: i32,
}
