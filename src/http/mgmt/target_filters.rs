//! Saved target filters, and `autoAssignDS`.

use super::action_sources::build_source_url;
use super::distribution_sets::SetView;
use super::extractors::{ApiRequest, Body, deserialize_body, respond_no_content};
use super::key_validation::RequestKeys;
use super::pagination::{DetailLevel, ListQuery, Paged};
use crate::domain::action::spec::ActionType;
use crate::domain::audit::AuditFields;
use crate::domain::ids::{DistributionSetId, FilterId};
use crate::domain::retry::policy::RetryPolicy;
use crate::domain::settings::Settings;
use crate::domain::target_filter::TargetFilter;
use crate::http::links::{Links, Url};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::action_sources::target_filters::{self, FilterInput};
use crate::service::assignments::AssignmentOptions;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::LazyLock;
use utoipa::ToSchema;

static AUTO_ASSIGN_SET_KEYS: LazyLock<RequestKeys> =
    LazyLock::new(RequestKeys::from_schema::<AutoAssignSet>);

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_filters)
        .add_handler(list_filters_of_set)
        .add_handler(create_filter)
        .add_handler(get_filter)
        .add_handler(update_filter)
        .add_handler(delete_filter)
        .add_handler(get_auto_assigned_set)
        .add_handler(auto_assign_set)
        .add_handler(remove_auto_assigned_set);
}

/// A saved target filter. As in hawkBit, and unlike other entities, null fields are serialized.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = TargetFilter)]
struct FilterView {
    id: FilterId,
    name: String,
    query: String,
    auto_assign_distribution_set: Option<DistributionSetId>,
    auto_assign_action_type: Option<ActionType>,
    auto_assign_weight: Option<i32>,
    confirmation_required: Option<bool>,
    /// The retry policy of the filter's auto-assignment.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<RetryPolicy>,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl FilterView {
    fn new(filter: TargetFilter, settings: &Settings, api_url: &Url, detail: DetailLevel) -> Self {
        let self_url = api_url.join(format_args!("targetfilters/{}", filter.id));
        let source = filter.auto_assignment.as_ref().map(|details| &details.source);
        let spec = source.map(|source| &source.deployment);
        Self {
            id: filter.id,
            name: filter.fields.name,
            query: filter.fields.query,
            auto_assign_distribution_set: spec.map(|spec| spec.action_spec.set),
            auto_assign_action_type: spec.map(|spec| spec.action_spec.schedule.action_type),
            auto_assign_weight: spec.map(|spec| spec.action_spec.weight),
            confirmation_required: spec
                .filter(|_| settings.confirmation_flow)
                .map(|spec| spec.confirmation_required),
            retry: source.and_then(|source| Some(source.policy.as_ref()?.rules.clone())),
            audit: filter.audit,
            links: detail.build_links(&self_url, |links| {
                let auto_assignment_link =
                    source.map(|source| build_source_url(api_url, source).into_link());
                let set_link = spec.map(|spec| {
                    api_url.build_link(format_args!(
                        "distributionsets?q=id%3D%3D{}",
                        spec.action_spec.set
                    ))
                });
                links
                    .with_link("autoAssignDS", self_url.build_link("autoAssignDS"))
                    .with_optional_link("DS", set_link)
                    .with_optional_link("autoAssignment", auto_assignment_link)
            }),
        }
    }

    fn with_all_links(filter: TargetFilter, settings: &Settings, request: &ApiRequest) -> Self {
        Self::new(filter, settings, &request.api_url, DetailLevel::Full)
    }
}

#[derive(Deserialize, ToSchema)]
struct SetReference {
    id: DistributionSetId,
}

#[derive(ToSchema)]
struct AutoAssignSet {
    #[serde(flatten)]
    set: SetReference,
    #[serde(flatten)]
    options: AssignmentOptions,
}

async fn respond_with_filters(
    request: &ApiRequest,
    set: Option<DistributionSetId>,
    query: &ListQuery,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let (page, settings) = request
        .call_service(move |app, actor| target_filters::list_filters(app, actor, set, &list_params))
        .await?;
    request.respond_ok(&Paged::from_page(page, |filter| {
        FilterView::new(filter, &settings, &request.api_url, DetailLevel::Brief)
    }))
}

/// List saved filters.
#[utoipa::path(tag = "Target filters", params(ListQuery), responses((status = 200, body = Paged<FilterView>)))]
#[get("/targetfilters")]
async fn list_filters(request: ApiRequest, query: Query<ListQuery>) -> Result<HttpResponse> {
    respond_with_filters(&request, None, &query).await
}

/// List the filters that auto-assign a set.
#[utoipa::path(tag = "Target filters", params(ListQuery), responses((status = 200, body = Paged<FilterView>)))]
#[get("/distributionsets/{distributionSetId}/autoAssignTargetFilters")]
async fn list_filters_of_set(
    request: ApiRequest,
    set: Path<DistributionSetId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_filters(&request, Some(*set), &query).await
}

/// Save a filter.
#[utoipa::path(tag = "Target filters", request_body = FilterInput, responses((status = 201, body = FilterView)))]
#[post("/targetfilters")]
async fn create_filter(request: ApiRequest, body: Body<FilterInput>) -> Result<HttpResponse> {
    let (filter, settings) = request
        .call_service(|app, actor| target_filters::create_filter(app, actor, body.0))
        .await?;
    request.respond_created(&FilterView::with_all_links(filter, &settings, &request))
}

/// Read a filter.
#[utoipa::path(tag = "Target filters", responses((status = 200, body = FilterView)))]
#[get("/targetfilters/{filterId}")]
async fn get_filter(request: ApiRequest, id: Path<FilterId>) -> Result<HttpResponse> {
    let (filter, settings) =
        request.call_service(move |app, actor| target_filters::get_filter(app, actor, *id)).await?;
    request.respond_ok(&FilterView::with_all_links(filter, &settings, &request))
}

/// Update a filter and its auto-assignment.
#[utoipa::path(tag = "Target filters", request_body = FilterInput, responses((status = 200, body = FilterView)))]
#[put("/targetfilters/{filterId}")]
async fn update_filter(
    request: ApiRequest,
    id: Path<FilterId>,
    body: Body<FilterInput>,
) -> Result<HttpResponse> {
    let (filter, settings) = request
        .call_service(move |app, actor| target_filters::update_filter(app, actor, *id, body.0))
        .await?;
    request.respond_ok(&FilterView::with_all_links(filter, &settings, &request))
}

/// Delete a filter and its auto-assignment.
#[utoipa::path(tag = "Target filters", responses((status = 204)))]
#[delete("/targetfilters/{filterId}")]
async fn delete_filter(request: ApiRequest, id: Path<FilterId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| target_filters::delete_filter(app, actor, *id))
        .await
        .map(respond_no_content)
}

/// Read the set that a filter auto-assigns.
#[utoipa::path(tag = "Target filters", responses((status = 200, body = SetView), (status = 204)))]
#[get("/targetfilters/{filterId}/autoAssignDS")]
async fn get_auto_assigned_set(request: ApiRequest, id: Path<FilterId>) -> Result<HttpResponse> {
    let (filter, _) =
        request.call_service(move |app, actor| target_filters::get_filter(app, actor, *id)).await?;
    match filter.auto_assignment {
        Some(details) => {
            request.respond_with_entity::<SetView>(details.source.deployment.action_spec.set).await
        }
        None => Ok(respond_no_content(())),
    }
}

/// Create a filter's auto-assignment, replacing any existing auto-assignment.
#[utoipa::path(tag = "Target filters", request_body = AutoAssignSet, responses((status = 200, body = FilterView)))]
#[post("/targetfilters/{filterId}/autoAssignDS")]
async fn auto_assign_set(
    request: ApiRequest,
    id: Path<FilterId>,
    body: Body<Value>,
) -> Result<HttpResponse> {
    AUTO_ASSIGN_SET_KEYS.validate_keys(&body.0)?;
    let AutoAssignSet { set, options } = AutoAssignSet {
        set: deserialize_body(body.0.clone())?,
        options: deserialize_body(body.0)?,
    };
    let updated = request.call_service(move |app, actor| {
        target_filters::set_auto_assignment(app, actor, *id, Some((set.id, options)))
    });
    let (filter, settings) = updated.await?;
    request.respond_ok(&FilterView::with_all_links(filter, &settings, &request))
}

/// Delete a filter's auto-assignment.
#[utoipa::path(tag = "Target filters", responses((status = 204)))]
#[delete("/targetfilters/{filterId}/autoAssignDS")]
async fn remove_auto_assigned_set(request: ApiRequest, id: Path<FilterId>) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| {
            target_filters::set_auto_assignment(app, actor, *id, None).map(drop)
        })
        .await
        .map(respond_no_content)
}
