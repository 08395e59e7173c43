//! `harrier import`.

use super::progress::Progress;
use super::storage_args::StorageArgs;
use crate::client::{HttpClient, ManagementClient};
use crate::domain::auth::DEFAULT_TENANT;
use crate::importer;
use crate::service::auth::audit_log::AuditedRequest;
use crate::service::auth::tenants;
use anyhow::Result;
use clap::Args;
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Import a tenant from a running hawkBit; run it again to import later changes
///
/// The import only reads from hawkBit and starts no update. It writes directly to Harrier's
/// database, with or without a running server. The exit code is 1 if any item failed to import.
#[derive(Args)]
pub struct Options {
    /// hawkBit's base URL, such as https://hawkbit.example.com
    #[arg(long, value_name = "URL")]
    from: String,

    /// A hawkBit user with all read permissions, including those for security tokens
    #[arg(long)]
    user: String,

    /// The user's password; prefer the environment variable, which other local users cannot read
    #[arg(long, env = "HAWKBIT_PASSWORD", hide_env_values = true)]
    password: String,

    /// The destination tenant. Its name is part of the URLs that devices poll
    #[arg(long, default_value = DEFAULT_TENANT)]
    tenant: String,

    #[command(flatten)]
    storage: StorageArgs,
}

pub async fn run_import(options: &Options) -> Result<ExitCode> {
    let http_client = HttpClient::new(&options.from)?;
    let app = options.storage.open_existing_app()?;
    let path = format!("harrier import --from {}", options.from);
    let request = AuditedRequest { operation: "import".into(), path, ..AuditedRequest::default() };
    let actor = tenants::get_cli_actor(&app, &options.tenant, request)?;
    let hawkbit_api = ManagementClient::new(&http_client, &options.user, &options.password);

    let mut progress = Progress::new(100);
    let report =
        importer::import_tenant(hawkbit_api, &app, &actor, &mut |label, completed_count, total| {
            progress.update_status(
                (completed_count * 100 / total.max(1)) as u64,
                &format!("{completed_count} of {total} {label}"),
                "",
            );
        })
        .await?;
    drop(progress);
    write!(stdout(), "{report}")?;
    Ok(if report.is_successful() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
