//! The command-line flags that configure a server.

use super::storage_args::StorageArgs;
use crate::http::DownloadTemplate;
use anyhow::{Context, Result};
use clap::{Args, value_parser};
use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

#[derive(Args)]
pub struct ServerArgs {
    /// The listen address; 0.0.0.0:8080 accepts connections from other hosts
    #[arg(long, env = "HARRIER_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub storage: StorageArgs,

    /// The base URL of device links; set it behind a proxy [default: each request's Host]
    #[arg(long, env = "HARRIER_PUBLIC_URL", value_name = "URL", value_parser = parse_public_url)]
    pub public_url: Option<String>,

    /// Serve HTTPS with this PEM certificate chain; SIGHUP reloads the certificate and the key
    #[arg(long, env = "HARRIER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, env = "HARRIER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Inactivity timeout of a client's request; the timeout of a download is ten times as long
    #[arg(long, env = "HARRIER_CLIENT_TIMEOUT", value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    pub client_timeout: u64,

    /// URL template for CDN downloads, such as https://cdn.example.com/{tenantId}/{artifactSHA256}
    #[arg(long, env = "HARRIER_DOWNLOAD_URL", value_name = "TEMPLATE", hide_env_values = true)]
    pub download_url: Option<DownloadTemplate>,

    /// Also serve /metrics on this address, without authentication
    #[arg(long, env = "HARRIER_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<SocketAddr>,

    /// The maximum size of an uploaded artifact
    #[arg(long, env = "HARRIER_MAX_ARTIFACT_SIZE", value_name = "BYTES", default_value_t = 16 << 30)]
    pub max_artifact_size: u64,

    /// A proxy whose X-Forwarded-For and certificate headers are trusted: 10.0.0.7 or 10.0.0.0/24
    #[arg(long = "trusted-proxy", env = "HARRIER_TRUSTED_PROXY", value_name = "ADDR")]
    #[arg(value_delimiter = ',', value_parser = parse_network)]
    pub trusted_proxies: Vec<IpNet>,
}

fn parse_network(text: &str) -> Result<IpNet> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .context("expected an address, or a network such as 10.0.0.0/24")
}

fn parse_public_url(text: &str) -> Result<String> {
    let url = url::Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
    });
    let url = url.context("expected an HTTP or HTTPS URL such as https://updates.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
