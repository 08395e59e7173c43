//! The form for a new rollout or auto-assignment.

use super::list::{build_source_link, get_section_path};
use crate::domain::action_source::{ActionSourceKind, SourceStatus};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::error::DomainError;
use crate::domain::fiql::Query;
use crate::domain::pagination::ListParams;
use crate::domain::target_record::Target;
use crate::domain::time::Timestamp;
use crate::http::body::deserialize_value;
use crate::http::console::form::{Form, build_url, get_input_name};
use crate::http::console::pages::assignment_options;
use crate::http::console::policy_editor::PolicyScope;
use crate::http::console::response::{FlashRedirect, Page, render_fragment};
use crate::http::console::safety_editor::{self, SafetyEditor};
use crate::http::console::session::{ConsoleRequest, RequireRole, Viewer};
use crate::http::console::widgets::{Link, format_number, format_quantity};
use crate::service::action_sources::rollout_group_input::RolloutGroupsInput;
use crate::service::action_sources::rollouts::{self, NewRollout};
use crate::service::action_sources::{SourceInput, auto_assignments, group_preview};
use crate::service::assignments::AssignmentOptions;
use crate::service::listing::{self, ListScope};
use crate::service::{Actor, App, Error, Result, settings};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;
use serde_json::json;

const QUERY_INPUT: &str = "targetFilterQuery";
/// The maximum number of group sizes or ramp-up steps in a preview.
const MAX_PREVIEWED_NUMBERS: usize = 20;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(show_new_rollout)
        .service(create_rollout)
        .service(show_new_auto_assignment)
        .service(create_auto_assignment)
        .service(preview_targets)
        .service(preview_rollout);
}

#[derive(Template)]
#[template(path = "action_sources/create.html")]
struct NewSourcePage {
    kind: ActionSourceKind,
    form: Form,
    releases: Vec<(String, String)>,
}

impl Page for NewSourcePage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        (get_section_path(self.kind), format!("New {}", self.kind.display_name().to_lowercase()))
    }
}

async fn render_source_form(
    request: &ConsoleRequest,
    kind: ActionSourceKind,
    form: Form,
) -> Result<HttpResponse> {
    request.render_page(&NewSourcePage {
        kind,
        form,
        releases: assignment_options::list_assignable_releases(request).await?,
    })
}

fn parse_source_input(form: &Form) -> Result<SourceInput, DomainError> {
    Ok(SourceInput {
        name: form.get_value("name").trim().into(),
        description: form.get_text("description"),
        distribution_set_id: form.parse_release_id()?,
        target_filter_query: form.parse_required_value(QUERY_INPUT)?,
        start_at: None,
        skip_reassigned_since: None,
        exclusion_queries: Vec::new(),
    })
}

/// Adds the initial input values to `params`. `safety` is on unless the tenant's default is `false`.
async fn build_initial_form(request: &ConsoleRequest, params: Form) -> Result<Form> {
    let safety = request.run_blocking(settings::get_effective_settings).await?.default_safety;
    let form = assignment_options::build_initial_form(request, params).await?;
    Ok(safety_editor::populate_form(form, &safety.unwrap_or_default()))
}

fn parse_source_options(form: &Form) -> Result<AssignmentOptions, DomainError> {
    Ok(AssignmentOptions {
        safety: Some(safety_editor::parse_safety(form)?),
        ..assignment_options::parse_assignment_options(form, PolicyScope::NewSource)?
    })
}

fn parse_rollout_groups(form: &Form) -> Result<RolloutGroupsInput, DomainError> {
    let parse_threshold = |name: &str| {
        form.parse_required_value::<i64>(&format!("{name}.expression"))
            .map(|percent| json!({"expression": percent}))
    };
    let mut groups_json = json!({
        "successCondition": parse_threshold("successCondition")?,
        "errorCondition": parse_threshold("errorCondition")?,
        "successAction": {"action": if form.is_checked("pause") { "PAUSE" } else { "NEXTGROUP" }},
    });
    if form.has_value("division", "percentages") {
        let percentages_text = form.parse_required_value::<String>("groups")?;
        let percentages = percentages_text
            .split([',', ';', ' ', '%'])
            .filter(|token| !token.is_empty())
            .map(str::parse::<f64>);
        let percentages: Vec<f64> = percentages.collect::<Result<_, _>>().map_err(|_| {
            DomainError::invalid_field("groups", "must be numbers, such as 5, 25, 70")
        })?;
        let sum: f64 = percentages.iter().sum();
        if !(99.95..=100.05).contains(&sum) {
            return Err(DomainError::invalid_field(
                "groups",
                format!("must add up to 100, not {}", (sum * 100.0).round() / 100.0),
            ));
        }
        groups_json["groups"] =
            percentages.into_iter().map(|percent| json!({"targetPercentage": percent})).collect();
    } else {
        groups_json["amountGroups"] = json!(form.parse_required_value::<i64>("amountGroups")?);
        groups_json["dynamic"] = json!(form.is_checked("dynamic"));
    }
    deserialize_value(groups_json)
}

fn build_creation_redirect(details: &ActionSourceDetails) -> (String, String) {
    let source = &details.source;
    let approval_hint = if source.status == SourceStatus::WaitingForApproval {
        " It needs approval before it can start."
    } else {
        ""
    };
    (
        build_source_link(source).href,
        format!("{} created.{approval_hint}", source.kind.display_name()),
    )
}

fn submit_rollout_form(app: &App, actor: &Actor, form: &Form) -> Result<FlashRedirect> {
    let start_at = match form.get_value("start") {
        "now" => Some(app.now()),
        "later" => Some(
            form.parse_optional_value("startAt")?
                .filter(|timestamp| *timestamp >= Timestamp::EPOCH)
                .ok_or_else(|| {
                    DomainError::invalid_field("startAtLocal", "must be a date and a time")
                })?,
        ),
        _ => None,
    };
    let input = SourceInput { start_at, ..parse_source_input(form)? };
    let new_rollout = NewRollout {
        input,
        group_options: parse_rollout_groups(form)?,
        options: parse_source_options(form)?,
    };
    let (path, message) = rollouts::create_rollout(
        app,
        actor,
        new_rollout,
        form.compute_idempotency_key().as_ref(),
        |details| Ok(build_creation_redirect(&details)),
    )?;
    Ok(FlashRedirect(path, message))
}

#[get("/new/rollout")]
async fn show_new_rollout(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    let defaults = [
        ("division", "percentages"),
        ("groups", "5, 25, 70"),
        ("amountGroups", "4"),
        ("successCondition.expression", "90"),
        ("errorCondition.expression", "10"),
        ("start", "manually"),
    ];
    render_source_form(
        &request,
        ActionSourceKind::Rollout,
        build_initial_form(&request, params).await?.with_defaults(&defaults),
    )
    .await
}

#[post("/new/rollout")]
async fn create_rollout(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    request
        .submit_form(form, submit_rollout_form, async |request, form| {
            render_source_form(request, ActionSourceKind::Rollout, form).await
        })
        .await
}

#[get("/new/auto-assignment")]
async fn show_new_auto_assignment(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    render_source_form(
        &request,
        ActionSourceKind::AutoAssignment,
        build_initial_form(&request, params).await?,
    )
    .await
}

#[post("/new/auto-assignment")]
async fn create_auto_assignment(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let operation = |app: &_, actor: &_, form: &Form| {
        let (path, message) = build_creation_redirect(&auto_assignments::create_auto_assignment(
            app,
            actor,
            parse_source_input(form)?,
            parse_source_options(form)?,
        )?);
        Ok(FlashRedirect(path, message))
    };
    request
        .submit_form(form, operation, async |request, form| {
            render_source_form(request, ActionSourceKind::AutoAssignment, form).await
        })
        .await
}

#[derive(Template)]
#[template(path = "partials/match_count.html")]
struct MatchCount(Option<Result<Link, String>>);

#[post("/previews/targets")]
async fn preview_targets(RequireRole(request): Viewer, form: Form) -> Result<HttpResponse> {
    let Some(query) = form.get_text(QUERY_INPUT) else { return render_fragment(&MatchCount(None)) };
    let href = build_url("targets", &[("q", &query)]);
    let count_query = request.run_blocking(move |app, actor| {
        let count_params = ListParams {
            filter: Some(Query::parse(&query)?),
            sort: Vec::new(),
            offset: 0,
            limit: 0,
            is_reversed: false,
            count_limit: None,
        };
        listing::list_page::<Target>(app, actor, ListScope::All, &count_params)
    });
    render_fragment(&MatchCount(Some(match count_query.await {
        Ok(page) => Ok(Link::new(href, format_quantity(page.total, "target"))),
        Err(Error::Domain(error)) => Err(error.with_label("The query").to_string()),
        Err(error) => return Err(error),
    })))
}

#[derive(Template)]
#[template(path = "partials/rollout_preview.html")]
struct RolloutPreview(Option<Result<RolloutSteps, String>>);

struct RolloutSteps {
    group_sizes: Vec<i64>,
    ramp_up_limits: Vec<i64>,
}

fn format_number_list(numbers: &[i64]) -> String {
    let texts: Vec<_> = numbers.iter().take(MAX_PREVIEWED_NUMBERS).map(format_number).collect();
    match numbers.len() - texts.len() {
        0 => texts.join(" → "),
        omitted_count => format!("{} and {omitted_count} more", texts.join(" → ")),
    }
}

fn compute_rollout_steps(app: &App, actor: &Actor, form: &Form) -> Result<RolloutSteps> {
    let safety = safety_editor::parse_safety(form)?;
    let new_rollout = NewRollout {
        input: parse_source_input(form)?,
        group_options: parse_rollout_groups(form)?,
        options: AssignmentOptions::default(),
    };
    let group_sizes = group_preview::preview_group_sizes(app, actor, &new_rollout)?;
    let target_count = group_sizes.iter().sum();
    let ramp_up = safety.settings().and_then(|safety| safety.ramp_up.settings());
    let limits = ramp_up.into_iter().flat_map(|ramp_up| ramp_up.list_limits(target_count));
    let ramp_up_limits = limits.map(|limit| limit.min(target_count)).collect();
    Ok(RolloutSteps { group_sizes, ramp_up_limits })
}

#[post("/previews/rollout")]
async fn preview_rollout(RequireRole(request): Viewer, form: Form) -> Result<HttpResponse> {
    if form.get_text(QUERY_INPUT).is_none() {
        return render_fragment(&RolloutPreview(None));
    }
    let steps = request.run_blocking(move |app, actor| compute_rollout_steps(app, actor, &form));
    render_fragment(&RolloutPreview(Some(match steps.await {
        Ok(steps) => Ok(steps),
        Err(Error::Domain(error)) => Err(error.format_message(get_input_name(&error))),
        Err(error) => return Err(error),
    })))
}
