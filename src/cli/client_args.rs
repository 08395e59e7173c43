//! The server URL and credential flags of the commands that use the management API.

use crate::client::{HttpClient, ManagementClient};
use crate::service::auth::DEFAULT_ADMIN_NAME;
use anyhow::{Context, Result};
use clap::Args;
use std::time::Duration;

/// Long, because the server responds to an upload or a fleet-wide change only after completing it.
const READ_TIMEOUT: Duration = Duration::from_secs(6 * 3600);

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ClientArgs {
    /// The server's base URL
    #[arg(long, env = "HARRIER_URL", default_value = "http://127.0.0.1:8080")]
    pub url: String,

    /// An API token; prefer the environment variable, which other local users cannot read
    #[arg(long, env = "HARRIER_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// The username, used if no token is given
    #[arg(long, env = "HARRIER_USER", default_value = DEFAULT_ADMIN_NAME)]
    user: String,

    /// The user's password; prefer the environment variable
    #[arg(long, env = "HARRIER_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

impl ClientArgs {
    pub fn build_management_client(&self) -> Result<ManagementClient> {
        let http_client = HttpClient::with_read_timeout(&self.url, READ_TIMEOUT)?;
        // The server accepts an API token as the password, regardless of the username.
        let secret =
            [&self.token, &self.password].into_iter().flatten().find(|value| !value.is_empty());
        let secret = secret.context("set HARRIER_TOKEN or HARRIER_PASSWORD to authenticate")?;
        Ok(ManagementClient::new(&http_client, &self.user, secret))
    }
}
