//! The software catalog, and the rules for which modules make a distribution set complete.

pub mod artifact;
pub mod distribution_set;
pub mod software_module;
pub mod types;

use super::error::{DomainError, ErrorKind, check_quota};
use super::ids::{ModuleId, ModuleTypeId};
use super::string_enum::string_enum;
use serde::Serialize;
use utoipa::ToSchema;

pub const MAX_MODULES_PER_SET: usize = 100;
pub const MAX_ARTIFACTS_PER_MODULE: usize = 50;
pub const MAX_MODULE_TYPES_PER_SET_TYPE: usize = 50;
pub const MAX_SET_TYPES_PER_TARGET_TYPE: usize = 50;

string_enum! {
    /// The effect of invalidating a distribution set on its rollouts and actions. Retries are
    /// always disabled.
    #[schema(as = CancelationType)]
    pub enum ActionCancellationType {
        None = "none",
        /// Rollouts are stopped, and cancellation is requested from the devices.
        Soft = "soft",
        /// Rollouts are deleted, and actions end without waiting for the device.
        Force = "force",
    }
}

/// Returns whether `tag` exempts a distribution set from being locked on assignment.
pub fn is_skip_implicit_lock_tag(tag: &str) -> bool {
    tag.replace('_', "-").eq_ignore_ascii_case("skip-implicit-lock")
}

/// A software module type that a distribution set type permits, with its constraints.
#[derive(Debug, Clone, PartialEq)]
pub struct ModuleTypeConstraint {
    pub module_type: ModuleTypeId,
    pub key: String,
    pub mandatory: bool,
    pub capacity: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ModuleRef {
    pub id: ModuleId,
    pub module_type: ModuleTypeId,
    pub complete: bool,
}

/// Returns the reason why a distribution set with `modules` is incomplete, or `None` if it is
/// complete.
pub fn find_incomplete_reason(
    constraints: &[ModuleTypeConstraint],
    modules: &[ModuleRef],
) -> Option<String> {
    let is_unsatisfied = |constraint: &&ModuleTypeConstraint| {
        modules.iter().all(|module_ref| module_ref.module_type != constraint.module_type)
    };
    if let Some(constraint) =
        constraints.iter().filter(|constraint| constraint.mandatory).find(is_unsatisfied)
    {
        return Some(format!("it needs a module of type {}", constraint.key));
    }
    if modules.is_empty() {
        return Some("it needs at least one module".to_owned());
    }
    let incomplete_module = modules.iter().find(|module_ref| !module_ref.complete)?;
    Some(format!("module {} is deleted or needs more artifacts", incomplete_module.id))
}

/// Adds `added_modules` to `modules`. A module that exceeds the `capacity` of its type replaces an
/// existing module of that type.
pub fn merge_modules(
    constraints: &[ModuleTypeConstraint],
    mut modules: Vec<ModuleRef>,
    added_modules: &[ModuleRef],
) -> Result<Vec<ModuleRef>, DomainError> {
    for module in added_modules {
        if modules.contains(module) {
            continue;
        }
        let has_same_type = |other: &ModuleRef| other.module_type == module.module_type;
        let Some(constraint) =
            constraints.iter().find(|constraint| constraint.module_type == module.module_type)
        else {
            let keys: Vec<&str> =
                constraints.iter().map(|constraint| constraint.key.as_str()).collect();
            return Err(DomainError::new(
                ErrorKind::UnsupportedModule,
                format!(
                    "Module {} is incompatible with the set's type, which accepts only modules of type {}.",
                    module.id,
                    keys.join(" or ")
                ),
            ));
        };
        if modules.iter().filter(|module_ref| has_same_type(module_ref)).count()
            >= constraint.capacity
        {
            let replaced_index = modules
                .iter()
                .position(|existing| has_same_type(existing) && !added_modules.contains(existing));
            modules.remove(replaced_index.ok_or_else(|| {
                DomainError::new(
                    ErrorKind::Invalid,
                    format!(
                        "A set can contain at most {} module(s) of type {}; specify fewer modules.",
                        constraint.capacity, constraint.key
                    ),
                )
            })?);
        }
        modules.push(*module);
    }
    check_quota("modules per set", modules.len(), MAX_MODULES_PER_SET)?;
    Ok(modules)
}

/// The size and hashes that identify an artifact's content.
#[derive(Debug, Clone, PartialEq)]
pub struct ContentDigest {
    pub size: u64,
    pub hashes: Hashes,
}

/// The hashes of an artifact, in lower-case hexadecimal.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Hashes {
    pub sha1: String,
    pub md5: String,
    pub sha256: String,
}
