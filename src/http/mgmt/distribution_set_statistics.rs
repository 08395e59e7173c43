//! Distribution set statistics.

use super::extractors::ApiRequest;
use crate::domain::ids::DistributionSetId;
use crate::domain::string_enum::StringEnum;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use actix_web::web::Path;
use actix_web::{HttpResponse, get};
use serde::Serialize;
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(get_statistics)
        .add_handler(count_actions)
        .add_handler(count_rollouts)
        .add_handler(count_auto_assignments);
}

#[skip_serializing_none]
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Statistics {
    /// Action counts keyed by upper-case status, plus `total`.
    actions: Option<BTreeMap<String, i64>>,
    /// Rollout counts keyed by upper-case status, plus `total`.
    rollouts: Option<BTreeMap<String, i64>>,
    total_auto_assignments: Option<i64>,
}

fn build_status_counts(counts: &[(impl StringEnum, i64)]) -> BTreeMap<String, i64> {
    let total = ("total".to_owned(), counts.iter().map(|(_, count)| count).sum::<i64>());
    let status_counts =
        counts.iter().map(|(status, count)| (status.as_str().to_ascii_uppercase(), *count));
    status_counts.chain([total]).collect()
}

/// Count a set's actions, rollouts and auto-assignments.
#[utoipa::path(tag = "Sets", responses((status = 200, body = Statistics)))]
#[get("/distributionsets/{distributionSetId}/statistics")]
async fn get_statistics(request: ApiRequest, id: Path<DistributionSetId>) -> Result<HttpResponse> {
    let statistics = request.call_service(move |app, actor| {
        Ok(Statistics {
            actions: Some(build_status_counts(
                &crate::service::catalog::statistics::count_actions(app, actor, *id)?,
            )),
            rollouts: Some(build_status_counts(
                &crate::service::catalog::statistics::count_rollouts(app, actor, *id)?,
            )),
            total_auto_assignments: Some(
                crate::service::catalog::statistics::count_auto_assignments(app, actor, *id)?,
            ),
        })
    });
    request.respond_ok(&statistics.await?)
}

/// Count a set's actions.
#[utoipa::path(tag = "Sets", responses((status = 200, body = Statistics)))]
#[get("/distributionsets/{distributionSetId}/statistics/actions")]
async fn count_actions(request: ApiRequest, id: Path<DistributionSetId>) -> Result<HttpResponse> {
    let counts = request
        .call_service(move |app, actor| {
            crate::service::catalog::statistics::count_actions(app, actor, *id)
        })
        .await?;
    let actions = (!counts.is_empty()).then(|| build_status_counts(&counts));
    request.respond_ok(&Statistics { actions, ..Statistics::default() })
}

/// Count a set's rollouts.
#[utoipa::path(tag = "Sets", responses((status = 200, body = Statistics)))]
#[get("/distributionsets/{distributionSetId}/statistics/rollouts")]
async fn count_rollouts(request: ApiRequest, id: Path<DistributionSetId>) -> Result<HttpResponse> {
    let counts = request
        .call_service(move |app, actor| {
            crate::service::catalog::statistics::count_rollouts(app, actor, *id)
        })
        .await?;
    let rollouts = (!counts.is_empty()).then(|| build_status_counts(&counts));
    request.respond_ok(&Statistics { rollouts, ..Statistics::default() })
}

/// Count a set's auto-assignments.
#[utoipa::path(tag = "Sets", responses((status = 200, body = Statistics)))]
#[get("/distributionsets/{distributionSetId}/statistics/autoassignments")]
async fn count_auto_assignments(
    request: ApiRequest,
    id: Path<DistributionSetId>,
) -> Result<HttpResponse> {
    let count = request
        .call_service(move |app, actor| {
            crate::service::catalog::statistics::count_auto_assignments(app, actor, *id)
        })
        .await?;
    request.respond_ok(&Statistics {
        total_auto_assignments: (count > 0).then_some(count),
        ..Statistics::default()
    })
}
