//! The options and the execution that `harrier user`, `harrier token` and `harrier tenant` share.

use super::storage_args::StorageArgs;
use crate::domain::auth::{DEFAULT_TENANT, Role};
use crate::domain::pagination::ListParams;
use crate::domain::string_enum::StringEnum;
use crate::service::auth::audit_log::AuditedRequest;
use crate::service::auth::tenants;
use crate::service::{Actor, App};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use std::io::{Write, stdin, stdout};
use std::process::ExitCode;

#[derive(Args)]
#[command(
    after_help = "This command accesses the database directly. It needs neither a running server nor a password."
)]
pub struct Options<C: Subcommand> {
    #[command(subcommand)]
    command: C,

    /// The tenant to operate on
    #[arg(long, global = true, default_value = DEFAULT_TENANT)]
    tenant: String,

    #[command(flatten)]
    storage: StorageArgs,
}

pub trait AdminCommand: Subcommand {
    /// The operation name that is recorded in the audit log.
    fn operation_name(&self) -> &'static str;

    /// Executes the command and returns the lines to print.
    fn execute_command(self, app: &App, actor: &Actor) -> Result<Vec<String>>;
}

impl<C: AdminCommand> Options<C> {
    pub fn run_command(self) -> Result<ExitCode> {
        let app = self.storage.open_existing_app()?;
        // The database URL is the only secret argument: passwords are read from standard input.
        let arguments =
            std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        let command_line = arguments
            .filter(|argument| !argument.contains("://") && argument != "--database-url")
            .collect::<Vec<_>>()
            .join(" ");
        let request = AuditedRequest {
            operation: self.command.operation_name().into(),
            path: format!("harrier {command_line}"),
            ..AuditedRequest::default()
        };
        let actor = tenants::get_cli_actor(&app, &self.tenant, request)?;
        for line in self.command.execute_command(&app, &actor)? {
            writeln!(stdout(), "{line}")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct PasswordArgs {
    /// Read the password from standard input instead of generating one
    #[arg(long)]
    password_stdin: bool,
}

impl PasswordArgs {
    pub fn read_password(&self) -> Result<Option<String>> {
        let read_line = || stdin().lines().next().transpose().map(Option::unwrap_or_default);
        Ok(self.password_stdin.then(read_line).transpose()?)
    }
}

pub fn build_role_parser() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::NAMES).try_map(|name| Role::parse(&name).ok_or("invalid role"))
}

pub fn format_output_lines(message: String, generated_password: Option<String>) -> Vec<String> {
    let mut lines = vec![message];
    if let Some(password) = generated_password {
        lines.push(format!("The password is shown only this once: {password}"));
    }
    lines
}

pub fn build_unlimited_list_params() -> ListParams {
    ListParams::from_limit(i32::MAX.into())
}
