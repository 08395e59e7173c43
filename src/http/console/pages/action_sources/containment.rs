//! Rollback and exclusion: a dry-run preview, then a confirmation that is bound to it.

use super::detail::{SourcePath, load_source_summary};
use super::list::{SourceSummary, get_section_path};
use crate::domain::action_source::{ActionSourceKind, SourceStatus};
use crate::domain::auth::Role;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::ErrorKind;
use crate::http::console::form::Form;
use crate::http::console::response::{FlashRedirect, Page};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::widgets::{Icon, Link, format_number, format_quantity};
use crate::service::action_sources::rollback::{self, RollbackResult, SkippedTargets};
use crate::service::action_sources::target_selection::SelectionInput;
use crate::service::action_sources::{SourceRef, exclusion};
use crate::service::{Actor, App, Error, Result};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(show_rollback)
        .service(roll_back_source)
        .service(show_exclusion)
        .service(exclude_from_source);
}

#[derive(Clone, Copy, PartialEq)]
enum Containment {
    Rollback,
    Exclusion,
}

impl Containment {
    fn get_label(self) -> &'static str {
        match self {
            Self::Rollback => "Roll back",
            Self::Exclusion => "Exclude",
        }
    }

    fn get_path_segment(self) -> &'static str {
        match self {
            Self::Rollback => "rollback",
            Self::Exclusion => "exclude",
        }
    }

    /// Runs the command as a dry run. Returns `None` if an exclusion has no `query` yet.
    fn load_preview(
        self,
        app: &App,
        actor: &Actor,
        source: SourceRef,
        query: Option<String>,
    ) -> Result<Option<Preview>> {
        let input = SelectionInput { q: query, dry_run: Some(true), ..SelectionInput::default() };
        match self {
            Self::Rollback => {
                let result = rollback::roll_back_source(app, actor, source, &input, None)?;
                Preview::from_rollback(app, actor, result).map(Some)
            }
            Self::Exclusion if input.q.is_none() => Ok(None),
            Self::Exclusion => {
                let result = exclusion::exclude_targets(app, actor, source, &input, None)?;
                Ok(Some(Preview {
                    target_count: result.excluded as i64,
                    fingerprint: result.fingerprint,
                    ..Preview::default()
                }))
            }
        }
    }
}

#[derive(Default)]
struct Preview {
    target_count: i64,
    /// The number of targets that return to each release.
    releases: Vec<(i64, Link)>,
    skipped: Vec<(i64, &'static str)>,
    fingerprint: String,
}

impl Preview {
    fn from_rollback(app: &App, actor: &Actor, result: RollbackResult) -> Result<Self> {
        let releases = result.rollouts.iter().map(|rollout| {
            let set: DistributionSet = app.get_entity(actor, rollout.distribution_set_id)?;
            let name = format!("{}:{}", set.fields.name, set.fields.version);
            Ok((rollout.target_count as i64, Link::from_release(set.id, name)))
        });
        Ok(Self {
            target_count: count_returned_targets(&result),
            releases: releases.collect::<Result<_>>()?,
            skipped: list_skip_reasons(result.skipped),
            fingerprint: result.fingerprint,
        })
    }
}

fn count_returned_targets(result: &RollbackResult) -> i64 {
    result.rollouts.iter().map(|rollout| rollout.target_count as i64).sum()
}

/// Returns each non-zero count of `skipped` with its explanation.
fn list_skip_reasons(skipped: SkippedTargets) -> Vec<(i64, &'static str)> {
    let reasons = [
        (
            skipped.no_previous_set,
            "No previous release is known, or this release was installed beforehand.",
        ),
        (
            skipped.set_unusable,
            "The previous release is deleted, invalid, incomplete or incompatible.",
        ),
        (skipped.superseded, "Another release has been assigned since, for example by a rollback."),
    ];
    reasons
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, text)| (count as i64, text))
        .collect()
}

#[derive(Template)]
#[template(path = "action_sources/containment.html")]
struct ContainmentPage {
    command: Containment,
    summary: SourceSummary,
    /// The previewed query, with the error of the dry run.
    query_form: Form,
    /// The confirmation, with the error of its submission.
    form: Form,
    preview: Option<Preview>,
    can_operate: bool,
}

impl Page for ContainmentPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        (get_section_path(self.summary.source.kind), self.command.get_label().into())
    }
}

impl ContainmentPage {
    fn describe_side_effect(&self) -> &'static str {
        match (self.command, self.query_form.get_text("q"), self.summary.source.kind) {
            (Containment::Exclusion, ..) => {
                "Targets that match later are excluded too. An exclusion cannot be undone."
            }
            (_, Some(_), _) => "All matching targets are also excluded. The others continue.",
            (_, None, ActionSourceKind::Rollout) => "The rollout is stopped permanently.",
            (_, None, ActionSourceKind::AutoAssignment) => "The auto-assignment is paused.",
        }
    }
}

async fn render_containment_page(
    request: &ConsoleRequest,
    command: Containment,
    source: SourceRef,
    form: Form,
) -> Result<HttpResponse> {
    let summary = load_source_summary(request, source).await?;
    let query = form.get_text("q");
    let mut query_form = Form::default().with_value("q", query.as_deref().unwrap_or_default());
    let dry_run =
        request.run_blocking(move |app, actor| command.load_preview(app, actor, source, query));
    let preview = match dry_run.await {
        Err(Error::Domain(error)) => {
            query_form.set_error(error);
            None
        }
        result => result?,
    };
    let can_operate = request.actor.role >= Role::Operator;
    request.render_page(&ContainmentPage {
        command,
        summary,
        query_form,
        form,
        preview,
        can_operate,
    })
}

/// A missing fingerprint matches no preview, so the command cannot run unconfirmed.
fn parse_confirmation(form: &Form) -> SelectionInput {
    SelectionInput {
        q: form.get_text("q"),
        dry_run: None,
        reason: form.get_text("reason"),
        expected_fingerprint: Some(form.get_value("fingerprint").to_owned()),
    }
}

#[get("/{section:rollouts|auto-assignments}/{id}/rollback")]
async fn show_rollback(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    params: Form,
) -> Result<HttpResponse> {
    render_containment_page(&request, Containment::Rollback, path.to_source_ref(), params).await
}

#[post("/{section:rollouts|auto-assignments}/{id}/rollback")]
async fn roll_back_source(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    form: Form,
) -> Result<HttpResponse> {
    let source = path.to_source_ref();
    let operation = move |app: &_, actor: &_, form: &Form| {
        let (input, key) = (parse_confirmation(form), form.compute_idempotency_key());
        let result = rollback::roll_back_source(app, actor, source, &input, key.as_ref())?;
        let mut message =
            format!("Rolling back {}", format_quantity(count_returned_targets(&result), "target"));
        match list_skip_reasons(result.skipped).iter().map(|(count, _)| count).sum::<i64>() {
            0 => {}
            skipped_count => message += &format!("; {} skipped", format_number(skipped_count)),
        }
        // The source's page links to all of its rollbacks.
        let only_rollout = result.rollouts.first().filter(|_| result.rollouts.len() == 1);
        let result_path = match only_rollout.and_then(|rollout| rollout.id) {
            Some(id) => format!("{}/{id}", get_section_path(ActionSourceKind::Rollout)),
            None => path.to_page_path(),
        };
        Ok(FlashRedirect(result_path, message + "."))
    };
    request
        .submit_form(form, operation, async |request, form| {
            render_containment_page(request, Containment::Rollback, source, form).await
        })
        .await
}

#[get("/{section:rollouts|auto-assignments}/{id}/exclude")]
async fn show_exclusion(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    params: Form,
) -> Result<HttpResponse> {
    render_containment_page(&request, Containment::Exclusion, path.to_source_ref(), params).await
}

#[post("/{section:rollouts|auto-assignments}/{id}/exclude")]
async fn exclude_from_source(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    form: Form,
) -> Result<HttpResponse> {
    let source = path.to_source_ref();
    let operation = move |app: &_, actor: &_, form: &Form| {
        let (input, key) = (parse_confirmation(form), form.compute_idempotency_key());
        let result = exclusion::exclude_targets(app, actor, source, &input, key.as_ref())?;
        let message = match result.excluded {
            0 => "The exclusion is saved. It currently affects no further target.".to_owned(),
            count => format!("Excluded {}.", format_quantity(count as i64, "target")),
        };
        Ok(FlashRedirect(path.to_page_path(), message))
    };
    request
        .submit_form(form, operation, async |request, form| {
            render_containment_page(request, Containment::Exclusion, source, form).await
        })
        .await
}
