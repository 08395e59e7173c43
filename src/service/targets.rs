//! Creating, reading, changing and deleting targets.

use super::action_sources::rollouts;
use super::bulk_requests::try_map_indexed;
use super::list_query::load_page;
use super::{Actor, App, MAX_ITEMS_PER_REQUEST, Result, generate_random_token};
use crate::domain::attributes::Attributes;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::catalog::types::TargetType;
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::{DistributionSetId, GroupId, SourceId, TagId, TargetTypeId};
use crate::domain::pagination::{ListParams, Page};
use crate::domain::settings::{Settings, WithSettings};
use crate::domain::tag::Tag;
use crate::domain::target::AutoConfirm;
use crate::domain::target_record::{NewTarget, Target, TargetFields};
use crate::domain::time::Timestamp;
use crate::domain::validation;
use crate::store::entity::{Entity, Scope};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::targets::{self, Creator, attributes, last_seen};
use crate::store::{Conn, tenants};
use serde::Deserialize;
use std::collections::{BTreeSet, HashSet};
use utoipa::ToSchema;

/// The `targetType` value that removes the target's type in an update.
const NO_TYPE: TargetTypeId = TargetTypeId(-1);

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetInput {
    /// Required to create a target, and ignored in an update.
    pub controller_id: Option<String>,
    /// Defaults to the controller id.
    pub name: Option<String>,
    pub description: Option<String>,
    /// The target group. Ignored in an update.
    pub group: Option<String>,
    /// The id of a target type. In an update, -1 removes the type.
    pub target_type: Option<TargetTypeId>,
    /// Generated if omitted.
    pub security_token: Option<String>,
    /// A URI, such as `http://192.0.2.7`.
    pub address: Option<String>,
    /// In an update, `true` requests the attributes from the device again.
    pub request_attributes: Option<bool>,
}

impl TargetInput {
    fn validate_fields(&self) -> Result<(), DomainError> {
        self.name.as_deref().map_or(Ok(()), |name| {
            validation::validate_required_text("name", name, validation::MAX_NAME_LENGTH)
        })?;
        validation::validate_optional_text(
            "description",
            self.description.as_deref(),
            validation::MAX_DESCRIPTION_LENGTH,
        )?;
        validation::validate_optional_text(
            "group",
            self.group.as_deref(),
            validation::MAX_GROUP_LENGTH,
        )?;
        validation::validate_optional_text(
            "address",
            self.address.as_deref(),
            validation::MAX_ADDRESS_LENGTH,
        )?;
        if let Some(token) = &self.security_token {
            validation::validate_required_text(
                "securityToken",
                token,
                validation::MAX_TOKEN_LENGTH,
            )?;
        }
        Ok(())
    }

    pub(super) fn into_new_target(self) -> Result<NewTarget, DomainError> {
        self.validate_fields()?;
        let controller_id = self.controller_id.unwrap_or_default();
        validation::validate_controller_id(&controller_id)?;
        let fields = TargetFields {
            name: self.name.unwrap_or_else(|| {
                validation::truncate_text(&controller_id, validation::MAX_NAME_LENGTH)
            }),
            description: self.description,
            group_name: self.group,
            type_id: self.target_type,
            token: self.security_token.unwrap_or_else(generate_random_token),
            controller_id,
        };
        Ok(NewTarget { fields, address: self.address })
    }
}

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
pub struct AutoConfirmInput {
    pub initiator: Option<String>,
    pub remark: Option<String>,
}

impl AutoConfirmInput {
    pub(super) fn into_auto_confirm(
        self,
        activated_at: Timestamp,
    ) -> Result<AutoConfirm, DomainError> {
        validation::validate_optional_text(
            "initiator",
            self.initiator.as_deref(),
            validation::MAX_NAME_LENGTH,
        )?;
        validation::validate_optional_text(
            "remark",
            self.remark.as_deref(),
            validation::MAX_DESCRIPTION_LENGTH,
        )?;
        Ok(AutoConfirm { initiator: self.initiator, remark: self.remark, activated_at })
    }
}

pub fn create_targets(
    app: &App,
    actor: &Actor,
    inputs: Vec<TargetInput>,
) -> Result<WithSettings<Vec<Target>>> {
    check_quota("targets per request", inputs.len(), MAX_ITEMS_PER_REQUEST)?;
    let new_targets = try_map_indexed(inputs, |input| Ok(input.into_new_target()?))?;
    let controller_ids = || new_targets.iter().map(|target| target.fields.controller_id.as_str());
    let conflict_error = |controller_id: &str, problem: &str| {
        DomainError::new(ErrorKind::AlreadyExists, format!("Target {controller_id} {problem}."))
            .with_field("controllerId")
            .into()
    };
    let mut seen = HashSet::new();
    if let Some(controller_id) = controller_ids().find(|controller_id| !seen.insert(*controller_id))
    {
        return Err(conflict_error(controller_id, "is in the request twice"));
    }
    let ids = app.begin_audited(actor).run(|tx| {
        lock_target_types(
            tx.conn,
            actor,
            new_targets.iter().filter_map(|target| target.fields.type_id).collect(),
        )?;
        match targets::find_target_ids(tx.conn, actor.tenant, controller_ids())?.keys().min() {
            Some(controller_id) => Err(conflict_error(controller_id, "already exists")),
            None => Ok(targets::insert_targets(
                tx.conn,
                actor.tenant,
                &new_targets,
                Creator::Operator,
                actor.create_stamp(),
            )?),
        }
    })?;
    app.read_snapshot(|conn| {
        let created =
            Target::load_in_order(conn, &ids.into_iter().map(i64::from).collect::<Vec<_>>())?;
        Ok((created, tenants::load_settings(conn, actor.tenant)?))
    })
}

/// Validates that `types` exist, and takes the tenant lock so that they cannot be deleted before
/// the transaction ends.
fn lock_target_types(conn: &mut Conn, actor: &Actor, types: BTreeSet<TargetTypeId>) -> Result<()> {
    if !types.is_empty() {
        tenants::lock_tenant(conn, actor.tenant)?;
    }
    Ok(types
        .into_iter()
        .try_for_each(|id| TargetType::get_by_id(conn, actor.tenant, id).map(drop))?)
}

/// Sets the last-seen time and polling interval of `targets`, and returns the tenant settings.
fn populate_poll_status(
    app: &App,
    conn: &mut Conn,
    actor: &Actor,
    targets: &mut [Target],
) -> Result<Settings> {
    let (settings, fiql_variables) =
        (tenants::load_settings(conn, actor.tenant)?, actor.load_fiql_variables(conn)?);
    let ids: Vec<_> = targets.iter().map(|target| target.id).collect();
    let intervals =
        targets::find_interval_overrides(conn, &settings.polling, &ids, fiql_variables)?;
    for target in targets {
        app.last_seen.apply_buffered_poll(target.id, &mut target.last_seen);
        target.polling_interval = intervals.get(&target.id).copied();
    }
    Ok(settings)
}

pub fn get_target(app: &App, actor: &Actor, controller_id: &str) -> Result<WithSettings<Target>> {
    app.read_snapshot(|conn| load_target(app, conn, actor, controller_id))
}

fn load_target(
    app: &App,
    conn: &mut Conn,
    actor: &Actor,
    controller_id: &str,
) -> Result<WithSettings<Target>> {
    let mut target = targets::get_target_by_controller_id(conn, actor.tenant, controller_id)?;
    let settings = populate_poll_status(app, conn, actor, std::slice::from_mut(&mut target))?;
    Ok((target, settings))
}

#[derive(Debug, Clone, Copy)]
pub enum TargetScope {
    All,
    Assigned(DistributionSetId),
    Installed(DistributionSetId),
    Tagged(TagId),
    Group(SourceId, GroupId),
}

pub fn list_targets(
    app: &App,
    actor: &Actor,
    target_scope: TargetScope,
    params: &ListParams,
) -> Result<WithSettings<Page<Target>>> {
    app.read_snapshot(|conn| {
        let tenant_scope = Scope::from_tenant(actor.tenant);
        let scope = match target_scope {
            TargetScope::All => tenant_scope,
            TargetScope::Assigned(set) => tenant_scope
                .filter_by_assigned_set(DistributionSet::get_by_id(conn, actor.tenant, set)?.id),
            TargetScope::Installed(set) => tenant_scope
                .filter_by_installed_set(DistributionSet::get_by_id(conn, actor.tenant, set)?.id),
            TargetScope::Tagged(tag) => {
                tenant_scope.filter_by_tag(&Tag::<Target>::get_by_id(conn, actor.tenant, tag)?)
            }
            TargetScope::Group(rollout, group) => {
                let members = rollouts::list_group_target_ids(conn, actor, rollout, group)?;
                tenant_scope.filter_by_ids(members)
            }
        };
        let mut page: Page<Target> = load_page(conn, actor, scope, params)?;
        let settings = populate_poll_status(app, conn, actor, &mut page.items)?;
        Ok((page, settings))
    })
}

pub fn update_target(
    app: &App,
    actor: &Actor,
    controller_id: &str,
    input: TargetInput,
) -> Result<WithSettings<Target>> {
    input.validate_fields()?;
    if input.request_attributes == Some(false) {
        return Err(
            DomainError::invalid_field("requestAttributes", "can only be set to true").into()
        );
    }
    app.begin_audited(actor).run(|tx| {
        let id = targets::get_target_id(tx.conn, actor.tenant, controller_id)?;
        let new_type = input.target_type.map(|id| (id != NO_TYPE).then_some(id));
        lock_target_types(tx.conn, actor, new_type.flatten().into_iter().collect())?;
        tx.update_target(LoadOptions::new(id), &actor.name, |handle| {
            handle.target.state.request_attributes |= input.request_attributes.is_some();
            Ok(())
        })?;
        let old =
            targets::get_target_by_controller_id(tx.conn, actor.tenant, controller_id)?.fields;
        let fields = TargetFields {
            name: input.name.unwrap_or(old.name),
            description: input.description.or(old.description),
            type_id: new_type.unwrap_or(old.type_id),
            token: input.security_token.unwrap_or(old.token),
            ..old
        };
        targets::update_target(tx.conn, id, &fields, actor.create_stamp())?;
        if let Some(address) = &input.address {
            last_seen::set_address(tx.conn, id, address)?;
        }
        load_target(app, tx.conn, actor, controller_id)
    })
}

/// Sets the target's type, or removes it if `type_id` is `None`.
pub fn set_target_type(
    app: &App,
    actor: &Actor,
    controller_id: &str,
    type_id: Option<TargetTypeId>,
) -> Result<()> {
    let input = TargetInput { target_type: type_id.or(Some(NO_TYPE)), ..TargetInput::default() };
    update_target(app, actor, controller_id, input).map(drop)
}

pub fn delete_target(app: &App, actor: &Actor, controller_id: &str) -> Result<()> {
    app.begin_audited(actor).run(|tx| {
        let id = targets::get_target_id(tx.conn, actor.tenant, controller_id)?;
        // Delete the actions explicitly: no foreign key cascades to them, and the counts of their
        // rollouts must be decremented.
        let status = tx.update_target(
            LoadOptions { load_all_threshold: Some(0), ..LoadOptions::new(id) },
            &actor.name,
            |handle| {
                handle.target.delete_all_actions();
                Ok(handle.target.state.status)
            },
        )?;
        // The audit entry copies the controller id from the target's row.
        let tenant = actor.tenant;
        tx.defer_write(move |conn| targets::delete_target(conn, tenant, id, status));
        Ok(())
    })
}

pub fn get_attributes(app: &App, actor: &Actor, controller_id: &str) -> Result<Attributes> {
    app.read_snapshot(|conn| {
        let id = targets::get_target_id(conn, actor.tenant, controller_id)?;
        Ok(attributes::load_attributes(conn, id)?)
    })
}

/// Returns the set whose id `select_set_id` reads from the target, if any.
pub fn find_set_for_target(
    app: &App,
    actor: &Actor,
    controller_id: &str,
    select_set_id: fn(&Target) -> Option<DistributionSetId>,
) -> Result<Option<DistributionSet>> {
    app.read_snapshot(|conn| {
        let set = select_set_id(&targets::get_target_by_controller_id(
            conn,
            actor.tenant,
            controller_id,
        )?);
        Ok(set.map(|set| DistributionSet::get_by_id(conn, actor.tenant, set)).transpose()?)
    })
}

/// Enables auto-confirmation for the target, or disables it if `input` is `None`.
pub fn set_auto_confirm(
    app: &App,
    actor: &Actor,
    controller_id: &str,
    input: Option<AutoConfirmInput>,
) -> Result<()> {
    app.begin_audited(actor).run(|tx| {
        let id = targets::get_target_id(tx.conn, actor.tenant, controller_id)?;
        tx.update_target(LoadOptions::new(id), &actor.name, |handle| {
            let auto_confirm =
                input.map(|input| input.into_auto_confirm(handle.stamp.timestamp)).transpose()?;
            Ok(handle.target.set_auto_confirm(auto_confirm, handle.stamp)?)
        })
    })
}
