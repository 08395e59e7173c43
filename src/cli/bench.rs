//! `harrier bench`.

use super::client_args::ClientArgs;
use super::progress::Progress;
use crate::client::{HttpClient, encode_fiql_query};
use crate::domain::auth::DEFAULT_TENANT;
use crate::simulator::bench::{self, Workload};
use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use humantime::parse_duration;
use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

/// Benchmark a hawkBit-compatible server with a fixed workload
///
/// Creates targets, releases, rollouts and an auto-assignment, and does not delete them. The exit
/// code is 1 if any request failed or the server did not persist an acknowledged update.
#[derive(Args)]
pub struct Options {
    /// Number of targets to create. As many again are created for the ramp-up, and up to 100,000
    /// for the auto-assignment
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u32).range(2..=10_000_000))]
    devices: u32,

    /// Number of past installations to record for each target
    #[arg(long, value_name = "N", default_value_t = 0)]
    history: u32,

    /// Maximum number of concurrent device connections
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    connections: u16,

    /// Duration of each rate measurement. Updating stops early at half of the devices
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_period)]
    period: Duration,

    /// The artifact size in MiB
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    artifact_mib: u32,

    /// Seed for the device order, the search queries and the names of the created resources
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// The tenant that the devices poll
    #[arg(long, default_value = DEFAULT_TENANT)]
    tenant: String,

    /// Run even if the server already has targets. Those targets are not updated
    #[arg(long)]
    allow_existing: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client_args: ClientArgs,
}

fn parse_period(text: &str) -> Result<Duration> {
    let period = parse_duration(text)?;
    ensure!(
        !period.is_zero() && period.as_secs() <= 3600,
        "--period must be greater than 0 and at most 1 hour, not {text}"
    );
    Ok(period)
}

pub async fn run_benchmark(options: &Options) -> Result<ExitCode> {
    let http_client = HttpClient::new(&options.client_args.url)?;
    let api = options.client_args.build_management_client()?;
    let Options { devices, history, period, artifact_mib, seed, .. } = *options;
    let tenant = options.tenant.clone();
    let connections = options.connections.into();
    let workload = Workload { tenant, seed, devices, history, connections, period, artifact_mib };

    let existing_count =
        api.count_items("targets", "limit=1").await.context("cannot list the targets")?;
    ensure!(
        existing_count == 0 || options.allow_existing,
        "the server has {existing_count} target(s), and the benchmark creates more; use an empty server, or add --allow-existing"
    );
    let prefix = workload.format_name_prefix();
    let duplicate_count = api
        .count_items(
            "targets",
            &encode_fiql_query(&format!(
                "name=={prefix}-*,name=={prefix}auto-*,name=={prefix}ramp-*"
            )),
        )
        .await?;
    ensure!(
        duplicate_count == 0,
        "targets with the name prefix {prefix} already exist; choose another --seed"
    );

    let progress = Progress::new(0);
    let report =
        bench::run_workload(&http_client, &api, &workload, |phase| progress.print_line(phase))
            .await?;
    drop(progress);
    if options.json {
        writeln!(stdout(), "{}", serde_json::to_string(&report)?)?
    } else {
        write!(stdout(), "{report}")?
    }
    Ok(if report.is_error_free() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
