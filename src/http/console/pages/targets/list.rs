//! The target list page, and the forms that create and tag targets.

use crate::domain::fiql::Operator;
use crate::domain::ids::DistributionSetId;
use crate::domain::string_enum::StringEnum;
use crate::domain::tag::Tag;
use crate::domain::target_details::TargetDetails;
use crate::domain::update_status::UpdateStatus;
use crate::http::console::filter::Filter;
use crate::http::console::form::{Form, build_url};
use crate::http::console::response::{FlashRedirect, Page};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::ToBadge;
use crate::http::console::table::{Facet, Row, Table, TableDefinition};
use crate::http::console::widgets::{Cell, Link, format_quantity};
use crate::service::listing::ListScope;
use crate::service::targets::{self, TargetInput};
use crate::service::{Result, tags};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(list_targets)
        .service(show_new_target)
        .service(create_target)
        .service(tag_targets);
}

const TARGETS_TABLE: TableDefinition<TargetDetails> = TableDefinition {
    path: "targets",
    item_name: "target",
    empty_message: "There are no targets yet. Add one, import a CSV file, or let devices register with the gateway token.",
    columns: &[
        ("Controller ID", "controllerId"),
        ("Name", "name"),
        ("Status", "updateStatus"),
        ("Installed", ""),
        ("Assigned", ""),
        ("Tags", ""),
        ("Last poll", "lastControllerRequestAt"),
    ],
    default_sort: "controllerId:ASC",
    search_fields: &["controllerId", "name"],
    example_query: "attribute.hw==rev2;tag==beta",
    scope: ListScope::All,
    base_filter: None,
    facets: &[
        Facet {
            name: "status",
            label: "",
            build_filter: |status| Filter::new_equality("updateStatus", status),
        },
        Facet {
            name: "uncertain",
            label: "Installed release uncertain",
            build_filter: |value| Filter::new_equality("installedUncertain", value),
        },
        Facet {
            name: "tag",
            label: "Tag",
            build_filter: |tag| Filter::new_comparison("tag", Operator::Equal, tag),
        },
    ],
    build_row: build_target_row,
};

pub fn build_tag_link(tag: &Tag) -> Link {
    Link::new(build_url("targets", &[("tag", &tag.fields.name)]), &tag.fields.name)
}

pub fn build_release_cell(release: Option<(DistributionSetId, String)>) -> Cell {
    release.map_or(Cell::Empty, |(id, name)| Cell::Link(Link::from_release(id, name)))
}

pub fn build_installed_cell(
    release: Option<(DistributionSetId, String)>,
    is_uncertain: bool,
) -> Cell {
    if !is_uncertain {
        return build_release_cell(release);
    }
    let name = release.map_or("None".to_owned(), |(_, name)| name);
    Cell::Link(Link::new(
        build_url("targets", &[("uncertain", &true)]),
        format!("{name} (uncertain)"),
    ))
}

fn build_target_row(
    TargetDetails { target, installed_set, assigned_set, tags }: TargetDetails,
) -> Row {
    let fields = target.fields;
    let cells = vec![
        Cell::Link(Link::from_controller_id(&fields.controller_id)),
        Cell::from_optional_text(Some(fields.name).filter(|name| *name != fields.controller_id)),
        Cell::Badge(target.state.status.to_badge()),
        build_installed_cell(installed_set.clone(), target.state.installed_uncertain),
        build_release_cell(
            assigned_set.filter(|assigned| Some(assigned) != installed_set.as_ref()),
        ),
        Cell::Tags(tags.iter().map(build_tag_link).collect()),
        Cell::from_timestamp(target.last_seen.polled_at),
    ];
    Row { key: fields.controller_id, cells }
}

#[derive(Template)]
#[template(path = "targets/list.html")]
struct TargetsPage {
    table: Table,
}

impl Page for TargetsPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("targets", "Targets".into())
    }
}

impl TargetsPage {
    /// Returns the link of each status tab, and whether that tab is active.
    fn build_status_tabs(&self) -> Vec<(Link, bool)> {
        let params = &self.table.params;
        let statuses =
            UpdateStatus::ALL.iter().rev().map(|status| (status.as_str(), status.to_badge().label));
        let build_tab = |(status_name, label)| {
            (
                Link::new(
                    params
                        .clone()
                        .with_value("page", "")
                        .with_value("status", status_name)
                        .to_url("targets"),
                    label,
                ),
                params.get_value("status") == status_name,
            )
        };
        [("", "All")].into_iter().chain(statuses).map(build_tab).collect()
    }

    fn build_new_rollout_url(&self) -> String {
        let query = Some(self.table.query.as_str()).filter(|query| !query.is_empty());
        build_url("new/rollout", &[("targetFilterQuery", &query.unwrap_or("controllerId==*"))])
    }
}

#[derive(Template)]
#[template(path = "targets/create.html")]
struct NewTargetPage {
    form: Form,
}

impl Page for NewTargetPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("targets", "New target".into())
    }
}

#[get("/targets")]
async fn list_targets(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    match TARGETS_TABLE.export_csv(&request, &params).await? {
        Some(csv_response) => Ok(csv_response),
        None => request.render_page(&TargetsPage {
            table: TARGETS_TABLE.load_table(&request, params).await?.with_checkboxes("targets"),
        }),
    }
}

#[get("/new/target")]
async fn show_new_target(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    request.render_page(&NewTargetPage { form })
}

#[post("/new/target")]
async fn create_target(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let operation = |app: &_, actor: &_, form: &Form| {
        let id = form.get_value("controllerId").trim();
        let input = TargetInput {
            controller_id: Some(id.into()),
            name: form.get_text("name"),
            description: form.get_text("description"),
            security_token: form.get_text("securityToken"),
            ..TargetInput::default()
        };
        targets::create_targets(app, actor, vec![input])?;
        let page_path = if form.is_checked("welcome") {
            String::new()
        } else {
            Link::from_controller_id(id).href
        };
        Ok(FlashRedirect(
            build_url(&page_path, &[("token", &id)]),
            format!("Target {id} created. Give the device the configuration shown here."),
        ))
    };
    request
        .submit_form(form, operation, async |request, form| {
            request.render_page(&NewTargetPage { form })
        })
        .await
}

#[post("/new/tag")]
async fn tag_targets(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let (tag, ids) = (form.get_value("tag").trim().to_owned(), form.get_values("targets"));
    let redirect_path = match &ids[..] {
        [controller_id] if form.is_checked("single") => {
            Link::from_controller_id(controller_id).href
        }
        _ => Form::from_urlencoded(form.get_value("list").trim_start_matches('?').as_bytes())?
            .to_url("targets"),
    };
    let operation = move |app: &_, actor: &_| {
        tags::tag_targets(app, actor, &tag, &ids)?;
        Ok(format!("Tagged {} as {tag}.", format_quantity(ids.len() as i64, "target")))
    };
    request.execute_command(redirect_path, operation).await
}
