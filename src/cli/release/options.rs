//! The command-line options of `harrier release`.

use super::canary::CanarySize;
use super::terms::parse_terms;
use crate::cli::client_args::ClientArgs;
use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use humantime::parse_duration;
use serde_json::{Map, Value};
use std::path::PathBuf;
use std::time::Duration;

/// Upload firmware as a release, and roll it out
///
/// The command is idempotent: it reuses existing resources, and rejects a different file under an
/// existing version.
#[derive(Args)]
#[command(after_help = "\
Exit codes with --wait:
  0  every target but the stragglers is verified   5  it was stopped, rolled back, deleted or denied
  1  an error                                      6  --timeout expired; the rollout continues
  3  it finished, but some are not verified        7  it is paused as planned, by its successAction
  4  failures, silence or an operator paused it

  harrier release firmware.swu --name os --version 2.1 --rollout 'tag==beta' --retries 3 --wait")]
pub struct Options {
    pub(super) file: PathBuf,

    /// The name of the software module and the distribution set
    #[arg(long)]
    pub(super) name: String,

    /// The version of the software module and the distribution set
    #[arg(long)]
    pub(super) version: String,

    /// The file is an application, not an operating system
    #[arg(long)]
    pub(super) application: bool,

    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,

    /// Validate the arguments and print what would be created, without changing anything
    #[arg(long)]
    pub(super) dry_run: bool,

    /// Start a rollout to the targets that match this FIQL
    #[arg(long, value_name = "QUERY", help_heading = "Rollout")]
    pub(super) rollout: Option<String>,

    /// The rollout's name [default: NAME VERSION]
    #[arg(long, value_name = "NAME", requires = "rollout", help_heading = "Rollout")]
    pub(super) rollout_name: Option<String>,

    /// Size of a first group before the others: a percentage such as 1%, or a target count
    #[arg(long, value_name = "SIZE", requires = "rollout", help_heading = "Rollout")]
    pub(super) canary: Option<CanarySize>,

    /// Number of equally sized rollout groups, excluding the canary [default: 1]
    #[arg(long, value_name = "N", requires = "rollout", help_heading = "Rollout")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(super) groups: Option<u32>,

    /// Maximum number of retries of a failed update, unless its cause is signature, incompatible or
    /// fallback [default: the tenant's policy]
    #[arg(long, value_name = "N", requires = "rollout", help_heading = "Rollout")]
    pub(super) retries: Option<u32>,

    /// Also install on the targets that have this release already
    #[arg(long, requires = "rollout", help_heading = "Rollout")]
    pub(super) reinstall: bool,

    /// Additional rollout fields, as a JSON object, @FILE, or @- for standard input; an unknown
    /// key is an error
    #[arg(long, value_name = "JSON", requires = "rollout", help_heading = "Rollout")]
    #[arg(value_parser = parse_terms)]
    pub(super) terms: Option<Map<String, Value>>,

    /// Wait until the rollout ends or pauses
    #[arg(long, requires = "rollout", help_heading = "Rollout")]
    pub(super) wait: bool,

    /// Maximum time to wait, such as 2h
    #[arg(long, value_name = "TIME", requires = "wait", help_heading = "Rollout")]
    #[arg(value_parser = parse_duration)]
    pub(super) timeout: Option<Duration>,

    /// Turn off the ramp-up, the failure rate and the verification
    #[arg(long, requires = "rollout", help_heading = "Safety")]
    #[arg(conflicts_with_all = ["soak_seconds", "max_concurrent", "max_starts_per_minute"])]
    pub(super) no_safety: bool,

    /// Minimum time between a group's success and the start of the next group, such as 30m
    #[arg(long = "soak", value_name = "TIME", requires = "rollout", help_heading = "Safety")]
    #[arg(value_parser = parse_seconds)]
    pub(super) soak_seconds: Option<u32>,

    /// Maximum number of targets that download or install at the same time
    #[arg(long, value_name = "N", requires = "rollout", help_heading = "Safety")]
    pub(super) max_concurrent: Option<u32>,

    /// Maximum number of attempts that start in any minute
    #[arg(long, value_name = "N", requires = "rollout", help_heading = "Safety")]
    pub(super) max_starts_per_minute: Option<u32>,

    /// Cron schedule of the window's start times, such as '0 2 * * *'
    #[arg(long, value_name = "CRON", help_heading = "Maintenance window")]
    #[arg(requires = "rollout", requires = "window_seconds")]
    pub(super) window: Option<String>,

    /// Duration of the window, such as 2h
    #[arg(long = "window-duration", value_name = "TIME", help_heading = "Maintenance window")]
    #[arg(requires = "window", value_parser = parse_seconds)]
    pub(super) window_seconds: Option<u32>,

    /// Time zone of the schedule, such as Europe/Berlin or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", help_heading = "Maintenance window")]
    #[arg(requires = "window", allow_hyphen_values = true)]
    pub(super) timezone: Option<String>,

    #[command(flatten)]
    pub(super) client_args: ClientArgs,
}

/// Parses a duration such as `30m`, and returns it in seconds.
fn parse_seconds(text: &str) -> Result<u32> {
    let duration = parse_duration(text)?;
    ensure!(duration.subsec_nanos() == 0, "the duration must be a whole number of seconds");
    u32::try_from(duration.as_secs()).context("the duration is too long")
}
