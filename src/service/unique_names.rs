//! Validates that the name of an entity is unique.

use super::Result;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::validation;
use crate::store::Conn;
use crate::store::entity::{Entity, NameMatch, Scope};

/// Rejects `name` if it is invalid or an entity in `scope` other than `existing_id` has it. The
/// caller must hold the tenant lock.
pub(super) fn validate_unique_name<E: Entity>(
    conn: &mut Conn,
    scope: Scope,
    name: &str,
    existing_id: Option<E::Id>,
) -> Result<()> {
    validation::validate_required_text("name", name, validation::MAX_NAME_LENGTH)?;
    let matching_ids = E::list_ids_by_name(conn, scope, name, NameMatch::CaseSensitive)?;
    match matching_ids
        .into_iter()
        .map(Into::<i64>::into)
        .find(|id| Some(*id) != existing_id.map(Into::into))
    {
        Some(id) => Err(DomainError::new(
            ErrorKind::AlreadyExists,
            format!("The name {name:?} is already used by id {id}. Choose another name."),
        )
        .with_field("name")
        .into()),
        None => Ok(()),
    }
}
