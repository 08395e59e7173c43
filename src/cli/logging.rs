//! Structured logs on standard error.

use anyhow::Context;
use clap::{Args, ValueEnum};
use std::io::{IsTerminal, stderr};
use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub struct LoggingArgs {
    /// The format of the logs on standard error
    #[arg(long, env = "HARRIER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// error, warn, info, debug (logs each request) or trace (also logs each SQL statement)
    #[arg(long, env = "HARRIER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

impl LoggingArgs {
    pub fn init_logging(&self) -> anyhow::Result<()> {
        let filter = EnvFilter::try_new(format!("warn,harrier={}", self.log_level))
            .context("--log-level")?;
        let subscriber = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(stderr)
            .with_target(false);
        match self.log_format {
            LogFormat::Text => subscriber.with_ansi(stderr().is_terminal()).init(),
            LogFormat::Json => subscriber.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
