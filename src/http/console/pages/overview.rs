//! The home page: the fleet overview or, on an empty server, the setup instructions.

use super::action_lists::FailureGroupTable;
use super::action_sources::list::SourceSummary;
use super::failure_chart::{FailureChart, TimeRange};
use super::targets::detail::ClientConfig;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::pagination::ListParams;
use crate::domain::string_enum::StringEnum;
use crate::domain::target_record::Target;
use crate::domain::update_status::UpdateStatus;
use crate::http::console::form::{Form, build_url};
use crate::http::console::response::Page;
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::ToBadge;
use crate::http::console::widgets::{
    ChartSegment, Icon, ProgressBar, format_number, format_quantity,
};
use crate::service::listing::{self, ListScope};
use crate::service::{Result, overview, targets};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get};
use askama::Template;

const MAX_DISPLAYED_SOURCES: usize = 8;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_overview);
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    target_statuses: ProgressBar,
    failure_groups: FailureGroupTable,
    failure_chart: FailureChart,
    sources: Vec<SourceSummary>,
    omitted_source_count: i64,
}

impl Page for OverviewPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("", "Overview".into())
    }
}

impl OverviewPage {
    fn count_targets(&self) -> i64 {
        self.target_statuses.0.iter().map(|segment| segment.count).sum()
    }
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct WelcomePage {
    release: Option<DistributionSet>,
    target: Option<Target>,
    client_config: ClientConfig,
}

impl Page for WelcomePage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("", "Welcome".into())
    }
}

#[get("/")]
async fn show_overview(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    use UpdateStatus::*;
    let now = request.actor.now();
    let time_range = match TimeRange::find_by_name(params.get_value("span")) {
        Some(time_range) => time_range,
        None => {
            let first_attempt_at = request
                .run_blocking(move |app, actor| {
                    overview::find_first_attempt_time(
                        app,
                        actor,
                        TimeRange::DEFAULT.compute_start_time(now),
                    )
                })
                .await?;
            first_attempt_at
                .and_then(|first_attempt_at| TimeRange::find_shortest_range(first_attempt_at, now))
                .unwrap_or(TimeRange::DEFAULT)
        }
    };
    let start = time_range.compute_start_time(now);
    let Some(mut overview_data) = request
        .run_blocking(move |app, actor| {
            overview::get_overview(app, actor, start, time_range.bucket_duration)
        })
        .await?
    else {
        return render_welcome_page(&request, params.get_text("token")).await;
    };
    let build_segment = |status: UpdateStatus| ChartSegment {
        badge: status.to_badge(),
        count: overview_data
            .targets
            .iter()
            .find(|(counted_status, _)| *counted_status == status)
            .map_or(0, |(_, count)| *count),
        href: build_url("targets", &[("status", &status.as_str())]),
    };
    // Sort action sources with running actions first.
    overview_data.sources.sort_by_key(|details| {
        (details.source.counts.running == 0, details.source.kind, -details.source.id.0)
    });
    request.render_page(&OverviewPage {
        target_statuses: ProgressBar(
            [InSync, Pending, Error, Registered, Unknown].map(build_segment).into(),
        ),
        failure_chart: FailureChart::new(time_range, start, &overview_data.attempts),
        failure_groups: FailureGroupTable::from_top_groups(overview_data.failures),
        omitted_source_count: overview_data.sources.len().saturating_sub(MAX_DISPLAYED_SOURCES)
            as i64,
        sources: overview_data
            .sources
            .into_iter()
            .take(MAX_DISPLAYED_SOURCES)
            .map(|details| SourceSummary::from_details(details, now))
            .collect(),
    })
}

/// Renders the setup instructions. `revealed_controller_id` selects the target whose token is
/// shown.
async fn render_welcome_page(
    request: &ConsoleRequest,
    revealed_controller_id: Option<String>,
) -> Result<HttpResponse> {
    let reveal_token = revealed_controller_id.is_some();
    let list_params = ListParams::from_limit(1);
    let query = request.run_blocking(move |app, actor| {
        let release =
            listing::list_page::<DistributionSet>(app, actor, ListScope::NotDeleted, &list_params)?
                .items
                .pop();
        let target = match revealed_controller_id {
            Some(id) => Some(targets::get_target(app, actor, &id)?.0),
            None => {
                listing::list_page::<Target>(app, actor, ListScope::All, &list_params)?.items.pop()
            }
        };
        Ok((release, target))
    });
    let (release, target) = query.await?;
    request.render_page(&WelcomePage {
        client_config: ClientConfig::new(request, target.as_ref(), reveal_token),
        release,
        target,
    })
}
