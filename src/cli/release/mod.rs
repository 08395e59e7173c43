//! `harrier release`. Each step is idempotent, so a second run resumes an interrupted one.

mod canary;
mod catalog;
mod dry_run;
mod existing_rollout;
mod options;
mod outcome;
mod resources;
mod rollout;
mod rollout_request;
mod targets;
mod terms;

use crate::client::management;
use crate::domain::action_source::SourceStatus;
use anyhow::Result;
use rollout_request::RolloutRequest;
use serde::Serialize;
use std::io::{Write, stdout};
use std::process::ExitCode;

pub use options::Options;

type Rollout = management::Rollout<SourceStatus>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReleaseReport {
    software_module_id: i64,
    distribution_set_id: i64,
    sha256: String,
    rollout: Option<Rollout>,
}

pub async fn run_release(options: &Options) -> Result<ExitCode> {
    let api = options.client_args.build_management_client()?;
    let request = RolloutRequest::from_options(options)?;
    let mut output = stdout();
    if options.dry_run {
        let plan = dry_run::plan_release(&api, options, request.as_ref()).await?;
        let text =
            if options.json { serde_json::to_string(&plan)? } else { plan.format_text(options) };
        writeln!(output, "{text}")?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut report = catalog::publish_release(&api, options).await?;
    if let Some(request) = &request {
        let mut rollout = rollout::start_rollout(&api, request, report.distribution_set_id).await?;
        if options.wait {
            rollout = rollout::wait_for_rollout(&api, request, rollout, options.timeout).await?;
        }
        report.rollout = Some(rollout);
    }
    if options.json {
        writeln!(output, "{}", serde_json::to_string(&report)?)?;
    } else {
        let Options { name, version, .. } = options;
        writeln!(output, "{name} {version} is distribution set {}.", report.distribution_set_id)?;
        if let Some(rollout) = &report.rollout {
            writeln!(output, "{}", outcome::format_status_line(rollout))?;
        }
    }
    let awaited_rollout = report.rollout.filter(|_| options.wait);
    Ok(awaited_rollout
        .map_or(0, |rollout| outcome::get_exit_code(&rollout).unwrap_or(outcome::EXIT_TIMED_OUT))
        .into())
}
