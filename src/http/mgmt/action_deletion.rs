//! Endpoints that permanently delete actions.

use super::extractors::{ApiRequest, Body, respond_no_content};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::fiql;
use crate::domain::ids::ActionId;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::action_deletion::{self, ActionSelector};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete};
use serde::Deserialize;
use utoipa::IntoParams;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(delete_action)
        .add_handler(delete_actions)
        .add_handler(delete_target_actions);
}

#[derive(Deserialize, IntoParams)]
struct ActionQuery {
    /// A FIQL filter on actions.
    q: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
struct KeepQuery {
    /// The number of newest actions to keep. All older actions are deleted.
    keep_last: Option<i64>,
}

async fn delete_selected_actions(
    request: &ApiRequest,
    selector: ActionSelector,
) -> Result<HttpResponse> {
    request
        .call_service(|app, actor| action_deletion::delete_actions(app, actor, selector))
        .await
        .map(respond_no_content)
}

fn reject_invalid_selector(parameter: &str) -> Result<HttpResponse> {
    let message = format!("Specify either {parameter} or an array of action ids, but not both.");
    Err(DomainError::new(ErrorKind::MalformedRequest, message).into())
}

/// Delete an action. An active action is canceled first, without confirmation from the device.
#[utoipa::path(operation_id = "erase_action", tag = "Actions", responses((status = 204)))]
#[delete("/actions/{actionId}", name = "erase_action")]
async fn delete_action(request: ApiRequest, id: Path<ActionId>) -> Result<HttpResponse> {
    delete_selected_actions(&request, ActionSelector::Ids(vec![*id])).await
}

/// Delete either the actions that match `q` or the actions whose ids are in the body.
#[utoipa::path(operation_id = "erase_actions", tag = "Actions", params(ActionQuery), request_body = Option<Vec<ActionId>>, responses((status = 204)))]
#[delete("/actions", name = "erase_actions")]
async fn delete_actions(
    request: ApiRequest,
    query: Query<ActionQuery>,
    body: Body<Option<Vec<ActionId>>>,
) -> Result<HttpResponse> {
    match (query.0.q.filter(|q| !q.is_empty()), body.0.filter(|ids| !ids.is_empty())) {
        (Some(q), None) => {
            delete_selected_actions(&request, ActionSelector::Matching(fiql::Query::parse(&q)?))
                .await
        }
        (None, Some(ids)) => delete_selected_actions(&request, ActionSelector::Ids(ids)).await,
        _ => reject_invalid_selector("q"),
    }
}

/// Delete a target's actions: either all but the newest `keepLast`, or the ids in the body.
#[utoipa::path(operation_id = "erase_target_actions", tag = "Actions", params(KeepQuery), request_body = Option<Vec<ActionId>>, responses((status = 204)))]
#[delete("/targets/{targetId}/actions", name = "erase_target_actions")]
async fn delete_target_actions(
    request: ApiRequest,
    controller_id: Path<String>,
    query: Query<KeepQuery>,
    body: Body<Option<Vec<ActionId>>>,
) -> Result<HttpResponse> {
    let keep_count = query.keep_last.and_then(|keep_count| usize::try_from(keep_count).ok());
    match (keep_count, body.0.filter(|ids| !ids.is_empty())) {
        (Some(keep_count), None) => {
            delete_selected_actions(
                &request,
                ActionSelector::AllExceptNewest(controller_id.into_inner(), keep_count),
            )
            .await
        }
        (None, Some(ids)) => {
            delete_selected_actions(
                &request,
                ActionSelector::TargetIds(controller_id.into_inner(), ids),
            )
            .await
        }
        _ => reject_invalid_selector("keepLast"),
    }
}
