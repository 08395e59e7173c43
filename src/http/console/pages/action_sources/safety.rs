//! The page that edits the `safety` of a rollout or auto-assignment.

use super::detail::{SourcePath, load_source_summary};
use super::list::{SourceSummary, get_section_path};
use crate::domain::retry::budget::BoolOr;
use crate::http::console::form::Form;
use crate::http::console::response::{FlashRedirect, Page};
use crate::http::console::safety_editor::{self, SafetyEditor};
use crate::http::console::session::ConsoleRequest;
use crate::service::Result;
use crate::service::action_sources::{self, SourceUpdate};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_safety).service(change_safety);
}

#[derive(Template)]
#[template(path = "action_sources/safety.html")]
struct SafetyPage {
    summary: SourceSummary,
    form: Form,
}

impl Page for SafetyPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        (get_section_path(self.summary.source.kind), "Safety".into())
    }
}

#[get("/{section:rollouts|auto-assignments}/{id}/safety")]
async fn show_safety(request: ConsoleRequest, path: Path<SourcePath>) -> Result<HttpResponse> {
    let summary = load_source_summary(&request, path.to_source_ref()).await?;
    let requested = summary.source.safety.requested().unwrap_or(&BoolOr::Enabled(false));
    let form = safety_editor::populate_form(Form::default(), requested);
    request.render_page(&SafetyPage { summary, form })
}

#[post("/{section:rollouts|auto-assignments}/{id}/safety")]
async fn change_safety(
    request: ConsoleRequest,
    path: Path<SourcePath>,
    form: Form,
) -> Result<HttpResponse> {
    let source = path.to_source_ref();
    let operation = move |app: &_, actor: &_, form: &Form| {
        let safety = Some(safety_editor::parse_safety(form)?);
        let update = SourceUpdate { safety, ..SourceUpdate::default() };
        action_sources::update_source(app, actor, source, update)?;
        Ok(FlashRedirect(path.to_page_path(), "The safety settings are saved.".into()))
    };
    request
        .submit_form(form, operation, async |request, form| {
            let summary = load_source_summary(request, source).await?;
            request.render_page(&SafetyPage { summary, form })
        })
        .await
}
