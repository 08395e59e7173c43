//! The list, detail and upload pages for releases, which the API calls distribution sets.

use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::fiql::quote_literal;
use crate::domain::ids::DistributionSetId;
use crate::http::console::form::{Form, build_url};
use crate::http::console::response::{FlashRedirect, Page, render_form_error};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::table::{Row, Table, TableDefinition};
use crate::http::console::widgets::{Badge, Cell, DetailRows, Icon, Link, format_bytes};
use crate::http::upload;
use crate::service::Result;
use crate::service::catalog::artifacts::UploadParams;
use crate::service::catalog::releases::{self, NewRelease};
use crate::service::listing::ListScope;
use actix_multipart::Multipart;
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(list_releases)
        .service(show_release)
        .service(delete_release)
        .service(show_new_release)
        .service(validate_release)
        .service(upload_release);
}

const RELEASES_TABLE: TableDefinition<DistributionSet> = TableDefinition {
    path: "releases",
    item_name: "release",
    empty_message: "There are no releases yet.",
    columns: &[
        ("Name", "name"),
        ("Version", "version"),
        ("Status", ""),
        ("Type", "type"),
        ("Files", ""),
        ("Size", ""),
        ("Created", "createdAt"),
    ],
    default_sort: "createdAt:DESC",
    search_fields: &["name", "version", "description"],
    example_query: "name==os;version==2.*",
    scope: ListScope::NotDeleted,
    base_filter: None,
    facets: &[],
    build_row: build_release_row,
};

fn build_status_badge(set: &DistributionSet) -> Badge {
    match (set.fields.deleted, set.find_incomplete_reason()) {
        (true, _) => Badge { tone: "off", icon: Icon::Stopped, label: "Deleted" },
        (_, Some(_)) => Badge { tone: "waiting", icon: Icon::Warning, label: "Incomplete" },
        _ => Badge { tone: "good", icon: Icon::Check, label: "Ready" },
    }
}

fn build_release_row(set: DistributionSet) -> Row {
    let artifacts = || set.modules.iter().flat_map(|module| &module.artifacts);
    let cells = vec![
        Cell::Link(Link::from_release(set.id, &set.fields.name)),
        Cell::Text(set.fields.version.clone()),
        Cell::Badge(build_status_badge(&set)),
        Cell::Text(set.type_name.clone()),
        Cell::Verbatim(
            artifacts().map(|artifact| artifact.filename.as_str()).collect::<Vec<_>>().join(", "),
        ),
        Cell::Text(format_bytes(artifacts().map(|artifact| artifact.content.size).sum::<u64>())),
        Cell::from_timestamp(set.audit.created_at),
    ];
    Row { key: set.id.to_string(), cells }
}

#[derive(Template)]
#[template(path = "releases.html")]
struct ReleasesPage {
    table: Table,
}

impl Page for ReleasesPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("releases", "Releases".into())
    }
}

#[derive(Template)]
#[template(path = "release.html")]
struct ReleasePage {
    set: DistributionSet,
}

impl Page for ReleasePage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("releases", format!("{}:{}", self.set.fields.name, self.set.fields.version))
    }
}

impl ReleasePage {
    fn build_detail_rows(&self) -> DetailRows {
        let DistributionSet { id, fields, type_name, audit, .. } = &self.set;
        let build_targets_link = |relation: &str, text: &str| {
            let query = format!(
                "{relation}.name=={};{relation}.version=={}",
                quote_literal(&fields.name),
                quote_literal(&fields.version)
            );
            Link::new(build_url("targets", &[("q", &query)]), text)
        };
        let usage_links = vec![
            build_targets_link("installedDS", "Installed on targets"),
            build_targets_link("assignedDS", "Assigned to targets"),
            Link::new(build_url("rollouts", &[("release", id)]), "Rollouts"),
            Link::new(build_url("auto-assignments", &[("release", id)]), "Auto-assignments"),
        ];
        vec![
            ("Type", Cell::Text(type_name.clone())),
            ("Missing", Cell::from_optional_text(self.set.find_incomplete_reason())),
            (
                "Migration step",
                Cell::from_optional_text(
                    fields.migration_step.then_some("Required before any newer release"),
                ),
            ),
            ("Created", Cell::from_timestamp(audit.created_at)),
            ("By", Cell::Text(audit.created_by.clone())),
            ("In use", Cell::Tags(usage_links)),
        ]
    }
}

#[derive(Template)]
#[template(path = "new_release.html")]
struct UploadPage {
    form: Form,
}

impl Page for UploadPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("releases", "New release".into())
    }
}

async fn render_upload_form(request: &ConsoleRequest, form: Form) -> Result<HttpResponse> {
    request.render_page(&UploadPage { form })
}

fn parse_new_release(form: &Form) -> NewRelease {
    NewRelease {
        name: form.get_value("name").trim().into(),
        version: form.get_value("version").trim().into(),
        description: form.get_text("description"),
        is_application: form.has_value("type", "application"),
        migration_step: form.is_checked("requiredMigrationStep"),
    }
}

#[get("/releases")]
async fn list_releases(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    match RELEASES_TABLE.export_csv(&request, &params).await? {
        Some(csv_response) => Ok(csv_response),
        None => request.render_page(&ReleasesPage {
            table: RELEASES_TABLE.load_table(&request, params).await?,
        }),
    }
}

#[get("/releases/{id}")]
async fn show_release(
    request: ConsoleRequest,
    id: Path<DistributionSetId>,
) -> Result<HttpResponse> {
    request.render_page(&ReleasePage {
        set: request.run_blocking(move |app, actor| app.get_entity(actor, *id)).await?,
    })
}

#[post("/releases/{id}/delete")]
async fn delete_release(
    request: ConsoleRequest,
    id: Path<DistributionSetId>,
) -> Result<HttpResponse> {
    request
        .execute_command("releases".into(), move |app, actor| {
            releases::delete_release(app, actor, *id).map(|()| "The release is deleted.".into())
        })
        .await
}

#[get("/new/release")]
async fn show_new_release(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    render_upload_form(&request, form).await
}

/// Validates the form without the file. The upload script calls this first, because a browser
/// does not read the response until it has sent the whole request body.
#[post("/new/release", name = "check_release")]
async fn validate_release(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let release = parse_new_release(&form);
    match request
        .run_blocking(move |app, actor| releases::validate_release(app, actor, &release))
        .await
    {
        Ok(()) => Ok(HttpResponse::NoContent().finish()),
        Err(error) => {
            render_form_error(form, error, async |form| render_upload_form(&request, form).await)
                .await
        }
    }
}

/// Creates a release from the file in the multipart body and the inputs in the query string.
#[post("/new/release-file")]
async fn upload_release(request: ConsoleRequest, multipart: Multipart) -> Result<HttpResponse> {
    let form = Form::from_urlencoded(request.http_request.query_string().as_bytes())?;
    let (release, mut declared) = (parse_new_release(&form), UploadParams::default());
    let staged = upload::receive_upload(request.app_state(), multipart, &mut declared).await;
    let operation = move |app: &_, actor: &_, _: &Form| {
        let set = releases::publish_release(app, actor, &release, &declared, staged?)?;
        Ok(FlashRedirect(
            Link::from_release(set, "").href,
            format!("{}:{} is ready to roll out.", release.name, release.version),
        ))
    };
    request.submit_form(form, operation, render_upload_form).await
}
