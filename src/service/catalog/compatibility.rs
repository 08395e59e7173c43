//! Validates that targets are compatible with a distribution set.

use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::TargetId;
use crate::domain::target_record::Target;
use crate::service::Result;
use crate::store::Conn;
use crate::store::catalog::types;
use crate::store::entity::Entity;

/// Fails if the type of any of `targets` is incompatible with the type of `set`. The caller must
/// hold the tenant lock, which a change of a target's type also takes.
pub(in crate::service) fn validate_compatibility(
    conn: &mut Conn,
    set: &DistributionSet,
    targets: &[TargetId],
) -> Result<()> {
    let Some(incompatible_id) =
        types::find_incompatible_targets(conn, set.id, targets)?.into_iter().next()
    else {
        return Ok(());
    };
    Target::load_by_ids(conn, &[incompatible_id])?.pop().map_or(Ok(()), |target| {
        let message = format!(
            "Target {} has the type {}, which is incompatible with set type {}. Omit the target, or \
             make the two types compatible.",
            target.fields.controller_id,
            target.type_name.unwrap_or_default(),
            set.type_key
        );
        Err(DomainError::new(ErrorKind::IncompatibleType, message).into())
    })
}
