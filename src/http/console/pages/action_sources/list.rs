//! The lists of rollouts and of auto-assignments.

use crate::domain::action_source::{ActionSource, ActionSourceKind};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::retry::circuit_breaker::CircuitState;
use crate::domain::time::Timestamp;
use crate::http::console::filter::Filter;
use crate::http::console::form::Form;
use crate::http::console::response::Page;
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::{ActionDisplayStatus, ToBadge};
use crate::http::console::table::{Facet, Row, Table, TableDefinition};
use crate::http::console::widgets::{Badge, Cell, Icon, Link, ProgressBar};
use crate::service::Result;
use crate::service::listing::ListScope;
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(list_rollouts).service(list_auto_assignments);
}

const ROLLOUTS_TABLE: TableDefinition<ActionSourceDetails> = TableDefinition {
    path: get_section_path(ActionSourceKind::Rollout),
    item_name: "rollout",
    empty_message: "There are no rollouts yet.",
    columns: &[
        ("Name", "name"),
        ("Status", "status"),
        ("Release", ""),
        ("Progress", ""),
        ("Targets", ""),
        ("Updated", ""),
        ("Failed", ""),
        ("Created", "createdAt"),
    ],
    default_sort: "createdAt:DESC",
    search_fields: &["name", "description", "distributionSet.name"],
    example_query: "status==paused",
    scope: ListScope::ActionSources(ActionSourceKind::Rollout),
    base_filter: None,
    facets: &[Facet {
        name: "release",
        label: "Release",
        build_filter: |id| Filter::new_equality("distributionSet.id", id),
    }],
    build_row: build_source_row,
};

const AUTO_ASSIGNMENTS_TABLE: TableDefinition<ActionSourceDetails> = TableDefinition {
    path: get_section_path(ActionSourceKind::AutoAssignment),
    item_name: "auto-assignment",
    empty_message: "There are no auto-assignments yet.",
    scope: ListScope::ActionSources(ActionSourceKind::AutoAssignment),
    ..ROLLOUTS_TABLE
};

pub const fn get_section_path(kind: ActionSourceKind) -> &'static str {
    match kind {
        ActionSourceKind::Rollout => "rollouts",
        ActionSourceKind::AutoAssignment => "auto-assignments",
    }
}

pub fn build_source_link(source: &ActionSource) -> Link {
    Link::new(format!("{}/{}", get_section_path(source.kind), source.id), &source.info.name)
}

/// Returns the name and value of the query parameter that filters the action list by `source`.
pub fn get_source_facet(source: &ActionSource) -> (&'static str, i64) {
    (
        if source.kind == ActionSourceKind::Rollout { "rollout" } else { "autoAssignment" },
        source.id.0,
    )
}

fn build_source_progress_bar(source: &ActionSource) -> ProgressBar {
    let (facet_name, id) = get_source_facet(source);
    ActionDisplayStatus::build_progress_bar(&source.counts, facet_name, id)
}

/// An action source with the links, badges and progress bar that summarize it.
pub struct SourceSummary {
    pub link: Link,
    pub release: Link,
    pub status: Badge,
    /// Set if the circuit breaker is open or probing, or if the source is waiting for retries.
    pub warning: Option<Badge>,
    pub progress_bar: ProgressBar,
    pub source: ActionSource,
}

impl SourceSummary {
    pub fn from_details(
        ActionSourceDetails { source, set_name }: ActionSourceDetails,
        now: Timestamp,
    ) -> Self {
        let warning = match source.compute_circuit_state(now) {
            Some(CircuitState::Open | CircuitState::Probing) => {
                Some(Badge { label: "Breaker open", ..CircuitState::Open.to_badge() })
            }
            _ => source.is_waiting_for_retries().then_some(Badge {
                tone: "waiting",
                icon: Icon::Clock,
                label: "Waiting for retries",
            }),
        };
        Self {
            link: build_source_link(&source),
            release: Link::from_release(source.deployment.action_spec.set, set_name),
            status: source.to_badge(),
            warning,
            progress_bar: build_source_progress_bar(&source),
            source,
        }
    }
}

fn build_source_row(ActionSourceDetails { source, set_name }: ActionSourceDetails) -> Row {
    let cells = vec![
        Cell::Link(build_source_link(&source)),
        Cell::Badge(source.to_badge()),
        Cell::Link(Link::from_release(source.deployment.action_spec.set, set_name)),
        Cell::ProgressBar(build_source_progress_bar(&source)),
        Cell::Number(source.total_targets),
        Cell::Number(source.counts.finished),
        Cell::Number(source.counts.error),
        Cell::from_timestamp(source.audit.created_at),
    ];
    Row { key: source.id.to_string(), cells }
}

#[derive(Template)]
#[template(path = "action_sources/list.html")]
struct SourcesPage {
    kind: ActionSourceKind,
    table: Table,
}

impl Page for SourcesPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        (get_section_path(self.kind), format!("{}s", self.kind.display_name()))
    }
}

async fn render_source_list(
    request: &ConsoleRequest,
    kind: ActionSourceKind,
    definition: &TableDefinition<ActionSourceDetails>,
    params: Form,
) -> Result<HttpResponse> {
    match definition.export_csv(request, &params).await? {
        Some(csv_response) => Ok(csv_response),
        None => request.render_page(&SourcesPage {
            kind,
            table: definition.load_table(request, params).await?,
        }),
    }
}

#[get("/rollouts")]
async fn list_rollouts(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    render_source_list(&request, ActionSourceKind::Rollout, &ROLLOUTS_TABLE, params).await
}

#[get("/auto-assignments")]
async fn list_auto_assignments(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    render_source_list(&request, ActionSourceKind::AutoAssignment, &AUTO_ASSIGNMENTS_TABLE, params)
        .await
}
