//! `--dry-run`, which reports what the command would create or reuse.

use super::Options;
use super::catalog::{CatalogState, inspect_release};
use super::existing_rollout::validate_existing_rollout;
use super::rollout_request::RolloutRequest;
use crate::client::ManagementClient;
use crate::domain::maintenance_window::{MaintenanceWindow, WindowSpec};
use crate::service::Clock;
use crate::service::action_sources::rollout_group_input::RolloutGroupsInput;
use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleasePlan {
    dry_run: bool,
    #[serde(flatten)]
    catalog: CatalogState,
    rollout: Option<RolloutPlan>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutPlan {
    /// `None` if the rollout does not exist.
    id: Option<i64>,
    total_targets: u64,
    group_sizes: Vec<u64>,
    /// The successive limits of the ramp-up, or `None` if it is off.
    ramp_up_steps: Option<Vec<i64>>,
    #[serde(rename = "request")]
    body: Value,
}

pub async fn plan_release(
    api: &ManagementClient,
    options: &Options,
    request: Option<&RolloutRequest>,
) -> Result<ReleasePlan> {
    let catalog = inspect_release(api, options).await?;
    let rollout = match request {
        Some(request) => Some(plan_rollout(api, request, catalog.distribution_set_id).await?),
        None => None,
    };
    Ok(ReleasePlan { dry_run: true, catalog, rollout })
}

async fn plan_rollout(
    api: &ManagementClient,
    request: &RolloutRequest,
    set_id: Option<i64>,
) -> Result<RolloutPlan> {
    let body = request.build_body(api, set_id).await?;
    let existing_rollout = request.find_existing_rollout(api).await?;
    let group_sizes: Vec<u64> = match &existing_rollout {
        Some(rollout) => {
            validate_existing_rollout(api, rollout, request, &body).await?;
            let groups = api.list_rollout_groups(rollout.id).await?;
            groups.iter().map(|group| group.progress.total_targets).collect()
        }
        None => plan_new_groups(api, request, &body).await?,
    };
    let total_targets: u64 = group_sizes.iter().sum();
    let ramp_up = request.safety.as_ref().and_then(|safety| safety.ramp_up.settings());
    Ok(RolloutPlan {
        id: existing_rollout.map(|rollout| rollout.id),
        total_targets,
        group_sizes,
        ramp_up_steps: ramp_up.map(|ramp_up| ramp_up.list_limits(total_targets as i64)),
        body,
    })
}

/// Runs the checks that apply only to a new rollout, and returns the sizes of its initial groups.
async fn plan_new_groups(
    api: &ManagementClient,
    request: &RolloutRequest,
    body: &Value,
) -> Result<Vec<u64>> {
    if let Some(spec) = Option::<WindowSpec>::deserialize(&body["maintenanceWindow"])? {
        MaintenanceWindow::try_new(spec, Clock::new_system().now())?;
    }
    let targets = request.load_targets(api).await?;
    let groups = RolloutGroupsInput::deserialize(body)?.build_definitions(false)?;
    if groups.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(
        targets.target_count > 0,
        "--rollout matches no target that is compatible with the set: {}",
        request.query
    );
    targets.compute_group_sizes(&groups).await
}

impl ReleasePlan {
    pub fn format_text(&self, options: &Options) -> String {
        let Self { catalog, rollout, .. } = self;
        let release = format!("{} {}", options.name, options.version);
        let mut lines = vec![
            "Dry run: nothing was changed.".to_owned(),
            format_step("software module", &release, catalog.software_module_id),
            format!(
                "Would {} the file {} ({}, SHA-256 {}).",
                if catalog.is_uploaded { "reuse" } else { "upload" },
                options.file.display(),
                HumanBytes(catalog.size),
                catalog.sha256,
            ),
            format_step("distribution set", &release, catalog.distribution_set_id),
        ];
        if let Some(rollout) = rollout {
            let steps = rollout.ramp_up_steps.as_deref().map(format_numbers);
            lines.extend([
                format_step(
                    "rollout",
                    rollout.body["name"].as_str().unwrap_or_default(),
                    rollout.id,
                ),
                format!("Targets: {}", rollout.total_targets),
                format!("Group sizes: {}", format_numbers(&rollout.group_sizes)),
                format!("Ramp-up steps: {}", steps.as_deref().unwrap_or("off")),
                format!("Request body: {:#}", rollout.body),
            ]);
        }
        lines.join("\n")
    }
}

fn format_step(resource_type: &str, name: &str, existing_id: Option<i64>) -> String {
    match existing_id {
        Some(id) => format!("Would reuse the {resource_type} {name} (id {id})."),
        None => format!("Would create the {resource_type} {name}."),
    }
}

fn format_numbers<T: ToString>(numbers: &[T]) -> String {
    numbers.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}
