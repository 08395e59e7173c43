//! Key-value metadata of targets, distribution sets and software modules.

use super::database::with_backend;
use super::schema::{module_metadata, set_metadata, target_metadata};
use super::targets::change_queue;
use super::{Conn, Result};
use crate::domain::ids::{DistributionSetId, ModuleId, TargetId};
use diesel::prelude::*;
use std::collections::BTreeMap;

pub type Metadata = BTreeMap<String, MetadataEntry>;

#[derive(Debug, Clone, PartialEq, Queryable)]
pub struct MetadataEntry {
    pub value: String,
    /// Whether the entry is visible to devices. `None` unless the owner is a software module.
    pub target_visible: Option<bool>,
}

#[derive(Debug, Clone, Copy)]
pub enum Owner {
    Target(TargetId),
    Set(DistributionSetId),
    Module(ModuleId),
}

pub fn load_metadata(conn: &mut Conn, owner: Owner) -> Result<Metadata> {
    let pairs: Vec<(String, String)> = match owner {
        Owner::Target(id) => {
            use target_metadata::{key, table, target_id, value};
            table.filter(target_id.eq(id)).select((key, value)).load(conn)?
        }
        Owner::Set(id) => {
            use set_metadata::{key, set_id, table, value};
            table.filter(set_id.eq(id)).select((key, value)).load(conn)?
        }
        Owner::Module(id) => {
            use module_metadata::{key, module_id, table, target_visible, value};
            let query =
                table.filter(module_id.eq(id)).select((key, (value, target_visible.nullable())));
            return Ok(query.load::<(String, MetadataEntry)>(conn)?.into_iter().collect());
        }
    };
    let entries =
        pairs.into_iter().map(|(key, value)| (key, MetadataEntry { value, target_visible: None }));
    Ok(entries.collect())
}

pub fn replace_metadata(conn: &mut Conn, owner: Owner, metadata: Metadata) -> Result<()> {
    /// Replaces the rows of `$table` that match `$is_owned`. `$values` are a row's other columns.
    macro_rules! replace_rows {
        ($table:ident, $is_owned:expr, |$entry:ident| $values:expr) => {{
            diesel::delete($table::table.filter($is_owned)).execute(conn)?;
            let rows: Vec<_> =
                metadata.iter().map(|(key, $entry)| ($is_owned, $table::key.eq(key), $values)).collect();
            if !rows.is_empty() {
                let insert = diesel::insert_into($table::table).values(rows);
                with_backend!(conn => insert.execute(conn))?;
            }
        }};
    }
    match owner {
        Owner::Target(id) => {
            use target_metadata::{target_id, value};
            replace_rows!(target_metadata, target_id.eq(id), |entry| value.eq(&entry.value));
            change_queue::enqueue_targets(conn, [id])?;
        }
        Owner::Set(id) => {
            use set_metadata::{set_id, value};
            replace_rows!(set_metadata, set_id.eq(id), |entry| value.eq(&entry.value));
        }
        Owner::Module(id) => {
            use module_metadata::{module_id, target_visible, value};
            replace_rows!(module_metadata, module_id.eq(id), |entry| (
                value.eq(&entry.value),
                target_visible.eq(entry.target_visible == Some(true))
            ));
        }
    }
    Ok(())
}
