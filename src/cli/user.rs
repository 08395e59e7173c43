//! `harrier user`.

use super::admin_command::{
    AdminCommand, PasswordArgs, build_role_parser, build_unlimited_list_params, format_output_lines,
};
use crate::domain::auth::Role;
use crate::domain::string_enum::StringEnum;
use crate::service::auth::users::{self, NewUser, UserUpdate};
use crate::service::{Actor, App};
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum UserCommand {
    /// List the users with their roles
    List,
    /// Create a user
    Add {
        name: String,
        #[arg(long, value_parser = build_role_parser())]
        role: Role,
        #[command(flatten)]
        password: PasswordArgs,
    },
    /// Change a user's role
    SetRole {
        name: String,
        #[arg(value_parser = build_role_parser())]
        role: Role,
    },
    /// Reset a user's password and end all of the user's sessions
    ResetPassword {
        name: String,
        #[command(flatten)]
        password: PasswordArgs,
    },
    /// Delete a user and the user's API tokens
    Remove { name: String },
}

impl AdminCommand for UserCommand {
    fn operation_name(&self) -> &'static str {
        match self {
            Self::List => "list_users",
            Self::Add { .. } => "create_user",
            Self::SetRole { .. } | Self::ResetPassword { .. } => "update_user",
            Self::Remove { .. } => "delete_user",
        }
    }

    fn execute_command(self, app: &App, actor: &Actor) -> Result<Vec<String>> {
        Ok(match self {
            Self::List => {
                let users = users::list_users(app, actor, &build_unlimited_list_params())?.items;
                users.iter().map(|user| format!("{}\t{}", user.name, user.role.as_str())).collect()
            }
            Self::Add { name, role, password } => {
                let new_user = NewUser { name, role, password: password.read_password()? };
                let (user, generated_password) = users::create_user(app, actor, new_user)?;
                format_output_lines(format!("Created {}.", user.name), generated_password)
            }
            Self::SetRole { name, role } => {
                let update = UserUpdate { role: Some(role), ..UserUpdate::default() };
                users::update_user(app, actor, &name, update)?;
                vec![format!("{name} now has the role {}.", role.as_str())]
            }
            Self::ResetPassword { name, password } => {
                let update = UserUpdate {
                    role: None,
                    password: password.read_password()?,
                    reset_password: Some(true),
                };
                let (_, generated_password) = users::update_user(app, actor, &name, update)?;
                format_output_lines(format!("{name} has a new password."), generated_password)
            }
            Self::Remove { name } => {
                users::delete_user(app, actor, &name)?;
                vec![format!("Deleted {name}.")]
            }
        })
    }
}
