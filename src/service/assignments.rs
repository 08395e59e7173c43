//! Assignment of distribution sets to targets.

use super::bulk_requests::try_map_indexed;
use super::catalog::{compatibility, distribution_sets};
use super::idempotency::IdempotencyKey;
use super::{Actor, App, MAX_ITEMS_PER_REQUEST, Result};
use crate::domain::action::spec::{ActionSpec, ActionType, InstallSchedule, MAX_WEIGHT};
use crate::domain::assignment::Assignment;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::{DomainError, ErrorKind, check_quota, validate_range};
use crate::domain::ids::{ActionId, DistributionSetId, TenantId};
use crate::domain::maintenance_window::{MaintenanceWindow, WindowSpec};
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::policy::{PolicyInput, RetryPolicy};
use crate::domain::retry::{PolicySource, SharedPolicy};
use crate::domain::safety::Safety;
use crate::domain::settings::Settings;
use crate::domain::time::Timestamp;
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{Conn, retry_policies, targets, tenants};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use utoipa::ToSchema;

/// Options that control how a distribution set is installed.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AssignmentOptions {
    /// The action type. Auto-assignments use the key `actionType`.
    #[serde(rename = "type", alias = "actionType")]
    pub force_type: Option<ActionType>,
    /// The time at which a `timeforced` action becomes forced, in epoch milliseconds.
    pub forcetime: Option<Timestamp>,
    /// 0 to 1000. The active action with the highest weight is offered first.
    pub weight: Option<i32>,
    /// Applies only while `user.confirmation.flow.enabled` is `true`, and then defaults to `true`.
    pub confirmation_required: Option<bool>,
    pub maintenance_window: Option<WindowSpec>,
    pub retry: Option<PolicyInput>,
    /// Installs the set even if the target already has it. Not allowed for auto-assignments.
    pub reinstall: Option<bool>,
    /// Contains a bad release. Only for rollouts and auto-assignments, where it defaults to the
    /// setting `rollout.safety.default`.
    pub safety: Option<BoolOr<Safety>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AssignmentRequest {
    pub controller_id: String,
    pub set: DistributionSetId,
    pub options: AssignmentOptions,
}

#[derive(Debug, Clone, Copy)]
pub struct AssignmentMode {
    /// Records the set as installed, without offering it to the device.
    pub offline: bool,
    pub skip_unknown_targets: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AssignmentOutcome {
    /// Each new action, with its target's controller id.
    pub actions: Vec<(ActionId, String)>,
    pub already_assigned: usize,
}

/// Applies `requests` atomically: if any is rejected, none is applied. `required_set` must be
/// assignable even if `requests` is empty.
pub fn assign_sets(
    app: &App,
    actor: &Actor,
    required_set: Option<DistributionSetId>,
    requests: Vec<AssignmentRequest>,
    mode: AssignmentMode,
    key: Option<&IdempotencyKey>,
) -> Result<AssignmentOutcome> {
    check_quota("assignments per request", requests.len(), MAX_ITEMS_PER_REQUEST)?;
    let requests = deduplicate_requests(requests)?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run_idempotent(key, |tx| {
        let settings = tenants::load_settings(tx.conn, actor.tenant)?;
        let ids = targets::find_target_ids(
            tx.conn,
            actor.tenant,
            requests.iter().map(|request| request.controller_id.as_str()),
        )?;
        let mut planner = AssignmentPlanner {
            conn: tx.conn,
            actor,
            settings: &settings,
            sets: HashMap::new(),
            previous: None,
        };
        required_set.map(|set| planner.get_or_lock_set(set)).transpose()?;
        let assignments =
            try_map_indexed(requests, |AssignmentRequest { controller_id, set, options }| {
                let assignment = planner.plan_assignment(set, options)?;
                match ids.get(&controller_id) {
                    Some(target) => Ok(Some((*target, controller_id, assignment))),
                    None if mode.skip_unknown_targets => Ok(None),
                    None => Err(DomainError::not_found("Target", controller_id).into()),
                }
            })?;
        let assignments: Vec<_> = assignments.into_iter().flatten().collect();
        for set in planner.sets.into_values() {
            let target_ids =
                assignments.iter().filter(|(.., assignment)| assignment.spec.set == set.id);
            let target_ids: Vec<_> = target_ids.map(|(target, ..)| *target).collect();
            compatibility::validate_compatibility(tx.conn, &set, &target_ids)?;
        }
        let load_options: Vec<LoadOptions> = assignments
            .iter()
            .map(|(target, ..)| LoadOptions::new_for_assignment(*target))
            .collect();
        tx.run_unit_of_work(&load_options, |unit_of_work| {
            let mut outcome = AssignmentOutcome::default();
            for (target, controller_id, assignment) in assignments {
                let Some(handle) = unit_of_work.find_target(target, &actor.name) else { continue };
                let created = if mode.offline {
                    handle.target.assign_set_offline(
                        &assignment,
                        handle.id_allocator,
                        handle.stamp,
                    )?
                } else {
                    handle.target.assign_set(&assignment, handle.id_allocator, handle.stamp)?
                };
                match created {
                    Some(action) => outcome.actions.push((action, controller_id)),
                    None => outcome.already_assigned += 1,
                }
            }
            Ok(outcome)
        })
    })
}

fn deduplicate_requests(
    requests: Vec<AssignmentRequest>,
) -> Result<Vec<AssignmentRequest>, DomainError> {
    let mut indexes: HashMap<String, usize> = HashMap::new();
    let mut distinct: Vec<AssignmentRequest> = Vec::new();
    for request in requests {
        let index = *indexes.entry(request.controller_id.clone()).or_insert(distinct.len());
        match distinct.get(index) {
            None => distinct.push(request),
            Some(earlier) if *earlier == request => {}
            Some(_) => {
                let message = format!(
                    "Target {} has two different assignments in the request; at most one is allowed.",
                    request.controller_id
                );
                return Err(DomainError::new(ErrorKind::MultipleAssignments, message));
            }
        }
    }
    Ok(distinct)
}

/// Stores and returns `explicit_policy` or, if that is `None`, the tenant's `default` policy.
pub(super) fn resolve_effective_policy(
    conn: &mut Conn,
    tenant: TenantId,
    explicit_policy: Option<(PolicySource, RetryPolicy)>,
    default: Option<RetryPolicy>,
) -> Result<Option<Arc<SharedPolicy>>> {
    let effective_policy = explicit_policy.or(default.map(|rules| (PolicySource::Tenant, rules)));
    Ok(effective_policy
        .map(|(source, rules)| retry_policies::find_or_insert_policy(conn, tenant, source, rules))
        .transpose()?)
}

/// Converts requests into assignments, caching the loaded sets and the previous assignment.
struct AssignmentPlanner<'a> {
    conn: &'a mut Conn,
    actor: &'a Actor,
    settings: &'a Settings,
    sets: HashMap<DistributionSetId, Arc<DistributionSet>>,
    previous: Option<(AssignmentOptions, Arc<Assignment>)>,
}

impl AssignmentPlanner<'_> {
    fn get_or_lock_set(&mut self, id: DistributionSetId) -> Result<Arc<DistributionSet>> {
        if !self.sets.contains_key(&id) {
            let set = distribution_sets::lock_set_for_assignment(
                self.conn,
                self.actor.tenant,
                id,
                self.settings,
                self.actor.create_stamp(),
            )?;
            self.sets.insert(id, Arc::new(set));
        }
        Ok(Arc::clone(&self.sets[&id]))
    }

    fn plan_assignment(
        &mut self,
        set: DistributionSetId,
        options: AssignmentOptions,
    ) -> Result<Arc<Assignment>> {
        if let Some((previous_options, assignment)) = &self.previous
            && (assignment.spec.set, previous_options) == (set, &options)
        {
            return Ok(Arc::clone(assignment));
        }
        if options.safety.as_ref().is_some_and(|safety| *safety != BoolOr::Enabled(false)) {
            let predicate =
                "applies only to rollouts and auto-assignments; remove it, or create a rollout";
            return Err(DomainError::invalid_field("safety", predicate).into());
        }
        let requested_policy =
            options.retry.clone().map(PolicyInput::into_action_policy).transpose()?;
        let spec = options.build_action_spec(&*self.get_or_lock_set(set)?, self.actor.now())?;
        let explicit_policy = requested_policy.map(|rules| (PolicySource::Action, rules));
        let default =
            self.settings.default_policy.clone().map(|rules| RetryPolicy { budget: None, ..rules });
        let policy =
            resolve_effective_policy(self.conn, self.actor.tenant, explicit_policy, default)?;
        let confirm = options.confirmation_required.unwrap_or(true);
        let assignment = Arc::new(Assignment {
            reinstall: options.reinstall == Some(true),
            ..Assignment::new(spec, policy, confirm, self.settings)
        });
        self.previous = Some((options, Arc::clone(&assignment)));
        Ok(assignment)
    }
}

impl AssignmentOptions {
    pub fn build_action_spec(
        &self,
        set: &DistributionSet,
        now: Timestamp,
    ) -> Result<ActionSpec, DomainError> {
        let action_type = self.force_type.unwrap_or_default();
        let force_time = validate_range(
            "forcetime",
            self.forcetime.unwrap_or_default(),
            Timestamp::EPOCH..=Timestamp::MAX,
        )?;
        let window = self
            .maintenance_window
            .clone()
            .map(|window_spec| MaintenanceWindow::try_new(window_spec, now))
            .transpose()?;
        Ok(ActionSpec {
            set: set.id,
            migration_step: set.fields.migration_step,
            weight: validate_range("weight", self.weight.unwrap_or(MAX_WEIGHT), 0..=MAX_WEIGHT)?,
            schedule: InstallSchedule {
                action_type,
                force_time: (action_type == ActionType::TimeForced).then_some(force_time),
                window: window.map(Arc::new),
            },
        })
    }
}
