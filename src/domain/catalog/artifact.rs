//! Artifacts: the files of a software module.

use super::ContentDigest;
use crate::domain::audit::AuditFields;
use crate::domain::ids::{ArtifactId, ModuleId};

#[derive(Debug, Clone)]
pub struct Artifact {
    pub id: ArtifactId,
    pub module: ModuleId,
    pub filename: String,
    pub content: ContentDigest,
    pub audit: AuditFields,
}
