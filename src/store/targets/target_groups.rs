//! Target groups. A group has no table; it is a value of the column `targets.group_name`.

use super::change_queue;
use crate::domain::audit::AuditStamp;
use crate::domain::ids::{TargetId, TenantId};
use crate::store::schema::targets;
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::type_mapping::audit_columns;
use crate::store::{Conn, Result};
use diesel::prelude::*;

pub fn list_group_names(conn: &mut Conn, tenant: TenantId) -> Result<Vec<String>> {
    // `+ 0` prevents the planner from using the `tenant_id` index.
    let names =
        targets::table.filter((targets::tenant_id + 0).eq(tenant)).select(targets::group_name);
    let names = names.distinct().order(targets::group_name).load::<Option<String>>(conn)?;
    Ok(names.into_iter().flatten().collect())
}

/// Sets the group of the targets `ids` to `group`. The caller must have locked the targets.
pub fn set_target_group(
    conn: &mut Conn,
    ids: Vec<TargetId>,
    group: Option<&str>,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let changes = (targets::group_name.eq(group), audit_columns!(targets, modified stamp));
    let rows = targets::table.filter(targets::id.in_list(ids.iter().copied()));
    diesel::update(rows).set(changes).execute(conn)?;
    change_queue::enqueue_targets(conn, ids)
}
