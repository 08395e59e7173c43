//! Distribution set invalidation.

use super::extractors::{ApiRequest, Body, respond_no_content};
use crate::domain::catalog::ActionCancellationType;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::DistributionSetId;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::catalog::invalidation;
use actix_web::web::Path;
use actix_web::{HttpResponse, post};
use serde::Deserialize;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(invalidate_set);
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Invalidation {
    #[schema(required, value_type = ActionCancellationType)]
    action_cancelation_type: Option<ActionCancellationType>,
}

/// Invalidate a distribution set permanently, delete its auto-assignments and end its retries.
#[utoipa::path(tag = "Sets", request_body = Invalidation, responses((status = 204)))]
#[post("/distributionsets/{distributionSetId}/invalidate")]
async fn invalidate_set(
    request: ApiRequest,
    id: Path<DistributionSetId>,
    body: Body<Invalidation>,
) -> Result<HttpResponse> {
    let cancellation_type = body.0.action_cancelation_type.ok_or_else(|| {
        DomainError::for_field(
            ErrorKind::MalformedRequest,
            "actionCancelationType",
            "must be none, soft or force",
        )
    })?;
    request
        .call_service(move |app, actor| {
            invalidation::invalidate_set(app, actor, *id, cancellation_type)
        })
        .await
        .map(respond_no_content)
}
