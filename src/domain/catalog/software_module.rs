//! Software modules.

use super::ModuleRef;
use super::artifact::Artifact;
use crate::domain::audit::AuditFields;
use crate::domain::ids::{ModuleId, ModuleTypeId};

#[derive(Debug, Clone)]
pub struct SoftwareModuleFields {
    pub type_id: ModuleTypeId,
    pub name: String,
    pub version: String,
    pub description: Option<String>,
    pub vendor: Option<String>,
    pub locked: bool,
    pub deleted: bool,
}

#[derive(Debug, Clone)]
pub struct SoftwareModule {
    pub id: ModuleId,
    pub fields: SoftwareModuleFields,
    pub type_key: String,
    pub type_name: String,
    pub complete: bool,
    pub artifacts: Vec<Artifact>,
    /// Deleted artifacts whose files are retained for ongoing deployments.
    pub retained_artifacts: Vec<Artifact>,
    /// The metadata entries that are visible to devices.
    pub visible_metadata: Vec<(String, String)>,
    pub audit: AuditFields,
}

impl SoftwareModule {
    pub fn to_module_ref(&self) -> ModuleRef {
        ModuleRef {
            id: self.id,
            module_type: self.fields.type_id,
            // A new deployment must not include a deleted artifact.
            complete: self.complete
                && !self.fields.deleted
                && (self.retained_artifacts.is_empty() || !self.artifacts.is_empty()),
        }
    }

    /// Returns the artifacts to list in a deployment. Retained artifacts are returned only if the
    /// module has no other artifacts, since those may be their replacements.
    pub fn get_deployment_artifacts(&self) -> &[Artifact] {
        if self.artifacts.is_empty() { &self.retained_artifacts } else { &self.artifacts }
    }

    pub fn list_downloadable_artifacts(&self) -> Vec<Artifact> {
        let listed = self.artifacts.iter().filter(|_| !self.fields.deleted);
        listed.chain(&self.retained_artifacts).cloned().collect()
    }
}
