//! `harrier token`.

use super::admin_command::{AdminCommand, build_role_parser, build_unlimited_list_params};
use crate::domain::auth::Role;
use crate::domain::ids::TokenId;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::{self, Timestamp};
use crate::service::auth::tokens::{self, NewToken};
use crate::service::{Actor, App};
use anyhow::Result;
use clap::Subcommand;
use std::time::Duration;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// List the tokens: id, user, role, expiry and name
    List,
    /// Create a token, and print it
    Add {
        /// A name that describes the token's purpose
        name: String,
        /// The user who owns the token
        #[arg(long)]
        user: String,
        /// The token's role, which cannot exceed the user's role [default: the user's role]
        #[arg(long, value_parser = build_role_parser())]
        role: Option<Role>,
        /// The token's lifetime, such as 90d [default: no expiry]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        valid_for: Option<Duration>,
    },
    /// Revoke a token immediately
    Revoke { id: i64 },
}

impl AdminCommand for TokenCommand {
    fn operation_name(&self) -> &'static str {
        match self {
            Self::List => "list_tokens",
            Self::Add { .. } => "create_token",
            Self::Revoke { .. } => "revoke_token",
        }
    }

    fn execute_command(self, app: &App, actor: &Actor) -> Result<Vec<String>> {
        Ok(match self {
            Self::List => {
                let tokens = tokens::list_tokens(app, actor, &build_unlimited_list_params())?.items;
                let lines = tokens.iter().map(|token| {
                    let role = token.fields.role.as_str();
                    let expiry = format_expiry_date(token.fields.expires_at);
                    let name = token.fields.name.escape_debug();
                    format!("{}\t{}\t{role}\t{expiry}\t{name}", token.id, token.user)
                });
                lines.collect()
            }
            Self::Add { name, user, role, valid_for } => {
                let expires_at = valid_for.map(|lifetime| {
                    let millis = lifetime.as_millis().try_into().unwrap_or(i64::MAX);
                    app.now().saturating_add(time::Duration::from_millis(millis))
                });
                let new_token = NewToken { name, role, expires_at, user: Some(user) };
                let (_, secret) = tokens::create_token(app, actor, new_token)?;
                vec![secret]
            }
            Self::Revoke { id } => {
                tokens::revoke_token(app, actor, TokenId(id))?;
                vec![format!("Revoked token {id}.")]
            }
        })
    }
}

fn format_expiry_date(expires_at: Option<Timestamp>) -> String {
    let date_time = expires_at.and_then(Timestamp::to_date_time);
    date_time.map_or("never".into(), |date_time| date_time.date_naive().to_string())
}
