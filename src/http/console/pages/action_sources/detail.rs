//! The detail page of a rollout or auto-assignment: progress, retry budget, circuit breaker,
//! commands and retry policy.

use super::list::{SourceSummary, build_source_link, get_section_path, get_source_facet};
use super::status_text::{describe_pause, describe_wait};
use crate::domain::action::safety_state::Omission;
use crate::domain::action::verification::Verification;
use crate::domain::action_source::rollout_group::RolloutGroup;
use crate::domain::action_source::waiting_for::WaitingFor;
use crate::domain::action_source::{ActionSource, ActionSourceKind, Command, SourceStatus};
use crate::domain::audit::AuditStamp;
use crate::domain::auth::Role;
use crate::domain::ids::SourceId;
use crate::domain::retry::PolicySource;
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::circuit_breaker::CircuitState;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use crate::http::console::form::{Form, build_url};
use crate::http::console::pages::action_lists::{ACTIONS_TABLE, build_retry_url};
use crate::http::console::pages::assignment_options;
use crate::http::console::policy_editor::{self, PolicyScope};
use crate::http::console::response::{FlashRedirect, Page};
use crate::http::console::safety_editor;
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::{ActionDisplayStatus, ToBadge};
use crate::http::console::widgets::{
    Badge, Cell, ChartSegment, DetailRows, Icon, Link, ProgressBar, Time, format_number,
    format_quantity,
};
use crate::service::Result;
use crate::service::action_sources::{self, SourceRef, SourceUpdate, related_sources};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;
use serde::Deserialize;

/// Maximum number of groups shown, keeping the latest. A dynamic rollout can have thousands.
const MAX_DISPLAYED_GROUPS: usize = 500;

/// Each command with its button label, confirmation prompt and success message.
const COMMANDS: [(Command, &str, &str, &str); 9] = [
    (Command::Approve, "Approve", "", "Approved."),
    (Command::Start, "Start", "", "Started."),
    (Command::Resume, "Resume", "", "Resumed."),
    (
        Command::Pause,
        "Pause",
        "",
        "Paused. Updates in progress continue, and no new updates start.",
    ),
    (
        Command::TriggerNextGroup,
        "Start next group",
        "Start the next group now, regardless of the results of the running groups?",
        "The next group has started.",
    ),
    (Command::ResetBreaker, "Close breaker", "", "The breaker is closed."),
    (
        Command::Deny,
        "Deny",
        "Deny approval? This permanently prevents it from starting.",
        "Denied.",
    ),
    (
        Command::Stop,
        "Stop",
        "Stop this rollout permanently, and cancel its running actions?",
        "Stopping.",
    ),
    (Command::Delete, "Delete", "Delete permanently? This cannot be undone.", "Deleted."),
];

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(show_source)
        .service(show_policy)
        .service(change_policy)
        .service(execute_source_command);
}

#[derive(Deserialize)]
pub(super) struct SourcePath {
    section: String,
    id: SourceId,
}

#[derive(Deserialize)]
struct CommandPath {
    command: Command,
}

impl SourcePath {
    pub(super) fn to_source_ref(&self) -> SourceRef {
        SourceRef(
            if self.section == get_section_path(ActionSourceKind::Rollout) {
                ActionSourceKind::Rollout
            } else {
                ActionSourceKind::AutoAssignment
            },
            self.id,
        )
    }

    pub(super) fn to_page_path(&self) -> String {
        format!("{}/{}", self.section, self.id)
    }
}

#[derive(Template)]
#[template(path = "action_sources/detail.html")]
struct SourcePage {
    summary: SourceSummary,
    /// Its rollbacks, and the source that it rolls back.
    related_sources: Vec<ActionSource>,
    can_operate: bool,
    now: Timestamp,
}

impl Page for SourcePage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        (get_section_path(self.source().kind), self.source().info.name.clone())
    }
}

impl SourcePage {
    fn source(&self) -> &ActionSource {
        &self.summary.source
    }

    /// Returns the name, label, confirmation prompt and CSS class of each command that is valid
    /// in the current state and would change that state.
    fn list_available_commands(
        &self,
    ) -> Vec<(&'static str, &'static str, &'static str, &'static str)> {
        let source = self.source();
        let available_commands = COMMANDS.iter().filter(|(command, ..)| {
            let mut simulated_source = source.clone();
            let is_valid = simulated_source
                .apply_command(*command, AuditStamp { username: "", timestamp: self.now })
                .is_ok();
            let get_state = |source: &ActionSource| (source.status, source.breaker.opened_at());
            is_valid
                && (get_state(&simulated_source), &simulated_source.groups)
                    != (get_state(source), &source.groups)
        });
        let get_css_class = |command: Command| match command {
            Command::Approve | Command::Start | Command::Resume => "primary",
            Command::Deny | Command::Stop | Command::Delete => "danger",
            _ => "",
        };
        available_commands
            .map(|(command, label, prompt, _)| {
                (command.as_str(), *label, *prompt, get_css_class(*command))
            })
            .collect()
    }

    fn list_displayed_groups(&self) -> Vec<(&RolloutGroup, ProgressBar)> {
        let groups = &self.source().groups;
        let latest_groups = groups[groups.len().saturating_sub(MAX_DISPLAYED_GROUPS)..].iter();
        latest_groups
            .map(|group| {
                (group, ActionDisplayStatus::build_progress_bar(&group.counts, "group", group.id.0))
            })
            .collect()
    }

    fn find_soak_end(&self) -> Option<Timestamp> {
        let source = self.source();
        source.compute_soak_end().filter(|_| source.compute_waiting_for() == Some(WaitingFor::Soak))
    }

    fn can_roll_back(&self) -> bool {
        let source = self.source();
        self.can_operate
            && source.counts.count_started_actions() > 0
            && !matches!(source.status, SourceStatus::Deleting | SourceStatus::Deleted)
    }

    fn can_exclude(&self) -> bool {
        let source = self.source();
        self.can_operate
            && !source.is_withdrawn()
            && (!source.has_ended() || source.counts.count_open_actions() > 0)
    }

    /// Returns the counts by verification and omission. A count of 0 is omitted if its rule is off.
    fn list_safety_counts(&self) -> Vec<ChartSegment> {
        let (counts, settings) = (&self.source().counts, self.source().safety.settings());
        let (facet_name, id) = get_source_facet(self.source());
        let build_segment = |badge: Badge, count: i64, query: &str, is_enabled: bool| {
            let href = build_url("actions", &[(facet_name, &id), ("q", &query)]);
            (is_enabled || count > 0).then_some(ChartSegment { badge, count, href })
        };
        let has_verification =
            settings.is_some_and(|safety| safety.verification.settings().is_some());
        let verification_segments = [
            (Verification::Verified, counts.verified),
            (Verification::Pending, counts.verifying),
            (Verification::Silent, counts.silent),
            (Verification::Fallback, counts.fallbacks),
        ]
        .map(|(verification, count)| {
            let query = format!("verification=={};excluded==false", verification.as_str());
            build_segment(verification.to_badge(), count, &query, has_verification)
        });
        let omission_segments = [
            (Omission::Straggler, counts.stragglers, "straggler==true"),
            (Omission::Excluded, counts.count_excluded_actions(), "excluded==true"),
        ]
        .map(|(omission, count, query)| {
            build_segment(omission.to_badge(), count, query, settings.is_some())
        });
        verification_segments.into_iter().chain(omission_segments).flatten().collect()
    }

    fn build_safety_rows(&self) -> DetailRows {
        let safety = self.source().safety.resolve_settings();
        let mut rows = safety_editor::build_safety_rows(safety.as_ref().and_then(BoolOr::settings));
        rows.extend(self.source().safety.exclusions.queries.iter().map(|query| {
            ("Excluded", Cell::Link(Link::new(build_url("targets", &[("q", query)]), query)))
        }));
        rows
    }

    fn get_circuit_state(&self) -> Option<CircuitState> {
        self.source().compute_circuit_state(self.now)
    }

    fn build_retry_failed_url(&self) -> Option<String> {
        let (name, id) = get_source_facet(self.source());
        let query = ACTIONS_TABLE
            .format_query(&Form::default().with_value(name, id).with_value("state", "failed"));
        (self.source().counts.error > 0 && !self.source().is_withdrawn())
            .then(|| build_retry_url(&query))
    }

    fn build_detail_rows(&self) -> DetailRows {
        let ActionSource { info, deployment, audit, .. } = self.source();
        let mut rows =
            vec![
                ("Release", Cell::Link(self.summary.release.clone())),
                (
                    "Targets",
                    Cell::Link(Link::new(
                        build_url("targets", &[("q", &deployment.query)]),
                        &deployment.query,
                    )),
                ),
                (
                    "New targets",
                    Cell::from_optional_text(deployment.dynamic.as_ref().map(|template| {
                        format!("Added dynamically, {} per group", template.capacity)
                    })),
                ),
            ];
        rows.extend(assignment_options::build_detail_rows(&deployment.action_spec));
        rows.extend([
            (
                "Reinstall",
                Cell::from_optional_text(
                    deployment.reinstall.then_some("Also on targets that have the release"),
                ),
            ),
            ("Start", Cell::from_timestamp(deployment.start_at)),
            ("Created", Cell::from_timestamp(audit.created_at)),
            ("By", Cell::Text(audit.created_by.clone())),
            ("Decided by", Cell::from_optional_text(info.decided_by.as_ref())),
            ("Remark", Cell::from_optional_text(info.approval_remark.as_ref())),
        ]);
        rows
    }

    fn build_policy_rows(&self) -> DetailRows {
        let source_policy = self.source().policy.as_deref();
        let mut rows = policy_editor::build_policy_rows(source_policy.map(|policy| &policy.rules));
        rows.push((
            "From",
            Cell::from_optional_text(
                source_policy
                    .filter(|policy| policy.source == PolicySource::Tenant)
                    .map(|_| "The default policy"),
            ),
        ));
        rows
    }
}

#[derive(Template)]
#[template(path = "action_sources/policy.html")]
struct PolicyPage {
    summary: SourceSummary,
    form: Form,
}

impl Page for PolicyPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        (get_section_path(self.summary.source.kind), "Retry policy".into())
    }
}

pub(super) async fn load_source_summary(
    request: &ConsoleRequest,
    source: SourceRef,
) -> Result<SourceSummary> {
    request
        .run_blocking(move |app, actor| action_sources::get_source(app, actor, source))
        .await
        .map(|details| SourceSummary::from_details(details, request.actor.now()))
}

#[get("/{section:rollouts|auto-assignments}/{id}")]
async fn show_source(request: ConsoleRequest, path: Path<SourcePath>) -> Result<HttpResponse> {
    let source = path.to_source_ref();
    let query = request.run_blocking(move |app, actor| {
        let details = action_sources::get_source(app, actor, source)?;
        Ok((related_sources::list_related_sources(app, &details.source)?, details))
    });
    let (related_sources, details) = query.await?;
    request.render_page(&SourcePage {
        summary: SourceSummary::from_details(details, request.actor.now()),
        related_sources,
        can_operate: request.actor.role >= Role::Operator,
        now: request.actor.now(),
    })
}

#[get("/{section:rollouts|auto-assignments}/{id}/policy")]
async fn show_policy(request: ConsoleRequest, path: Path<SourcePath>) -> Result<HttpResponse> {
    let summary = load_source_summary(&request, path.to_source_ref()).await?;
    let form = policy_editor::populate_form(
        Form::default(),
        summary.source.policy.as_ref().map(|policy| &policy.rules),
    );
    request.render_page(&PolicyPage { summary, form })
}

#[post("/{section:rollouts|auto-assignments}/{id}/policy")]
async fn change_policy(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    form: Form,
) -> Result<HttpResponse> {
    let source = path.to_source_ref();
    let operation = move |app: &_, actor: &_, form: &Form| {
        let change = SourceUpdate {
            retry: policy_editor::parse_policy(form, PolicyScope::ExistingSource)?,
            ..SourceUpdate::default()
        };
        action_sources::update_source(app, actor, source, change)?;
        Ok(FlashRedirect(path.to_page_path(), "The policy is saved.".into()))
    };
    request
        .submit_form(form, operation, async |request, form| {
            request.render_page(&PolicyPage {
                summary: load_source_summary(request, source).await?,
                form,
            })
        })
        .await
}

#[post("/{section:rollouts|auto-assignments}/{id}/{command}", name = "command_source")]
async fn execute_source_command(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    command_path: Path<CommandPath>,
    form: Form,
) -> Result<HttpResponse> {
    let command = command_path.command;
    let redirect_path =
        if command == Command::Delete { path.section.clone() } else { path.to_page_path() };
    let operation = move |app: &_, actor: &_| {
        action_sources::execute_command(
            app,
            actor,
            path.to_source_ref(),
            command,
            form.get_text("remark"),
        )?;
        Ok(COMMANDS
            .iter()
            .filter(|(candidate, ..)| *candidate == command)
            .map(|(.., success_message)| *success_message)
            .collect())
    };
    request.execute_command(redirect_path, operation).await
}
