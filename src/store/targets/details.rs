//! Targets with their tags and the names of their installed and assigned distribution sets.

use crate::domain::ids::{TagId, TargetId};
use crate::domain::tag::Tag;
use crate::domain::target_details::TargetDetails;
use crate::domain::target_record::Target;
use crate::store::catalog::distribution_sets;
use crate::store::entity::{Entity, group_by_key};
use crate::store::schema::tagged_targets;
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::ListSchema;
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::HashMap;

impl Entity for TargetDetails {
    type Id = TargetId;
    const DISPLAY_NAME: &'static str = Target::DISPLAY_NAME;
    const LIST_SCHEMA: ListSchema = Target::LIST_SCHEMA;

    fn id(&self) -> TargetId {
        self.target.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[TargetId]) -> Result<Vec<Self>> {
        let targets = Target::load_by_ids(conn, ids)?;
        let get_set_ids = |target: &Target| {
            [target.state.installed.map(|installed| installed.set), target.state.assigned_set]
        };
        let names = distribution_sets::load_set_names(
            conn,
            targets.iter().flat_map(get_set_ids).flatten(),
        )?;
        let query =
            tagged_targets::table.filter(tagged_targets::target_id.in_list(ids.iter().copied()));
        let tag_assignments: Vec<(TargetId, TagId)> =
            query.order(tagged_targets::tag_id).load(conn)?;
        let tag_ids: Vec<TagId> = tag_assignments.iter().map(|(_, tag)| *tag).collect();
        let tags_by_id: HashMap<TagId, Tag> =
            Tag::load_by_ids(conn, &tag_ids)?.into_iter().map(|tag| (tag.id, tag)).collect();
        let mut tags = group_by_key(
            tag_assignments
                .into_iter()
                .filter_map(|(target, tag)| Some((target, tags_by_id.get(&tag)?.clone()))),
        );
        let details = targets.into_iter().map(|target| {
            let [installed_set, assigned_set] =
                get_set_ids(&target).map(|set| Some((set?, names.get(&set?)?.clone())));
            Self {
                installed_set,
                assigned_set,
                tags: tags.remove(&target.id).unwrap_or_default(),
                target,
            }
        });
        Ok(details.collect())
    }
}
