//! `harrier simulate`.

use super::progress::{Progress, REDRAW_INTERVAL};
use super::signals::ShutdownSignals;
use crate::client::{HttpClient, ManagementClient};
use crate::simulator::{
    BadRelease, ClientProfile, Credentials, DeviceAttribute, Fleet, FleetHandle, OfflineDevices,
    Scenario,
};
use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args, value_parser};
use humantime::parse_duration;
use std::convert::Infallible;
use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

/// Run simulated devices against a hawkBit-compatible server
#[derive(Args)]
#[command(group = ArgGroup::new("access").args(["user", "gateway_token"]).required(true))]
#[command(after_help = "\
The devices install every update assigned to them during the run. Their targets are not deleted.
Durations have a unit, such as 500ms, 30s or 10m. For example:

  HARRIER_PASSWORD=... harrier simulate --url http://127.0.0.1:8080 --user admin \\
      --devices 1000 --transient 5 --permanent 1 --until-settled")]
pub struct Options {
    /// The server's base URL, such as http://127.0.0.1:8080
    #[arg(long)]
    url: String,

    /// Create the missing targets as this user, and authenticate each device with its target token
    #[arg(long, requires = "password")]
    user: Option<String>,

    /// The user's password; prefer the environment variable, which other local users cannot read
    #[arg(long, env = "HARRIER_PASSWORD", hide_env_values = true)]
    password: Option<String>,

    /// Authenticate all devices with this token instead of --user; prefer the environment variable
    #[arg(long, env = "HARRIER_GATEWAY_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    gateway_token: Option<String>,

    /// The tenant that the devices poll
    #[arg(long, default_value = "DEFAULT")]
    tenant: String,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Number of devices
    #[arg(long, value_name = "N", default_value_t = 100, help_heading = "Fleet")]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000_000))]
    devices: u32,

    /// The prefix of each controller id, followed by the device number
    #[arg(long, default_value = "sim-", help_heading = "Fleet")]
    prefix: String,

    /// The client whose feedback the devices imitate; a comma-separated list gives a mixed fleet
    #[arg(long, default_value = "generic", value_delimiter = ',', help_heading = "Fleet")]
    client: Vec<ClientProfile>,

    /// The interval between a device's polls
    #[arg(long, value_name = "TIME", default_value = "5s", help_heading = "Fleet")]
    #[arg(value_parser = parse_duration)]
    poll_interval: Duration,

    /// After the first poll, use the sleep interval that the server returns
    #[arg(long, help_heading = "Fleet")]
    follow_sleep: bool,

    /// Maximum number of concurrent device connections
    #[arg(long, value_name = "N", default_value_t = 64, help_heading = "Fleet")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    connections: u16,

    /// Seed that determines each device's faults
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Failures")]
    seed: u64,

    /// The percentage of devices that fail once or twice and then succeed
    #[arg(long, value_name = "PERCENT", default_value = "0", help_heading = "Failures")]
    #[arg(value_parser = parse_percent)]
    transient: f64,

    /// The percentage of devices that fail every attempt
    #[arg(long, value_name = "PERCENT", default_value = "0", help_heading = "Failures")]
    #[arg(value_parser = parse_percent)]
    permanent: f64,

    /// Make every download fail for this duration
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Failures")]
    outage: Option<Duration>,

    /// The delay from the start of the run to the start of the outage
    #[arg(long, value_name = "TIME", default_value = "0s", help_heading = "Failures")]
    #[arg(value_parser = parse_duration, requires = "outage")]
    outage_start: Duration,

    /// The percentage of devices that are offline from the start of the run
    #[arg(long, value_name = "PERCENT", default_value = "0", help_heading = "Failures")]
    #[arg(value_parser = parse_percent)]
    offline: f64,

    /// The time after which the offline devices start to poll; by default they never do
    #[arg(long, value_name = "TIME", help_heading = "Failures")]
    #[arg(value_parser = parse_duration, requires = "offline")]
    offline_duration: Option<Duration>,

    /// The percentage of devices that report a success and never poll again
    #[arg(long, value_name = "PERCENT", default_value = "0", help_heading = "Bad release")]
    #[arg(value_parser = parse_percent)]
    brick: f64,

    /// The percentage of devices that install the release and then boot their previous version
    #[arg(long, value_name = "PERCENT", default_value = "0", help_heading = "Bad release")]
    #[arg(value_parser = parse_percent)]
    fallback: f64,

    /// Fail every installation on the devices with this attribute, such as hw=B
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Bad release")]
    fail_attribute: Option<DeviceAttribute>,

    /// Limit --brick, --fallback and --fail-attribute to this software module version
    #[arg(long, value_name = "VERSION", help_heading = "Bad release")]
    bad_version: Option<String>,

    /// The maximum duration of the run
    #[arg(long, value_name = "TIME", default_value = "5m", help_heading = "Ending")]
    #[arg(value_parser = parse_duration)]
    duration: Duration,

    /// Stop when the fleet has been idle for this duration after an update (90s if no value is
    /// given); it must exceed the longest retry delay and the wait for verification
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Ending")]
    #[arg(num_args = 0..=1, default_missing_value = "90s")]
    until_settled: Option<Duration>,
}

fn parse_percent(text: &str) -> Result<f64> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .context("expected a percentage from 0 to 100")
}

impl Options {
    fn to_scenario(&self) -> Scenario {
        Scenario {
            tenant: self.tenant.clone(),
            prefix: self.prefix.clone(),
            device_count: self.devices,
            seed: self.seed,
            client_profiles: self.client.clone(),
            transient_percent: self.transient,
            permanent_percent: self.permanent,
            bad_release: BadRelease {
                version: self.bad_version.clone(),
                brick_percent: self.brick,
                fallback_percent: self.fallback,
                failing_attribute: self.fail_attribute.clone(),
            },
            offline_devices: OfflineDevices {
                percent: self.offline,
                duration: self.offline_duration,
            },
            poll_interval: self.poll_interval,
            use_server_sleep_interval: self.follow_sleep,
            max_connections: self.connections.into(),
            duration: self.duration,
            idle_timeout: self.until_settled,
        }
    }

    fn build_credentials(&self, http_client: &HttpClient) -> Result<Credentials> {
        Ok(match (&self.gateway_token, &self.user, &self.password) {
            (Some(token), ..) => Credentials::GatewayToken(token.clone()),
            (_, Some(user), Some(password)) => {
                Credentials::TargetTokens(ManagementClient::new(http_client, user, password))
            }
            _ => bail!("specify --user and --password, or --gateway-token"),
        })
    }
}

pub async fn run_simulation(options: &Options) -> Result<ExitCode> {
    let http_client = HttpClient::new(&options.url)?;
    let credentials = options.build_credentials(&http_client)?;
    let scenario = options.to_scenario();
    let first_id = scenario.format_controller_id(1);
    let last_id = scenario.format_controller_id(scenario.device_count);
    eprintln!("Preparing the devices {first_id} to {last_id}.");
    let fleet = Fleet::connect(http_client, credentials, scenario).await?;
    let mut signals = ShutdownSignals::register_handlers()?;
    eprintln!(
        "Running for up to {}. Ctrl-C ends with the report.",
        humantime::format_duration(options.duration)
    );
    let fleet_handle = fleet.handle();
    if let Some(duration) = options.outage {
        fleet_handle.schedule_outage(options.outage_start, duration);
    }
    let report = tokio::select! {
        report = fleet.run_scenario(signals.wait_for_signal()) => report,
        never = show_progress(&fleet_handle, options.devices) => match never {},
    };
    let text =
        if options.json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
    writeln!(stdout(), "{text}")?;
    if report.counts.attempts == 0 && !options.json {
        eprintln!("\nNo device made an attempt. Assign a release to them while they run.");
    }
    Ok(ExitCode::SUCCESS)
}

async fn show_progress(fleet_handle: &FleetHandle, device_count: u32) -> Infallible {
    let mut progress = Progress::new(device_count.into());
    loop {
        let counts = fleet_handle.build_report().counts;
        let summary = format!(
            "{} updated, {} failing, {} bricked; {} attempts, {} polls, {} HTTP errors{}",
            counts.devices_updated,
            counts.devices_failing,
            counts.devices_bricked,
            counts.attempts,
            counts.polls,
            counts.http_errors.values().sum::<u64>(),
            if fleet_handle.is_outage_active() { "; outage" } else { "" },
        );
        progress.update_status(counts.devices_updated, &summary, "");
        tokio::time::sleep(REDRAW_INTERVAL).await;
    }
}
