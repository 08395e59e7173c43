//! `harrier retry`.

use super::client_args::ClientArgs;
use crate::client::management::BulkRetryCounts;
use anyhow::Result;
use clap::{ArgGroup, Args};
use humantime::parse_duration;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

/// Retry one failed action, or all failed actions that match a query
#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["id", "query"]).required(true))]
#[command(after_help = "\
The exit code is 1 if action ID cannot be retried. With --query, such actions count as skipped.

  harrier retry 4711
  harrier retry --query 'status==error;rollout.id==7' --dry-run")]
pub struct Options {
    /// The id of the action to retry immediately
    id: Option<i64>,

    /// A FIQL query on actions. Their retries are spread over time, subject to their rollouts'
    /// retry budgets, circuit breakers and pauses
    #[arg(long, value_name = "FIQL")]
    query: Option<String>,

    /// Count the matching actions without retrying them
    #[arg(long)]
    dry_run: bool,

    /// Distribute the retries evenly over this duration [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "id")]
    spread: Option<Duration>,

    /// Bypass retry budgets, circuit breakers and pauses
    #[arg(long, conflicts_with = "id")]
    force: bool,

    /// The reason to record in each action's status history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client_args: ClientArgs,
}

pub async fn run_retry(options: &Options) -> Result<ExitCode> {
    let api = options.client_args.build_management_client()?;
    let counts = match options.id {
        Some(id) if !options.dry_run => {
            let path = format!("actions/{id}/retry");
            let body = json!({"reason": options.reason});
            api.post_and_discard_response(&path, &body).await?;
            BulkRetryCounts { matched: 1, retried: 1, skipped: BTreeMap::new() }
        }
        id => {
            let body = json!({
                "ids": id.map(|id| [id]),
                "q": options.query,
                "dryRun": options.dry_run,
                "force": options.force,
                "spreadSeconds": options.spread.map(|spread| spread.as_secs()),
                "reason": options.reason,
            });
            api.post_json("actions/retry", &body).await?
        }
    };
    let report = if options.json {
        serde_json::to_string(&counts)?
    } else {
        format_retry_counts(&counts, options.dry_run)
    };
    writeln!(stdout(), "{report}")?;
    Ok(if options.id.is_some() && counts.retried == 0 {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn format_retry_counts(
    BulkRetryCounts { matched, retried, skipped }: &BulkRetryCounts,
    is_dry_run: bool,
) -> String {
    let verb = if is_dry_run { "Would retry" } else { "Retried" };
    let reasons = skipped.iter().map(|(code, count)| {
        format!("\n{count:>8} skipped: {}", code.rsplit('.').next().unwrap_or(code))
    });
    format!("{verb} {retried} of {matched} matching action(s).{}", reasons.collect::<String>())
}
