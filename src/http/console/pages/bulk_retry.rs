//! Bulk retry of actions: a dry-run preview, then the retry request.

use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::ActionId;
use crate::domain::time::Duration;
use crate::http::console::form::Form;
use crate::http::console::response::{FlashRedirect, Page};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::widgets::{format_duration, format_number, format_quantity};
use crate::service::Result;
use crate::service::retries::{self, BulkRetryCounts, BulkRetryInput};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_bulk_retry).service(retry_actions);
}

#[derive(Template)]
#[template(path = "bulk_retry.html")]
struct BulkRetryPage {
    form: Form,
    retried: i64,
    skipped: Vec<(i64, String)>,
}

impl Page for BulkRetryPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("failures", "Retry".into())
    }
}

fn parse_action_selection(form: &Form) -> Result<BulkRetryInput, DomainError> {
    let ids: Vec<ActionId> =
        form.get_values("ids").iter().filter_map(|id| id.parse().ok().map(ActionId)).collect();
    match form.get_text("q") {
        None if ids.is_empty() => {
            Err(DomainError::new(ErrorKind::Invalid, "No action is selected."))
        }
        None => Ok(BulkRetryInput { ids: Some(ids), ..BulkRetryInput::default() }),
        q => Ok(BulkRetryInput { q, ..BulkRetryInput::default() }),
    }
}

async fn render_bulk_retry_form(request: &ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let input = BulkRetryInput { dry_run: Some(true), ..parse_action_selection(&form)? };
    let BulkRetryCounts { retried, skipped } = request
        .run_blocking(|app, actor| retries::retry_actions_in_bulk(app, actor, input, None))
        .await?;
    let skipped =
        skipped.into_iter().map(|(reason, count)| (count as i64, reason.into_error().to_string()));
    request.render_page(&BulkRetryPage {
        form,
        retried: retried as i64,
        skipped: skipped.collect(),
    })
}

#[get("/new/retry")]
async fn show_bulk_retry(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    render_bulk_retry_form(&request, form.with_defaults(&[("spreadSeconds", "60")])).await
}

#[post("/new/retry", name = "bulk_retry")]
async fn retry_actions(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let operation = |app: &_, actor: &_, form: &Form| {
        let spread_seconds = form.parse_required_value("spreadSeconds")?;
        let input = BulkRetryInput {
            spread_seconds: Some(spread_seconds),
            force: Some(form.is_checked("force")),
            reason: form.get_text("reason"),
            ..parse_action_selection(form)?
        };
        let counts = retries::retry_actions_in_bulk(
            app,
            actor,
            input,
            form.compute_idempotency_key().as_ref(),
        )?;
        let mut message = format!("Retrying {}", format_quantity(counts.retried as i64, "action"));
        if spread_seconds > 0 && counts.retried > 1 {
            message += &format!(" over {}", format_duration(Duration::from_secs(spread_seconds)));
        }
        match counts.skipped.values().sum::<usize>() {
            0 => {}
            skipped => message += &format!("; {} skipped", format_number(skipped as i64)),
        }
        Ok(FlashRedirect("failures".into(), message + "."))
    };
    request.submit_form(form, operation, render_bulk_retry_form).await
}
