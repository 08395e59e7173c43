//! Converts action sources and rollout groups to and from table rows.

use crate::domain::action::spec::ActionSpec;
use crate::domain::action_source::rollout_group::{GroupStatus, RolloutGroup};
use crate::domain::action_source::{
    ActionSource, ActionSourceKind, DeploymentSpec, SourceInfo, SourceStatus,
};
use crate::domain::audit::AuditFields;
use crate::domain::ids::{DistributionSetId, GroupId, PolicyId, SourceId, TenantId};
use crate::domain::time::Timestamp;
use crate::store::schema::{rollout_groups, sources};
use crate::store::sql::bulk::row;
use crate::store::sql::type_mapping::{
    parse_optional_json, parse_or_default, serialize_optional_json, serialize_unless_default,
};
use crate::store::{Conn, Result, retry_policies};
use diesel::Insertable;

row! {
    #[derive(Insertable)]
    pub struct SourceRow in sources, keys = 1 {
        #[diesel(skip_insertion)]
        id: SourceId,
        tenant_id: TenantId,
        kind: ActionSourceKind,
        name: String,
        description: Option<String>,
        decided_by: Option<String>,
        approval_remark: Option<String>,
        query: String,
        set_id: DistributionSetId,
        migration_step: bool,
        weight: i32,
        timing: String,
        confirmation_required: bool,
        start_at: Option<Timestamp>,
        dynamic: Option<String>,
        reinstall: bool,
        skip_reassigned: Option<String>,
        policy_id: Option<PolicyId>,
        status: SourceStatus,
        pause: Option<String>,
        total_targets: i64,
        counts: String,
        breaker: String,
        breaker_open: bool,
        safety: Option<String>,
        done_up_to: Option<i64>,
        search_at: Option<Timestamp>,
        due_at: Option<Timestamp>,
        created_at: Timestamp,
        created_by: String,
        modified_at: Timestamp,
        modified_by: String,
    }
}

impl SourceRow {
    pub fn new(source: &ActionSource) -> Result<Self> {
        let ActionSource { info, deployment, audit, .. } = source;
        Ok(Self {
            id: source.id,
            tenant_id: source.tenant,
            kind: source.kind,
            name: info.name.clone(),
            description: info.description.clone(),
            decided_by: info.decided_by.clone(),
            approval_remark: info.approval_remark.clone(),
            query: deployment.query.clone(),
            set_id: deployment.action_spec.set,
            migration_step: deployment.action_spec.migration_step,
            weight: deployment.action_spec.weight,
            timing: serde_json::to_string(&deployment.action_spec.schedule)?,
            confirmation_required: deployment.confirmation_required,
            start_at: deployment.start_at,
            dynamic: serialize_optional_json(deployment.dynamic.as_ref())?,
            reinstall: deployment.reinstall,
            skip_reassigned: serialize_optional_json(deployment.skip_reassigned.as_ref())?,
            policy_id: source.policy.as_ref().map(|policy| policy.id),
            status: source.status,
            pause: serialize_optional_json(source.pause.as_ref())?,
            total_targets: source.total_targets,
            counts: serde_json::to_string(&source.counts)?,
            breaker: serde_json::to_string(&source.breaker)?,
            breaker_open: source.breaker.opened_at().is_some(),
            safety: serialize_unless_default(&source.safety)?,
            done_up_to: source.cursor,
            search_at: source.next_scan_at,
            due_at: source.due_at,
            created_at: audit.created_at,
            created_by: audit.created_by.clone(),
            modified_at: audit.last_modified_at,
            modified_by: audit.last_modified_by.clone(),
        })
    }
}

/// Converts `rows` to action sources, loading their retry policies but not their rollout groups.
pub fn build_sources(conn: &mut Conn, rows: Vec<SourceRow>) -> Result<Vec<ActionSource>> {
    let policies =
        retry_policies::load_policies(conn, rows.iter().filter_map(|row| row.policy_id).collect())?;
    let sources = rows.into_iter().map(|row| {
        let SourceRow {
            name,
            description,
            decided_by,
            approval_remark,
            migration_step,
            weight,
            ..
        } = row;
        Ok(ActionSource {
            id: row.id,
            tenant: row.tenant_id,
            kind: row.kind,
            status: row.status,
            pause: parse_optional_json(row.pause.as_deref())?,
            info: SourceInfo { name, description, decided_by, approval_remark },
            deployment: DeploymentSpec {
                query: row.query,
                action_spec: ActionSpec {
                    set: row.set_id,
                    migration_step,
                    weight,
                    schedule: serde_json::from_str(&row.timing)?,
                },
                confirmation_required: row.confirmation_required,
                start_at: row.start_at,
                dynamic: parse_optional_json(row.dynamic.as_deref())?,
                reinstall: row.reinstall,
                skip_reassigned: parse_optional_json(row.skip_reassigned.as_deref())?,
            },
            policy: row.policy_id.and_then(|id| policies.get(&id).cloned()),
            total_targets: row.total_targets,
            counts: serde_json::from_str(&row.counts)?,
            breaker: serde_json::from_str(&row.breaker)?,
            safety: parse_or_default(row.safety.as_deref())?,
            cursor: row.done_up_to,
            next_scan_at: row.search_at,
            due_at: row.due_at,
            groups: Vec::new(),
            audit: AuditFields {
                created_at: row.created_at,
                created_by: row.created_by,
                last_modified_at: row.modified_at,
                last_modified_by: row.modified_by,
            },
        })
    });
    sources.collect()
}

row! {
    pub struct GroupRow in rollout_groups, keys = 1 {
        id: GroupId,
        pub source_id: SourceId,
        name: String,
        description: Option<String>,
        definition: String,
        status: GroupStatus,
        total_targets: i64,
        counts: String,
        acknowledged_failures: i64,
        acknowledged_at: Timestamp,
        slices: i32,
        slices_scheduled: i32,
        slices_started: i32,
    }
}

impl GroupRow {
    pub fn new(source_id: SourceId, group: &RolloutGroup) -> Result<Self> {
        let RolloutGroup {
            id,
            status,
            total_targets,
            chunk_count,
            scheduled_chunk_count,
            started_chunk_count,
            ..
        } = *group;
        Ok(Self {
            id,
            source_id,
            name: group.definition.name.clone(),
            description: group.definition.description.clone(),
            definition: serde_json::to_string(&group.definition)?,
            status,
            total_targets,
            counts: serde_json::to_string(&group.counts)?,
            acknowledged_failures: group.acknowledged_failures,
            acknowledged_at: group.acknowledged_at,
            slices: chunk_count,
            slices_scheduled: scheduled_chunk_count,
            slices_started: started_chunk_count,
        })
    }

    pub fn to_rollout_group(&self) -> Result<RolloutGroup> {
        let Self {
            id,
            status,
            total_targets,
            slices: chunk_count,
            slices_scheduled: scheduled_chunk_count,
            slices_started: started_chunk_count,
            ..
        } = *self;
        let (definition, counts) =
            (serde_json::from_str(&self.definition)?, serde_json::from_str(&self.counts)?);
        Ok(RolloutGroup {
            id,
            definition,
            status,
            total_targets,
            counts,
            acknowledged_failures: self.acknowledged_failures,
            acknowledged_at: self.acknowledged_at,
            chunk_count,
            scheduled_chunk_count,
            started_chunk_count,
        })
    }
}
