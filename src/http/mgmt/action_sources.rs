//! Response types and handlers shared by the rollout and auto-assignment endpoints.

use super::extractors::{ApiRequest, respond_no_content};
use super::pagination::{DetailLevel, ListQuery, View};
use crate::domain::action_source::counts::{ActionCounts, TargetsPerStatus, VerificationCounts};
use crate::domain::action_source::pause::PauseReason;
use crate::domain::action_source::ramp_up::RampUpProgress;
use crate::domain::action_source::{ActionSource, ActionSourceKind, Command, SourceStatus};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::audit::AuditFields;
use crate::domain::ids::{DistributionSetId, SourceId};
use crate::domain::maintenance_window::WindowSpec;
use crate::domain::pagination::SoftDeletedMode;
use crate::domain::retry::PolicySource;
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::circuit_breaker::CircuitState;
use crate::domain::retry::policy::RetryPolicy;
use crate::domain::safety::Safety;
use crate::domain::time::Timestamp;
use crate::http::links::{Link, Url};
use crate::service::Result;
use crate::service::action_sources::{self, SourceRef, SourceUpdate};
use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::{IntoParams, ToSchema};

pub fn build_source_url(api_url: &Url, source: &ActionSource) -> Url {
    let collection =
        if source.kind == ActionSourceKind::Rollout { "rollouts" } else { "autoassignments" };
    api_url.join(format_args!("{collection}/{}", source.id))
}

pub fn build_set_link(api_url: &Url, details: &ActionSourceDetails) -> Link {
    api_url
        .build_link(format_args!("distributionsets/{}", details.source.deployment.action_spec.set))
        .with_name(details.set_name.clone())
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceFields {
    id: SourceId,
    name: String,
    description: Option<String>,
    status: SourceStatus,
    /// Present only while `status` is `paused`.
    pause_reason: Option<PauseReason>,
    target_filter_query: String,
    distribution_set_id: DistributionSetId,
    weight: i32,
    /// Omitted if false.
    reinstall: Option<bool>,
    total_targets: i64,
    maintenance_window: Option<WindowSpec>,
    /// The retry policy of the rollout or auto-assignment, or else the tenant's default policy.
    retry: Option<SourcePolicy>,
    /// Absent if neither the request nor the tenant's default specified it.
    safety: Option<BoolOr<Safety>>,
    /// Present if `safety` has a ramp-up.
    ramp_up: Option<RampUpProgress>,
    /// The queries of the exclusions. Omitted if there are none.
    exclusions: Option<Vec<String>>,
    /// The rollouts that roll this one back. Omitted if there are none.
    rollbacks: Option<Vec<SourceId>>,
    /// The rollout or auto-assignment that this rollout rolls back.
    rollback_of: Option<SourceId>,
    #[serde(flatten)]
    audit: AuditFields,
}

#[derive(Serialize, ToSchema)]
struct SourcePolicy {
    #[serde(flatten)]
    policy: RetryPolicy,
    source: PolicySource,
}

impl SourceFields {
    pub fn from_source(source: &ActionSource) -> Self {
        let spec = &source.deployment.action_spec;
        Self {
            id: source.id,
            name: source.info.name.clone(),
            description: source.info.description.clone(),
            status: source.status,
            pause_reason: source.pause_reason(),
            target_filter_query: source.deployment.query.clone(),
            distribution_set_id: spec.set,
            weight: spec.weight,
            reinstall: source.deployment.reinstall.then_some(true),
            total_targets: source.total_targets,
            maintenance_window: spec.schedule.window.as_ref().map(|window| window.spec().clone()),
            retry: source
                .policy
                .as_ref()
                .map(|policy| SourcePolicy { policy: policy.rules.clone(), source: policy.source }),
            safety: source.safety.resolve_settings(),
            ramp_up: source.compute_ramp_up_progress(),
            exclusions: Some(source.safety.exclusions.queries.clone())
                .filter(|queries| !queries.is_empty()),
            rollbacks: Some(source.safety.rollbacks.clone()).filter(|ids| !ids.is_empty()),
            rollback_of: source.safety.rollback_of,
            audit: source.audit.clone(),
        }
    }
}

/// Action counts, retry counts and circuit breaker state of an action source or rollout group.
#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProgressView {
    total_targets_per_status: TargetsPerStatus,
    retries: RetryCounts,
    /// Absent if no circuit breaker is configured.
    circuit_breaker: Option<BreakerView>,
    /// Present if `safety` has verification.
    verification: Option<VerificationCounts>,
    /// The number of offline targets that the thresholds do not wait for. Present with `safety`.
    stragglers: Option<i64>,
    /// The number of excluded actions. Present if there are exclusions.
    excluded: Option<i64>,
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RetryCounts {
    waiting: i64,
    held: HeldRetryCounts,
    /// The number of retries that hold a budget slot.
    in_flight: i64,
    /// The maximum number of concurrent retries.
    budget: Option<i64>,
    /// The number of actions that succeeded after a retry.
    healed: i64,
}

#[derive(Serialize, ToSchema)]
struct HeldRetryCounts {
    budget: i64,
    breaker: i64,
    pause: i64,
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct BreakerView {
    state: CircuitState,
    opened_at: Option<Timestamp>,
}

impl ProgressView {
    pub fn new(
        source: &ActionSource,
        counts: ActionCounts,
        total_targets: i64,
        now: Timestamp,
    ) -> Self {
        let ActionCounts { waiting, in_flight, finished_after_retry, .. } = counts;
        let held = HeldRetryCounts {
            budget: counts.held_by_budget,
            breaker: counts.held_by_breaker,
            pause: counts.held_by_pause,
        };
        let safety = source.safety.settings();
        Self {
            verification: safety
                .and_then(|safety| safety.verification.settings())
                .map(|_| counts.to_verification_counts()),
            stragglers: safety.map(|_| counts.stragglers),
            excluded: source
                .safety
                .exclusions
                .queries
                .first()
                .map(|_| counts.count_excluded_actions()),
            total_targets_per_status: counts.compute_targets_per_status(total_targets),
            retries: RetryCounts {
                waiting,
                held,
                in_flight,
                budget: source.compute_budget_limit(),
                healed: finished_after_retry,
            },
            circuit_breaker: source
                .compute_circuit_state(now)
                .map(|state| BreakerView { state, opened_at: source.breaker.opened_at() }),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RemarkQuery {
    remark: Option<String>,
}

impl ApiRequest {
    pub async fn respond_with_source<V: View<Entity = ActionSourceDetails>>(
        &self,
        source: SourceRef,
    ) -> Result<HttpResponse> {
        let details = self
            .call_service(move |app, actor| action_sources::get_source(app, actor, source))
            .await?;
        self.respond_ok(&V::new(details, &self.build_view_context(), DetailLevel::Full))
    }

    pub async fn update_source<V: View<Entity = ActionSourceDetails>>(
        &self,
        source: SourceRef,
        change: SourceUpdate,
    ) -> Result<HttpResponse> {
        let updated = self
            .call_service(move |app, actor| {
                action_sources::update_source(app, actor, source, change)
            })
            .await?;
        self.respond_ok(&V::new(updated, &self.build_view_context(), DetailLevel::Full))
    }

    pub async fn list_sources<V: View<Entity = ActionSourceDetails>>(
        &self,
        kind: ActionSourceKind,
        deleted: SoftDeletedMode,
        set: Option<DistributionSetId>,
        query: &ListQuery,
        detail: DetailLevel,
    ) -> Result<HttpResponse> {
        let list_params = query.to_list_params()?;
        let page = self
            .call_service(move |app, actor| {
                action_sources::list_sources(app, actor, kind, deleted, set, &list_params)
            })
            .await?;
        self.respond_with_page::<V>(page, detail)
    }

    pub async fn execute_command(
        &self,
        source: SourceRef,
        command: Command,
        query: RemarkQuery,
    ) -> Result<HttpResponse> {
        self.call_service(move |app, actor| {
            action_sources::execute_command(app, actor, source, command, query.remark)
        })
        .await
        .map(respond_no_content)
    }
}
