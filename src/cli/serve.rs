//! `harrier serve`.

use super::logging::LoggingArgs;
use super::server::Node;
use super::server_args::ServerArgs;
use super::signals::{HangupSignal, ShutdownSignals};
use crate::service::auth::DEFAULT_ADMIN_NAME;
use crate::service::generate_random_token;
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

const PASSWORD_VARIABLE: &str = "HARRIER_ADMIN_PASSWORD";

/// Run the server
#[derive(Args)]
#[command(after_help = "\
The first start creates the tenant DEFAULT and the user admin. The password is taken from
HARRIER_ADMIN_PASSWORD, or else generated and printed once.

Operators use  http://127.0.0.1:8080/rest/v1, for example:
               curl -u admin:PASSWORD http://127.0.0.1:8080/rest/v1/targets
Devices poll   http://127.0.0.1:8080/DEFAULT/controller/v1/CONTROLLER_ID")]
pub struct Options {
    #[command(flatten)]
    server_args: ServerArgs,

    #[command(flatten)]
    logging: LoggingArgs,
}

pub async fn run_server(options: &Options) -> Result<ExitCode> {
    options.logging.init_logging()?;
    let hangup_signal = HangupSignal::register_handler()?;
    let node = Node::open(&options.server_args)?;
    create_first_user(&node)?;
    let mut signals = ShutdownSignals::register_handlers()?;
    let certificate = node.certificate.clone();
    hangup_signal.spawn_listener(move || {
        match certificate.as_ref().map(|certificate| certificate.reload()) {
            Some(Ok(())) => tracing::info!("reloaded the certificate"),
            Some(Err(error)) => {
                tracing::error!(
                    cause = format!("{error:#}"),
                    "cannot reload the certificate; keeping the previous one"
                )
            }
            None => {}
        }
    });
    let url = node.url.clone();
    let metrics_url = node.metrics_url.clone();
    let version = env!("CARGO_PKG_VERSION");
    let max_downloads = node.get_max_downloads();
    node.serve_until_complete(async {
        tracing::info!(url, metrics_url, version, max_downloads, "listening");
        signals.wait_for_signal().await;
        tracing::info!("stopping after in-flight requests complete");
    })
    .await?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

fn create_first_user(node: &Node) -> Result<()> {
    let configured_password =
        std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty());
    let password = configured_password.clone().unwrap_or_else(generate_random_token);
    if node.create_first_user(&password)? && configured_password.is_none() {
        // Print to standard output to keep the password out of the logs.
        println!(
            "Created the user {DEFAULT_ADMIN_NAME}. Its password is shown only this once: {password}"
        );
    }
    Ok(())
}
