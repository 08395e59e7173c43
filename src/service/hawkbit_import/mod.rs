//! Imports a tenant's data from hawkBit. Every operation is idempotent, and none overwrites data
//! that a user or device has modified in Harrier.

pub mod catalog;
pub mod target_filters;
pub mod targets;

use super::{Actor, Result};
use crate::domain::ids::TagId;
use crate::domain::tag::{Tag, TagFields, Taggable};
use crate::store::entity::{Entity, NameMatch, Scope};
use crate::store::{Conn, tags};

/// The stored entity, and whether the import skipped it because it was modified in Harrier.
#[derive(Debug, Clone)]
pub struct ImportedEntity<T> {
    pub item: T,
    pub is_locally_modified: bool,
}

fn find_entity_by_name<E: Entity>(conn: &mut Conn, scope: Scope, name: &str) -> Result<Option<E>> {
    let ids = E::list_ids_by_name(conn, scope, name, NameMatch::CaseSensitive)?;
    Ok(E::load_by_ids(conn, &ids)?.pop())
}

fn upsert_tag<On: Taggable>(conn: &mut Conn, actor: &Actor, fields: &TagFields) -> Result<Tag<On>> {
    let existing =
        find_entity_by_name::<Tag<On>>(conn, Scope::from_tenant(actor.tenant), &fields.name)?;
    super::tags::validate_tag_fields::<On>(
        conn,
        actor,
        fields,
        existing.as_ref().map(|tag| tag.id),
    )?;
    let id = match existing {
        Some(tag) if tag.audit.is_modified_by_user_or_device() => tag.id,
        Some(tag) => {
            tags::update_tag::<On>(conn, tag.id, fields, actor.create_stamp()).map(|()| tag.id)?
        }
        None => tags::insert_tag::<On>(conn, actor.tenant, fields, actor.create_stamp())?,
    };
    Ok(Tag::get_by_id(conn, actor.tenant, id)?)
}

/// Replaces the tags of `owner` with `tag_ids`.
fn replace_tags<On: Taggable>(conn: &mut Conn, owner: On::Id, tag_ids: &[TagId]) -> Result<()> {
    let current_ids: Vec<TagId> =
        tags::list_owner_tags::<On>(conn, owner)?.iter().map(Tag::id).collect();
    let removed = current_ids.iter().filter(|tag| !tag_ids.contains(tag)).map(|tag| (*tag, false));
    let added = tag_ids.iter().filter(|tag| !current_ids.contains(tag)).map(|tag| (*tag, true));
    Ok(removed.chain(added).try_for_each(|(tag, is_tagged)| {
        tags::set_tag_assignments::<On>(conn, tag, vec![owner], is_tagged)
    })?)
}
