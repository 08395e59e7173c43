//! The release and installation inputs of the assignment, rollout and auto-assignment forms.

use crate::domain::action::spec::{ActionSpec, ActionType};
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::DomainError;
use crate::domain::maintenance_window::WindowSpec;
use crate::domain::pagination::{ListParams, parse_sort_keys};
use crate::domain::string_enum::StringEnum;
use crate::http::console::form::Form;
use crate::http::console::policy_editor::{self, PolicyScope};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::widgets::{Cell, DetailRows};
use crate::service::assignments::AssignmentOptions;
use crate::service::listing::{self, ListScope};
use crate::service::{Result, settings};

const MAX_RELEASE_OPTIONS: i64 = 1000;

/// Returns the id and `name:version` of each assignable release, newest first.
pub async fn list_assignable_releases(request: &ConsoleRequest) -> Result<Vec<(String, String)>> {
    let list_params = ListParams {
        sort: parse_sort_keys("id:DESC")?,
        ..ListParams::from_limit(MAX_RELEASE_OPTIONS)
    };
    let sets = request.run_blocking(move |app, actor| {
        listing::list_page::<DistributionSet>(app, actor, ListScope::NotDeleted, &list_params)
    });
    let complete_sets =
        sets.await?.items.into_iter().filter(|set| set.find_incomplete_reason().is_none());
    Ok(complete_sets
        .map(|set| (set.id.to_string(), format!("{}:{}", set.fields.name, set.fields.version)))
        .collect())
}

/// Adds the initial input values to `params`. Preselects the tenant's default retry policy if
/// there is one, and a custom policy otherwise.
pub async fn build_initial_form(request: &ConsoleRequest, params: Form) -> Result<Form> {
    let has_default =
        request.run_blocking(settings::get_effective_settings).await?.default_policy.is_some();
    Ok(policy_editor::populate_form(params, None).with_defaults(&[
        ("policy", if has_default { "default" } else { "own" }),
        ("maintenanceWindow.duration", "02:00:00"),
        ("maintenanceWindow.timezone", "+00:00"),
    ]))
}

pub fn parse_assignment_options(
    form: &Form,
    scope: PolicyScope,
) -> Result<AssignmentOptions, DomainError> {
    let window = form.get_text("maintenanceWindow.schedule").map(|schedule| WindowSpec {
        schedule,
        duration: form.get_value("maintenanceWindow.duration").trim().into(),
        timezone: form.get_value("maintenanceWindow.timezone").trim().into(),
        jitter_seconds: None,
    });
    let jitter_seconds = form.parse_optional_value("maintenanceWindow.jitterSeconds")?;
    Ok(AssignmentOptions {
        force_type: ActionType::parse(form.get_value("type")),
        maintenance_window: window.map(|window| WindowSpec { jitter_seconds, ..window }),
        retry: policy_editor::parse_policy(form, scope)?,
        reinstall: form.is_checked("reinstall").then_some(true),
        ..AssignmentOptions::default()
    })
}

pub fn build_detail_rows(action_spec: &ActionSpec) -> DetailRows {
    let install_label = match action_spec.schedule.action_type {
        ActionType::Forced => "Immediately",
        ActionType::Soft => "When the device chooses",
        ActionType::TimeForced => "When the device chooses, until it is forced",
        ActionType::DownloadOnly => "Download only",
    };
    let window = action_spec.schedule.window.as_ref().map(|window| window.spec());
    let window =
        window.map(|spec| format!("{} for {} ({})", spec.schedule, spec.duration, spec.timezone));
    vec![
        ("Install", Cell::Text(install_label.into())),
        ("Forced from", Cell::from_timestamp(action_spec.schedule.force_time)),
        ("Window", window.map_or(Cell::Empty, Cell::Verbatim)),
    ]
}
