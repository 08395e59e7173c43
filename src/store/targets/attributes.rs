//! Target attributes, as reported by devices.

use crate::domain::attributes::Attributes;
use crate::domain::ids::TargetId;
use crate::store::schema::attributes;
use crate::store::sql::bulk::{self, row};
use crate::store::sql::in_list::InListMethods;
use crate::store::{Conn, Result};
use diesel::prelude::*;

row! {
    struct AttributeRow in attributes, keys = 2 {
        target_id: TargetId,
        key: String,
        value: String,
    }
}

pub fn load_attributes(conn: &mut Conn, target: TargetId) -> Result<Attributes> {
    let rows = attributes::table.filter(attributes::target_id.in_list([target]));
    Ok(rows
        .select((attributes::key, attributes::value))
        .load::<(String, String)>(conn)?
        .into_iter()
        .collect())
}

pub fn replace_attributes(conn: &mut Conn, target_id: TargetId, values: Attributes) -> Result<()> {
    diesel::delete(attributes::table.filter(attributes::target_id.eq(target_id))).execute(conn)?;
    let rows = values.into_iter().map(|(key, value)| AttributeRow { target_id, key, value });
    bulk::insert_rows(conn, &rows.collect::<Vec<_>>())?;
    super::change_queue::enqueue_targets(conn, [target_id])
}
