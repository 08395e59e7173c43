//! The form that assigns a release to the selected targets.

use super::assignment_options;
use crate::domain::error::{DomainError, ErrorKind};
use crate::http::console::form::Form;
use crate::http::console::policy_editor::PolicyScope;
use crate::http::console::response::{FlashRedirect, Page};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::widgets::{Link, format_quantity};
use crate::service::assignments::{self, AssignmentMode, AssignmentRequest};
use crate::service::{Actor, App, Result};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_assignment).service(create_assignment);
}

#[derive(Template)]
#[template(path = "assignment.html")]
struct AssignmentPage {
    form: Form,
    releases: Vec<(String, String)>,
}

impl Page for AssignmentPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("targets", "Assign a release".into())
    }
}

async fn render_assignment_form(request: &ConsoleRequest, form: Form) -> Result<HttpResponse> {
    if form.get_values("targets").is_empty() {
        return Err(DomainError::new(ErrorKind::Invalid, "No target is selected.").into());
    }
    request.render_page(&AssignmentPage {
        form,
        releases: assignment_options::list_assignable_releases(request).await?,
    })
}

fn assign_release(app: &App, actor: &Actor, form: &Form) -> Result<FlashRedirect> {
    let (set, options) = (
        form.parse_release_id()?,
        assignment_options::parse_assignment_options(form, PolicyScope::Assignment)?,
    );
    let requests = form.get_values("targets").into_iter().map(|controller_id| AssignmentRequest {
        controller_id,
        set,
        options: options.clone(),
    });
    let mode = AssignmentMode { offline: false, skip_unknown_targets: false };
    let result = assignments::assign_sets(
        app,
        actor,
        Some(set),
        requests.collect(),
        mode,
        form.compute_idempotency_key().as_ref(),
    )?;
    let mut message =
        format!("Assigned to {}.", format_quantity(result.actions.len() as i64, "target"));
    if result.already_assigned > 0 {
        message += &format!(" Already assigned: {}.", result.already_assigned);
    }
    Ok(match result.actions[..] {
        [(action_id, _)] => FlashRedirect(Link::from_action_id(action_id).href, message),
        _ => FlashRedirect("actions".into(), message),
    })
}

#[get("/new/assignment")]
async fn show_assignment(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    render_assignment_form(
        &request,
        assignment_options::build_initial_form(&request, params).await?,
    )
    .await
}

#[post("/new/assignment")]
async fn create_assignment(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    request.submit_form(form, assign_release, render_assignment_form).await
}
