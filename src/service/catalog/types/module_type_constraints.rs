//! The mandatory and optional module types of a distribution set type.

use super::get_undeleted_type;
use crate::domain::catalog::MAX_MODULE_TYPES_PER_SET_TYPE;
use crate::domain::catalog::types::{ModuleType, SetType};
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::{ModuleTypeId, SetTypeId};
use crate::service::{Actor, App, Result};
use crate::store::Conn;
use crate::store::catalog::types::{self, TypeEntity};
use crate::store::entity::Entity;
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
pub struct ModuleTypeReference {
    pub id: ModuleTypeId,
}

/// Lists the mandatory module types of set type `id` or, if `mandatory` is `false`, the optional
/// module types.
pub fn list_module_types_for_set_type(
    app: &App,
    actor: &Actor,
    id: SetTypeId,
    mandatory: bool,
) -> Result<Vec<ModuleType>> {
    app.read_snapshot(|conn| {
        SetType::get_by_id(conn, actor.tenant, id)?;
        let constraints =
            types::load_module_type_constraints(conn, [id])?.remove(&id).unwrap_or_default();
        let selected = constraints.iter().filter(|constraint| constraint.mandatory == mandatory);
        Ok(ModuleType::load_by_ids(
            conn,
            &selected.map(|constraint| constraint.module_type).collect::<Vec<_>>(),
        )?)
    })
}

pub fn get_module_type_for_set_type(
    app: &App,
    actor: &Actor,
    id: SetTypeId,
    module_type_id: ModuleTypeId,
    mandatory: bool,
) -> Result<ModuleType> {
    let kind = if mandatory { "Mandatory module type" } else { "Optional module type" };
    let module_type = list_module_types_for_set_type(app, actor, id, mandatory)?
        .into_iter()
        .find(|candidate| candidate.id == module_type_id);
    Ok(module_type.ok_or_else(|| {
        DomainError::not_found(kind, format!("{module_type_id} of set type {id}"))
    })?)
}

/// Makes a module type mandatory or optional in a set type, or removes it if `mandatory` is `None`.
pub fn set_module_type_constraint(
    app: &App,
    actor: &Actor,
    id: SetTypeId,
    module_type: ModuleTypeId,
    mandatory: Option<bool>,
) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let set_type = get_undeleted_type::<SetType>(tx.conn, actor, id)?;
        write_module_type_constraint(tx.conn, actor, id, module_type, mandatory)?;
        if SetType::is_in_use(tx.conn, id)? {
            let message = format!(
                "Set type {id} is in use, so its module types are read-only. Create a new type."
            );
            return Err(DomainError::new(ErrorKind::ReadOnly, message).into());
        }
        Ok(SetType::update_type(tx.conn, id, &set_type.attributes, actor.create_stamp())?)
    })
}

pub(super) fn write_module_type_constraint(
    conn: &mut Conn,
    actor: &Actor,
    id: SetTypeId,
    module_type: ModuleTypeId,
    mandatory: Option<bool>,
) -> Result<()> {
    ModuleType::get_by_id(conn, actor.tenant, module_type)?;
    types::set_module_type_constraint(conn, id, module_type, mandatory)?;
    let count = types::load_module_type_constraints(conn, [id])?.values().flatten().count();
    Ok(check_quota("module types per set type", count, MAX_MODULE_TYPES_PER_SET_TYPE)?)
}
