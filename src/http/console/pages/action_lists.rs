//! The list pages for unresolved failures, ended attempts and all actions.

use super::failure_chart::RESULT_SERIES;
use crate::domain::action_details::{ActionDetails, AttemptDetails};
use crate::domain::fiql::Operator;
use crate::domain::ids::GroupId;
use crate::domain::retry::history::EndedAttempt;
use crate::domain::string_enum::StringEnum;
use crate::http::console::filter::Filter;
use crate::http::console::form::{Form, build_url};
use crate::http::console::response::Page;
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::{ActionDisplayStatus, ToBadge, get_cause_label};
use crate::http::console::table::{Facet, Row, Table, TableDefinition};
use crate::http::console::widgets::{Cell, Link, format_number};
use crate::service::Result;
use crate::service::listing::ListScope;
use crate::service::overview::{self, FailureGroup, FailureSummary};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get};
use askama::Template;
use askama::filters::HtmlSafe;
use std::cmp::Reverse;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(list_failures).service(list_attempts).service(list_actions);
}

pub const ACTIONS_TABLE: TableDefinition<ActionDetails> = TableDefinition {
    path: "actions",
    item_name: "action",
    empty_message: "There are no actions yet.",
    columns: &[
        ("Action", "id"),
        ("Target", ""),
        ("Release", ""),
        ("State", "status"),
        ("Retries", "retryCount"),
        ("Cause", "failureCause"),
        ("Code", "failureCode"),
        ("Device said", ""),
        ("Changed", "lastModifiedAt"),
    ],
    default_sort: "id:DESC",
    search_fields: &["target.controllerId", "target.name"],
    example_query: "retryCount=gt=1",
    scope: ListScope::All,
    base_filter: None,
    facets: &[
        Facet {
            name: "target",
            label: "Target",
            build_filter: |id| Filter::new_comparison("target.controllerId", Operator::Equal, id),
        },
        Facet {
            name: "rollout",
            label: "Rollout",
            build_filter: |id| Filter::new_equality("rollout.id", id),
        },
        Facet {
            name: "group",
            label: "Group",
            build_filter: |id| {
                Filter::new_and([
                    Filter::new_equality("rollout.id", &derive_rollout_id(id)),
                    Filter::new_equality("rolloutGroup.id", id),
                ])
            },
        },
        Facet {
            name: "autoAssignment",
            label: "Auto-assignment",
            build_filter: |id| Filter::new_equality("autoAssignment.id", id),
        },
        Facet {
            name: "cause",
            label: "Cause",
            build_filter: |cause| Filter::new_equality("failureCause", cause),
        },
        Facet {
            name: "code",
            label: "Code",
            build_filter: |code| Filter::new_equality("failureCode", code),
        },
        Facet {
            name: "state",
            label: "State",
            build_filter: |state| match state {
                "retrying" => Filter::from_static("status!=error;failureCause=not=null"),
                _ => ActionDisplayStatus::parse(state)
                    .map_or(Filter::new_equality("status", state), |status| {
                        Filter::from_static(status.as_fiql())
                    }),
            },
        },
    ],
    build_row: build_action_row,
};

const FAILURES_TABLE: TableDefinition<ActionDetails> = TableDefinition {
    path: "failures",
    empty_message: "There are no open failures.",
    base_filter: Some("failureCause=not=null"),
    ..ACTIONS_TABLE
};

const ATTEMPTS_TABLE: TableDefinition<AttemptDetails> = TableDefinition {
    path: "attempts",
    item_name: "attempt",
    empty_message: "No attempt has failed yet.",
    columns: &[
        ("Ended", "timestamp"),
        ("Action", "action"),
        ("Target", ""),
        ("Attempt", "attempt"),
        ("Outcome", "outcome"),
        ("Cause", "cause"),
        ("Code", "statusCode"),
        ("Device said", ""),
    ],
    default_sort: "timestamp:DESC",
    search_fields: &["message", "target.controllerId"],
    example_query: "statusCode=ge=500",
    scope: ListScope::All,
    base_filter: None,
    facets: &[
        Facet {
            name: "from",
            label: "From",
            build_filter: |timestamp| {
                Filter::new_comparison("timestamp", Operator::GreaterOrEqual, timestamp)
            },
        },
        Facet {
            name: "to",
            label: "To",
            build_filter: |timestamp| {
                Filter::new_comparison("timestamp", Operator::Less, timestamp)
            },
        },
        Facet {
            name: "cause",
            label: "Cause",
            build_filter: |cause| Filter::new_equality("cause", cause),
        },
        Facet {
            name: "code",
            label: "Code",
            build_filter: |code| {
                Filter::new_and([
                    Filter::new_equality("statusCode", code),
                    Filter::from_static("cause=not=null"),
                ])
            },
        },
        Facet {
            name: "result",
            label: "Result",
            build_filter: |name| match RESULT_SERIES.iter().find(|(category, _)| *category == name)
            {
                Some((_, outcomes)) => Filter::new_in_list(
                    "outcome",
                    &outcomes.iter().map(|outcome| outcome.as_str()).collect::<Vec<_>>(),
                ),
                None => Filter::new_equality("outcome", name),
            },
        },
    ],
    build_row: build_attempt_row,
};

/// Returns the id of the rollout that contains the group `group_id`. The group filter adds it
/// because actions have a database index by rollout but not by group.
fn derive_rollout_id(group_id: &str) -> String {
    group_id.parse().map_or(group_id.to_owned(), |id| GroupId(id).rollout_id().to_string())
}

fn build_failure_cells(failure: Option<&EndedAttempt>) -> [Cell; 3] {
    [
        Cell::from_optional_text(
            failure.and_then(|failure| failure.cause.as_ref().map(get_cause_label)),
        ),
        Cell::from_optional_text(failure.and_then(|failure| failure.status_code)),
        failure.and_then(|failure| failure.message.clone()).map_or(Cell::Empty, Cell::Verbatim),
    ]
}

pub fn build_release_link(details: &ActionDetails) -> Link {
    Link::from_release(
        details.action.spec.set,
        format!("{}:{}", details.names.set_name, details.names.set_version),
    )
}

fn build_action_row(details: ActionDetails) -> Row {
    let action = &details.action;
    let mut cells = vec![
        Cell::Link(Link::from_action_id(action.id)),
        Cell::Link(Link::from_controller_id(&details.names.controller_id)),
        Cell::Link(build_release_link(&details)),
        Cell::Badge(action.to_badge()),
        Cell::Number(action.retries.count.into()),
    ];
    cells.extend(build_failure_cells(
        action.retries.history.iter().rfind(|ended| ended.cause.is_some()),
    ));
    cells.push(Cell::from_timestamp(action.audit.last_modified_at));
    Row { key: action.id.to_string(), cells }
}

fn build_attempt_row(AttemptDetails { attempt, action, names }: AttemptDetails) -> Row {
    let mut cells = vec![
        Cell::from_timestamp(attempt.timestamp),
        Cell::Link(Link::from_action_id(action)),
        Cell::Link(Link::from_controller_id(&names.controller_id)),
        Cell::Number(attempt.attempt.into()),
        Cell::Badge(attempt.outcome.to_badge()),
    ];
    cells.extend(build_failure_cells(Some(&attempt)));
    Row { key: attempt.device_action_id.to_string(), cells }
}

/// A table of unresolved failures, grouped by cause and status code.
#[derive(Template)]
#[template(path = "partials/failure_groups.html")]
pub struct FailureGroupTable {
    pub failures: FailureSummary,
}

impl HtmlSafe for FailureGroupTable {}

impl FailureGroupTable {
    /// Keeps the first four groups, plus the two remaining groups with the most retrying actions,
    /// so that both failed and retrying actions are represented.
    pub fn from_top_groups(mut failures: FailureSummary) -> Self {
        let mut remaining_groups = failures.groups.split_off(failures.groups.len().min(4));
        remaining_groups.sort_by_key(|group| Reverse(group.retrying));
        failures.omitted_group_count += remaining_groups.len().saturating_sub(2);
        failures.groups.extend(remaining_groups.into_iter().take(2));
        Self { failures }
    }

    fn build_filter_params(group: &FailureGroup, state: &str) -> Form {
        let code = group.code.map_or("none".into(), |code| code.to_string());
        Form::default()
            .with_value("cause", group.cause.as_str())
            .with_value("code", code)
            .with_value("state", state)
    }

    fn build_list_url(&self, group: &FailureGroup, state: &str) -> String {
        Self::build_filter_params(group, state).to_url(FAILURES_TABLE.path)
    }

    fn build_group_retry_url(&self, group: &FailureGroup) -> String {
        build_retry_url(&FAILURES_TABLE.format_query(&Self::build_filter_params(group, "failed")))
    }

    pub fn build_retry_all_url(&self) -> String {
        build_retry_url(
            &FAILURES_TABLE.format_query(&Form::default().with_value("state", "failed")),
        )
    }
}

pub fn build_retry_url(query: &str) -> String {
    build_url("new/retry", &[("q", &query)])
}

#[derive(Template)]
#[template(path = "failures.html")]
struct FailuresPage {
    path: &'static str,
    title: &'static str,
    failure_groups: Option<FailureGroupTable>,
    table: Table,
}

impl Page for FailuresPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("failures", self.title.into())
    }
}

async fn load_actions_table(
    request: &ConsoleRequest,
    definition: &TableDefinition<ActionDetails>,
    params: Form,
) -> Result<Table> {
    Ok(definition.load_table(request, params).await?.with_checkboxes("ids"))
}

#[get("/failures")]
async fn list_failures(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    if let Some(csv_response) = FAILURES_TABLE.export_csv(&request, &params).await? {
        return Ok(csv_response);
    }
    let table = load_actions_table(&request, &FAILURES_TABLE, params).await?;
    // Omit the failure groups when a filter is active, so that the results are at the top.
    let failure_groups = if table.is_filtered {
        None
    } else {
        Some(FailureGroupTable {
            failures: request.run_blocking(overview::get_failure_summary).await?,
        })
    };
    request.render_page(&FailuresPage {
        path: FAILURES_TABLE.path,
        title: "Failures",
        failure_groups,
        table,
    })
}

#[get("/attempts")]
async fn list_attempts(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    if let Some(csv_response) = ATTEMPTS_TABLE.export_csv(&request, &params).await? {
        return Ok(csv_response);
    }
    let table = ATTEMPTS_TABLE.load_table(&request, params).await?;
    request.render_page(&FailuresPage {
        path: ATTEMPTS_TABLE.path,
        title: "Past attempts",
        failure_groups: None,
        table,
    })
}

#[get("/actions")]
async fn list_actions(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    if let Some(csv_response) = ACTIONS_TABLE.export_csv(&request, &params).await? {
        return Ok(csv_response);
    }
    let table = load_actions_table(&request, &ACTIONS_TABLE, params).await?;
    request.render_page(&FailuresPage {
        path: ACTIONS_TABLE.path,
        title: "Actions",
        failure_groups: None,
        table,
    })
}
