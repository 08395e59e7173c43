//! The live preview of the policy editor: retry delays, and a replay against past failures.

use super::{PolicyScope, parse_policy_json};
use crate::domain::time::{Duration, MILLISECOND};
use crate::http::body::deserialize_value;
use crate::http::console::form::{Form, get_input_name};
use crate::http::console::response::render_fragment;
use crate::http::console::session::{RequireRole, Viewer};
use crate::http::console::widgets::{format_duration, format_number, format_quantity};
use crate::service::retry_preview::{Delay, PreviewInput, Replay};
use crate::service::{Actor, App, Error, Result, settings};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, post};
use askama::Template;
use serde_json::json;

const MAX_DISPLAYED_DELAYS: usize = 10;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(preview_policy);
}

#[derive(Template, Default)]
#[template(path = "partials/policy_preview.html")]
struct PolicyPreview {
    delays: Vec<Delay>,
    replay: Replay,
    is_inherited: bool,
    error_message: Option<String>,
}

impl PolicyPreview {
    fn get_displayed_delays(&self) -> &[Delay] {
        &self.delays[..self.delays.len().min(MAX_DISPLAYED_DELAYS)]
    }

    fn compute_max_displayed_delay(&self) -> Duration {
        self.get_displayed_delays()
            .iter()
            .map(|delay| delay.max_delay_millis)
            .max()
            .unwrap_or(MILLISECOND)
    }

    /// Returns the offset and width of the bar for `delay`, in percent. The minimum width is 1.5,
    /// so that a delay without jitter is visible.
    fn compute_bar_bounds(&self, delay: &Delay) -> (f64, f64) {
        let to_percent = |delay_millis: Duration| {
            98.5 * delay_millis.as_millis() as f64
                / self.compute_max_displayed_delay().as_millis() as f64
        };
        (
            to_percent(delay.min_delay_millis),
            to_percent(delay.max_delay_millis - delay.min_delay_millis) + 1.5,
        )
    }

    fn compute_max_total_delay(&self) -> Duration {
        self.delays.iter().map(|delay| delay.max_delay_millis).sum()
    }
}

fn build_preview(app: &App, actor: &Actor, form: &Form) -> Result<PolicyPreview> {
    let custom_policy = parse_policy_json(form, PolicyScope::NewSource)?;
    let is_inherited = custom_policy.is_none();
    let default_policy = settings::get_effective_settings(app, actor)?
        .default_policy
        .filter(|_| !form.has_value("policy", "none"));
    let Some(policy) = custom_policy.or(default_policy.map(|policy| json!(policy))) else {
        return Ok(PolicyPreview::default());
    };
    let input = PreviewInput {
        retry: Some(deserialize_value(policy)?),
        q: Some(String::new()),
        ..PreviewInput::default()
    };
    let preview = crate::service::retry_preview::preview_retry_policy(app, actor, input)?;
    Ok(PolicyPreview {
        delays: preview.retries,
        replay: preview.replay.unwrap_or_default(),
        is_inherited,
        error_message: None,
    })
}

#[post("/previews/policy")]
async fn preview_policy(RequireRole(request): Viewer, form: Form) -> Result<HttpResponse> {
    match request.run_blocking(move |app, actor| build_preview(app, actor, &form)).await {
        Err(Error::Domain(error)) => render_fragment(&PolicyPreview {
            error_message: Some(error.format_message(get_input_name(&error))),
            ..PolicyPreview::default()
        }),
        result => render_fragment(&result?),
    }
}
