//! Imports a tenant from a running hawkBit, using only GET requests to its management API.

mod catalog;
mod configuration;
mod hawkbit_client;
mod report;
mod targets;
mod types;

use crate::client::ManagementClient;
use crate::service::{Actor, App, hawkbit_import};
use anyhow::Result;
use hawkbit_client::HawkbitClient;

pub use report::ImportReport;

/// Receives the label of the items being imported, the completed count and the total count.
pub type ProgressCallback<'a> = &'a mut dyn FnMut(&str, usize, usize);

struct Importer<'a> {
    hawkbit: &'a HawkbitClient,
    app: &'a App,
    actor: &'a Actor,
    on_progress: ProgressCallback<'a>,
    types: types::TypeMappings,
    catalog: catalog::CatalogCache,
    report: ImportReport,
}

/// Imports the hawkBit tenant that `api` reads. An error does not roll back the imported items;
/// the next run processes them again.
pub async fn import_tenant(
    api: ManagementClient,
    app: &App,
    actor: &Actor,
    on_progress: ProgressCallback<'_>,
) -> Result<ImportReport> {
    let hawkbit = HawkbitClient::connect(api).await?;
    hawkbit_import::targets::reserve_action_ids(app, actor)?;
    let mut importer = Importer {
        hawkbit: &hawkbit,
        app,
        actor,
        on_progress,
        types: types::TypeMappings::default(),
        catalog: catalog::CatalogCache::default(),
        report: ImportReport::default(),
    };
    importer.import_types().await?;
    importer.import_settings().await?;
    importer.import_catalog().await?;
    importer.import_targets().await?;
    importer.import_target_filters().await?;
    importer.report_skipped_rollouts().await?;
    Ok(importer.report)
}
