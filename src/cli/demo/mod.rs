//! `harrier demo`: runs a server, an unreliable simulated fleet and two rollouts in one process.

mod bad_release;
mod seed;
mod status;

use super::progress::{Progress, REDRAW_INTERVAL};
use super::server::Node;
use super::server_args::ServerArgs;
use super::signals::ShutdownSignals;
use super::storage_args::StorageArgs;
use crate::client::{HttpClient, ManagementClient};
use crate::service::auth::DEFAULT_ADMIN_NAME;
use crate::service::generate_random_token;
use crate::simulator::{Credentials, Fleet, FleetHandle};
use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use status::RolloutSnapshot;
use std::future::pending;
use std::io::{Write, stdout};
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

/// Show an outage and a bad release on a temporary server with simulated devices
#[derive(Args)]
#[command(
    after_help = "The demo takes about a minute at most, modifies no existing data and deletes its temporary files."
)]
pub struct Options {
    /// Duration of the download outage during the first rollout, at most 30 seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    #[arg(value_parser = value_parser!(u64).range(..=30))]
    outage: u64,

    /// Keep the server running after the demo, until Ctrl-C
    #[arg(long)]
    stay: bool,
}

pub async fn run_demo(options: &Options) -> Result<ExitCode> {
    // Register the handlers before creating the directory, so that Ctrl-C cannot skip its removal.
    let mut signals = ShutdownSignals::register_handlers()?;
    let temp_directory = tempfile::TempDir::with_prefix("harrier-demo-")
        .context("cannot create a temporary directory")?;
    let node = Node::open(&ServerArgs {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        storage: StorageArgs {
            data_dir: temp_directory.path().join("data"),
            database_url: None,
            bucket: None,
        },
        trusted_proxies: Vec::new(),
        public_url: None,
        tls_cert: None,
        tls_key: None,
        client_timeout: 30,
        download_url: None,
        metrics_listen: None,
        max_artifact_size: 1 << 30,
    })?;
    let url = node.url.clone();
    let password = generate_random_token();
    node.create_first_user(&password)?;
    let demo_future = async {
        tokio::select! {
            result = run_demo_rollouts(&url, &password, options) => result,
            () = signals.wait_for_signal() => Ok(()),
        }
    };
    node.serve_until_complete(demo_future).await??;
    temp_directory.close().context("cannot remove the temporary directory")?;
    Ok(ExitCode::SUCCESS)
}

async fn run_demo_rollouts(url: &str, password: &str, options: &Options) -> Result<()> {
    let http_client = HttpClient::new(url)?;
    let scenario = seed::build_scenario()?;
    let api = ManagementClient::new(&http_client, DEFAULT_ADMIN_NAME, password);
    writeln!(
        stdout(),
        "Harrier is running on a temporary database. Watch it in the console:\n\n  \
         {url}\n  user {DEFAULT_ADMIN_NAME}, password {password}\n\n\
         It rolls version {} out to {} simulated devices. About {}% of them are flaky, and {}% are \
         broken.\n",
        seed::GOOD_VERSION,
        scenario.device_count,
        scenario.transient_percent,
        scenario.permanent_percent,
    )?;

    let fleet =
        Fleet::connect(http_client, Credentials::TargetTokens(api.clone()), scenario).await?;
    let id = seed::start_good_rollout(&api).await?;
    let fleet_handle = fleet.handle();
    let rollouts = async {
        let rollout =
            monitor_rollout(&api, id, &fleet_handle, Duration::from_secs(options.outage)).await?;
        writeln!(
            stdout(),
            "\n{}",
            rollout.build_summary(&api, &fleet_handle.build_report()).await?
        )?;
        bad_release::run_bad_release(&api, &fleet_handle).await
    };
    tokio::select! {
        result = rollouts => result?,
        report = fleet.run_scenario(pending()) => bail!("the rollouts did not end in {:.0} s", report.seconds),
    }

    if options.stay {
        writeln!(stdout(), "\nThe console stays up at {url} until Ctrl-C.")?;
        pending::<()>().await;
    }
    Ok(())
}

/// Displays the rollout's progress until it ends. Starts the outage when the second group starts.
async fn monitor_rollout(
    api: &ManagementClient,
    id: i64,
    fleet: &FleetHandle,
    outage_duration: Duration,
) -> Result<RolloutSnapshot> {
    let mut previous = RolloutSnapshot::fetch_status(api, id).await?;
    let mut progress = Progress::new(previous.total_targets());
    let mut pending_outage = Some(outage_duration);
    let mut was_in_outage = false;
    loop {
        let rollout = RolloutSnapshot::fetch_status(api, id).await?;
        rollout.describe_changes_since(&previous).iter().for_each(|line| progress.print_line(line));
        if let Some(duration) = pending_outage.take_if(|_| rollout.count_started_groups() > 1) {
            fleet.schedule_outage(Duration::ZERO, duration);
        }
        let in_outage = fleet.is_outage_active();
        match (was_in_outage, in_outage) {
            (false, true) => progress.print_line("Outage: every download fails."),
            (true, false) => progress.print_line("The outage is over."),
            _ => {}
        }
        if rollout.has_ended() {
            return Ok(rollout);
        }
        progress.update_status(
            rollout.count_completed_devices(),
            &rollout.format_status_line(),
            &rollout.format_group_table(),
        );
        previous = rollout;
        was_in_outage = in_outage;
        tokio::time::sleep(REDRAW_INTERVAL).await;
    }
}
