//! The distribution set types that are compatible with a target type.

use crate::domain::catalog::MAX_SET_TYPES_PER_TARGET_TYPE;
use crate::domain::catalog::types::{SetType, TargetType};
use crate::domain::error::check_quota;
use crate::domain::ids::{SetTypeId, TargetTypeId};
use crate::service::{Actor, App, Result, unfinished_sources};
use crate::store::Conn;
use crate::store::catalog::types::{self, TypeEntity};
use crate::store::entity::Entity;
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
pub struct SetTypeReference {
    pub id: SetTypeId,
}

pub fn list_compatible_set_types(
    app: &App,
    actor: &Actor,
    id: TargetTypeId,
) -> Result<Vec<SetType>> {
    app.read_snapshot(|conn| {
        TargetType::get_by_id(conn, actor.tenant, id)?;
        let ids = types::list_compatible_set_types(conn, id)?;
        Ok(SetType::load_by_ids(conn, &ids)?)
    })
}

/// Marks `set_types` as compatible or incompatible with target type `id`.
pub fn set_type_compatibility(
    app: &App,
    actor: &Actor,
    id: TargetTypeId,
    set_types: &[SetTypeReference],
    compatible: bool,
) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let target_type = TargetType::get_by_id(tx.conn, actor.tenant, id)?;
        write_type_compatibility(tx.conn, actor, id, set_types, compatible)?;
        unfinished_sources::restart_target_scans(tx.conn, actor)?;
        Ok(TargetType::update_type(tx.conn, id, &target_type.attributes, actor.create_stamp())?)
    })
}

pub(super) fn write_type_compatibility(
    conn: &mut Conn,
    actor: &Actor,
    id: TargetTypeId,
    set_types: &[SetTypeReference],
    compatible: bool,
) -> Result<()> {
    let check_count =
        |count| check_quota("set types per target type", count, MAX_SET_TYPES_PER_TARGET_TYPE);
    check_count(set_types.len())?;
    for set_type in set_types {
        SetType::get_by_id(conn, actor.tenant, set_type.id)?;
        types::set_compatibility(conn, id, set_type.id, compatible)?;
    }
    Ok(check_count(types::list_compatible_set_types(conn, id)?.len())?)
}
