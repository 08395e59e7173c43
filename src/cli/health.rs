//! `harrier health`.

use super::server_args::DEFAULT_ADDRESS;
use crate::client::send_request;
use anyhow::Result;
use clap::Args;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// Exit with code 0 if the local server is ready; intended for container health checks
#[derive(Args)]
pub struct Options {
    /// The server's listen address, as passed to `harrier serve`
    #[arg(long, env = "HARRIER_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,

    /// The server's TLS certificate, as passed to `harrier serve`; if set, HTTPS is used
    #[arg(long, env = "HARRIER_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
}

pub async fn run_health_check(options: &Options) -> Result<ExitCode> {
    let mut address = options.listen;
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let scheme = if options.tls_cert.is_some() { "https" } else { "http" };
    // Skip verification: the certificate is for the public hostname, and no credentials are sent.
    let client = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).no_proxy();
    send_request(
        client.timeout(REQUEST_TIMEOUT).build()?.get(format!("{scheme}://{address}/ready")),
    )
    .await?;
    println!("ready");
    Ok(ExitCode::SUCCESS)
}
