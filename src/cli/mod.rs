//! The command-line interface.

mod admin_command;
mod artifact_copy;
mod backup;
mod bench;
mod client_args;
mod copy;
mod data_files;
mod demo;
mod health;
mod import;
mod logging;
mod progress;
mod release;
mod restore;
mod retry;
mod serve;
mod server;
mod server_args;
mod signals;
mod simulate;
mod storage_args;
mod tenant;
mod token;
mod user;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// A firmware rollout server that implements hawkBit's APIs and retries failed updates.
#[derive(Parser)]
#[command(
    version,
    after_help = "For a demonstration, run: harrier demo\nTo begin, run: harrier serve"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Options),
    Demo(demo::Options),
    Release(release::Options),
    Retry(retry::Options),
    Simulate(simulate::Options),
    Bench(bench::Options),
    Import(import::Options),
    Backup(backup::Options),
    Restore(restore::Options),
    Copy(copy::Options),
    Health(health::Options),
    /// Manage users, or reset a lost password
    User(admin_command::Options<user::UserCommand>),
    /// Manage API tokens
    Token(admin_command::Options<token::TokenCommand>),
    /// Manage tenants
    Tenant(admin_command::Options<tenant::TenantCommand>),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    crate::transport::install_crypto_provider();
    let result = actix_web::rt::System::new().block_on(async {
        signals::ignore_file_size_signal()?;
        match command {
            Command::Serve(options) => serve::run_server(&options).await,
            Command::Demo(options) => demo::run_demo(&options).await,
            Command::Simulate(options) => simulate::run_simulation(&options).await,
            Command::Bench(options) => bench::run_benchmark(&options).await,
            Command::Import(options) => import::run_import(&options).await,
            Command::Release(options) => release::run_release(&options).await,
            Command::Retry(options) => retry::run_retry(&options).await,
            Command::Backup(options) => backup::run_backup(&options).await,
            Command::Restore(options) => restore::run_restore(&options).await,
            Command::Copy(options) => copy::run_copy(&options).await,
            Command::Health(options) => health::run_health_check(&options).await,
            Command::User(options) => options.run_command(),
            Command::Token(options) => options.run_command(),
            Command::Tenant(options) => options.run_command(),
        }
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
