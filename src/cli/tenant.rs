//! `harrier tenant`.

use super::admin_command::{AdminCommand, PasswordArgs, format_output_lines};
use crate::service::auth::tenants::{self, NewTenant};
use crate::service::{Actor, App};
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum TenantCommand {
    /// List the tenants
    List,
    /// Create a tenant with its first admin
    Add {
        name: String,
        /// The first admin's name [default: admin]
        #[arg(long)]
        admin: Option<String>,
        #[command(flatten)]
        password: PasswordArgs,
    },
}

impl AdminCommand for TenantCommand {
    fn operation_name(&self) -> &'static str {
        match self {
            Self::List => "list_tenants",
            Self::Add { .. } => "create_tenant",
        }
    }

    fn execute_command(self, app: &App, actor: &Actor) -> Result<Vec<String>> {
        Ok(match self {
            Self::List => tenants::list_tenant_names(app, actor)?,
            Self::Add { name, admin, password } => {
                let new_tenant = NewTenant { name, admin, password: password.read_password()? };
                let created = tenants::create_tenant(app, actor, new_tenant)?;
                let message =
                    format!("Created {}. Its admin signs in as {}.", created.name, created.login);
                format_output_lines(message, created.password)
            }
        })
    }
}
