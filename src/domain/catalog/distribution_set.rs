//! Distribution sets.

use super::software_module::SoftwareModule;
use super::{ModuleRef, ModuleTypeConstraint};
use crate::domain::audit::AuditFields;
use crate::domain::ids::{DistributionSetId, SetTypeId};

#[derive(Debug, Clone)]
pub struct DistributionSetFields {
    pub type_id: SetTypeId,
    pub name: String,
    pub version: String,
    pub description: Option<String>,
    pub migration_step: bool,
    pub locked: bool,
    pub deleted: bool,
    pub valid: bool,
}

#[derive(Debug, Clone)]
pub struct DistributionSet {
    pub id: DistributionSetId,
    pub fields: DistributionSetFields,
    pub type_key: String,
    pub type_name: String,
    pub module_type_constraints: Vec<ModuleTypeConstraint>,
    pub modules: Vec<SoftwareModule>,
    pub audit: AuditFields,
}

impl DistributionSet {
    pub fn list_module_refs(&self) -> Vec<ModuleRef> {
        self.modules.iter().map(SoftwareModule::to_module_ref).collect()
    }

    /// Returns the reason why the set is incomplete, or `None` if it is complete.
    pub fn find_incomplete_reason(&self) -> Option<String> {
        super::find_incomplete_reason(&self.module_type_constraints, &self.list_module_refs())
    }
}
