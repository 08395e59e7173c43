//! Tags on targets and on sets.

use super::bulk_requests::try_map_indexed;
use super::unique_names::validate_unique_name;
use super::{Actor, App, MAX_ITEMS_PER_REQUEST, Result, unfinished_sources};
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::{DomainError, check_quota};
use crate::domain::ids::{DistributionSetId, TagId, TargetId};
use crate::domain::string_enum::string_enum;
use crate::domain::tag::{Tag, TagFields, Taggable};
use crate::domain::target_record::Target;
use crate::domain::validation;
use crate::store::entity::{Entity, NameMatch, Scope};
use crate::store::{Conn, FiqlVariables, tags, targets};
use serde::Deserialize;
use utoipa::ToSchema;

const MAX_NEW_TAGS: usize = 1000;

type TargetTag = Tag<Target>;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
pub struct TagInput {
    /// Required to create a tag.
    pub name: Option<String>,
    pub description: Option<String>,
    pub colour: Option<String>,
}

string_enum! {
    /// The behaviour if some of the targets do not exist.
    #[derive(Default)]
    pub enum OnNotFound {
        #[default]
        Fail = "FAIL",
        ApplyToFoundAndFail = "ON_WHAT_FOUND_AND_FAIL",
        ApplyToFoundAndSucceed = "ON_WHAT_FOUND_AND_SUCCESS",
    }
}

pub(super) fn validate_tag_fields<On: Taggable>(
    conn: &mut Conn,
    actor: &Actor,
    fields: &TagFields,
    existing_id: Option<TagId>,
) -> Result<()> {
    validation::validate_optional_text(
        "description",
        fields.description.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    validation::validate_optional_text(
        "colour",
        fields.colour.as_deref(),
        validation::MAX_COLOUR_LENGTH,
    )?;
    validate_unique_name::<Tag<On>>(
        conn,
        Scope::from_tenant(actor.tenant),
        &fields.name,
        existing_id,
    )
}

pub fn create_tags<On: Taggable>(
    app: &App,
    actor: &Actor,
    inputs: Vec<TagInput>,
) -> Result<Vec<Tag<On>>> {
    check_quota("tags per request", inputs.len(), MAX_NEW_TAGS)?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let ids = try_map_indexed(inputs, |TagInput { name, description, colour }| {
            let fields = TagFields { name: name.unwrap_or_default(), description, colour };
            validate_tag_fields::<On>(tx.conn, actor, &fields, None)?;
            Ok(tags::insert_tag::<On>(tx.conn, actor.tenant, &fields, actor.create_stamp())?)
        })?;
        Ok(Tag::load_by_ids(tx.conn, &ids)?)
    })
}

pub fn update_tag<On: Taggable>(
    app: &App,
    actor: &Actor,
    id: TagId,
    input: TagInput,
) -> Result<Tag<On>> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let old = Tag::<On>::get_by_id(tx.conn, actor.tenant, id)?.fields;
        let fields = TagFields {
            name: input.name.unwrap_or(old.name.clone()),
            description: input.description.or(old.description),
            colour: input.colour.or(old.colour),
        };
        validate_tag_fields::<On>(tx.conn, actor, &fields, Some(id))?;
        tags::update_tag::<On>(tx.conn, id, &fields, actor.create_stamp())?;
        if fields.name != old.name {
            unfinished_sources::restart_target_scans(tx.conn, actor)?;
        }
        Ok(Tag::get_by_id(tx.conn, actor.tenant, id)?)
    })
}

pub fn delete_tag<On: Taggable>(app: &App, actor: &Actor, id: TagId) -> Result<()> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        Tag::<On>::get_by_id(tx.conn, actor.tenant, id)?;
        Tag::<On>::delete_by_id(tx.conn, id)?;
        unfinished_sources::restart_target_scans(tx.conn, actor)
    })
}

pub fn list_tags_for_target(app: &App, actor: &Actor, controller_id: &str) -> Result<Vec<Tag>> {
    app.read_snapshot(|conn| {
        let target = targets::get_target_id(conn, actor.tenant, controller_id)?;
        Ok(tags::list_owner_tags::<Target>(conn, target)?)
    })
}

/// Assigns `tag` to `sets` atomically, or unassigns it if `is_tagged` is `false`.
pub fn update_set_tagging(
    app: &App,
    actor: &Actor,
    tag: TagId,
    is_tagged: bool,
    sets: Vec<DistributionSetId>,
) -> Result<()> {
    check_quota("sets per request", sets.len(), MAX_ITEMS_PER_REQUEST)?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        Tag::<DistributionSet>::get_by_id(tx.conn, actor.tenant, tag)?;
        let scope = Scope::from_tenant(actor.tenant).filter_by_ids(sets.iter().copied());
        let existing_ids =
            DistributionSet::list_matching_ids(tx.conn, scope, None, FiqlVariables::default())?;
        match sets.iter().find(|set| existing_ids.binary_search(set).is_err()) {
            Some(missing_id) => {
                Err(DomainError::not_found(DistributionSet::DISPLAY_NAME, missing_id).into())
            }
            None => Ok(tags::set_tag_assignments::<DistributionSet>(
                tx.conn,
                tag,
                existing_ids,
                is_tagged,
            )?),
        }
    })
}

/// Assigns `tag` to the targets in `controller_ids`, or unassigns it if `is_tagged` is `false`.
pub fn update_target_tagging(
    app: &App,
    actor: &Actor,
    tag: TagId,
    is_tagged: bool,
    controller_ids: &[String],
    policy: OnNotFound,
) -> Result<()> {
    check_quota("targets per request", controller_ids.len(), MAX_ITEMS_PER_REQUEST)?;
    controller_ids.iter().try_for_each(|id| {
        validation::validate_required_text("controllerId", id, validation::MAX_CONTROLLER_ID_LENGTH)
    })?;
    let lookup_result = app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        TargetTag::get_by_id(tx.conn, actor.tenant, tag)?;
        let existing_ids = targets::find_target_ids(
            tx.conn,
            actor.tenant,
            controller_ids.iter().map(String::as_str),
        )?;
        let missing_id = controller_ids.iter().find(|id| !existing_ids.contains_key(*id));
        let lookup_result =
            missing_id.map_or(Ok(()), |id| Err(DomainError::not_found(Target::DISPLAY_NAME, id)));
        if policy == OnNotFound::Fail {
            lookup_result.clone()?;
        }
        let locked = targets::lock_targets(tx.conn, existing_ids.into_values())?;
        tags::set_tag_assignments::<Target>(tx.conn, tag, locked, is_tagged)?;
        Ok(lookup_result)
    })?;
    Ok(if policy == OnNotFound::ApplyToFoundAndSucceed { Ok(()) } else { lookup_result }?)
}

/// Assigns the tag `name` to the targets in `controller_ids`. Unknown targets are skipped.
pub fn tag_targets(app: &App, actor: &Actor, name: &str, controller_ids: &[String]) -> Result<()> {
    check_quota("targets per request", controller_ids.len(), MAX_ITEMS_PER_REQUEST)?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let existing_ids = targets::find_target_ids(
            tx.conn,
            actor.tenant,
            controller_ids.iter().map(String::as_str),
        )?;
        let locked = targets::lock_targets(tx.conn, existing_ids.into_values())?;
        assign_tag_by_name(tx.conn, actor, name, locked)
    })
}

/// Assigns the tag `name` (case-insensitive) to `targets`, creating it if it does not exist. The
/// caller must hold the tenant lock and the target locks.
pub(super) fn assign_tag_by_name(
    conn: &mut Conn,
    actor: &Actor,
    name: &str,
    targets: Vec<TargetId>,
) -> Result<()> {
    validation::validate_required_text("tag", name, validation::MAX_NAME_LENGTH)?;
    let scope = Scope::from_tenant(actor.tenant);
    let tag =
        match TargetTag::list_ids_by_name(conn, scope, name, NameMatch::CaseInsensitive)?.first() {
            Some(tag) => *tag,
            None => tags::insert_tag::<Target>(
                conn,
                actor.tenant,
                &TagFields { name: name.into(), description: None, colour: None },
                actor.create_stamp(),
            )?,
        };
    Ok(tags::set_tag_assignments::<Target>(conn, tag, targets, true)?)
}
