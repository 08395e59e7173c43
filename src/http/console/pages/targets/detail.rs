//! The target detail page: installed release, attributes, action history and client configuration.

use super::list::{build_installed_cell, build_release_cell, build_tag_link};
use crate::domain::attributes::Attributes;
use crate::domain::ids::TagId;
use crate::domain::pagination::ListParams;
use crate::domain::target_details::TargetDetails;
use crate::domain::target_record::Target;
use crate::http::console::form::Form;
use crate::http::console::pages::action_lists::ACTIONS_TABLE;
use crate::http::console::response::Page;
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::ToBadge;
use crate::http::console::table::Row;
use crate::http::console::widgets::{Cell, DetailRows, Icon, Link, format_quantity};
use crate::http::links::encode_segment;
use crate::http::proxy_headers;
use crate::service::metadata::{self, OwnerRef, Pair};
use crate::service::tags::{self, OnNotFound};
use crate::service::{Result, actions, targets};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;
use askama::filters::HtmlSafe;

const MAX_DISPLAYED_ACTIONS: i64 = 20;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_target).service(untag_target).service(delete_target);
}

/// The values that a device's update client needs to connect to the server.
#[derive(Template)]
#[template(path = "partials/client_config.html")]
pub struct ClientConfig {
    url: String,
    tenant: String,
    controller_id: String,
    /// The target's token. `None` unless the user requested it and has a role that may read it.
    pub token: Option<String>,
}

impl HtmlSafe for ClientConfig {}

impl ClientConfig {
    pub fn new(request: &ConsoleRequest, target: Option<&Target>, reveal_token: bool) -> Self {
        Self {
            url: proxy_headers::resolve_base_url(&request.http_request).to_string(),
            tenant: request.actor.tenant_name.clone(),
            controller_id: target
                .map_or("board-1".into(), |target| target.fields.controller_id.clone()),
            token: target
                .filter(|_| reveal_token && request.actor.can_read_tokens())
                .map(|target| target.fields.token.clone()),
        }
    }

    fn build_config_snippets(&self) -> [(&'static str, String); 3] {
        let (url, id, token) =
            (&self.url, &self.controller_id, self.token.as_deref().unwrap_or("TOKEN"));
        let tenant = &self.tenant;
        let (scheme, host) = url.split_once("://").unwrap_or_default();
        // Quote for the shell: the device controls its id, and an operator runs these commands.
        let shell_quote = |text: String| format!("'{}'", text.replace('\'', r"'\''"));
        let poll_url = format!("{url}/{tenant}/controller/v1/{}", encode_segment(id));
        [
            (
                "SWUpdate",
                format!(
                    "swupdate -f /etc/swupdate.cfg \\\n  -u {}",
                    shell_quote(format!("-u {url} -t {tenant} -i {id} -k {token} -r 1"))
                ),
            ),
            (
                "RAUC",
                format!(
                    "[client]\nhawkbit_server = {host}\nssl = {}\ntenant_id = {tenant}\ntarget_name = {id}\nauth_token = {token}\n\
                     bundle_download_location = /tmp/bundle.raucb\n\n[device]\nboard = example",
                    scheme == "https"
                ),
            ),
            (
                "curl",
                format!(
                    "curl -H {} \\\n  {}",
                    shell_quote(format!("Authorization: TargetToken {token}")),
                    shell_quote(poll_url)
                ),
            ),
        ]
    }
}

#[derive(Template)]
#[template(path = "targets/detail.html")]
struct TargetPage {
    details: TargetDetails,
    target_link: Link,
    is_overdue: bool,
    attributes: Attributes,
    metadata: Vec<Pair>,
    history: Vec<Row>,
    client_config: ClientConfig,
}

impl Page for TargetPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("targets", self.target_link.text.clone())
    }
}

impl TargetPage {
    fn build_detail_rows(&self) -> DetailRows {
        let TargetDetails { target, installed_set, assigned_set, .. } = self.details.clone();
        vec![
            ("Name", Cell::Text(target.fields.name)),
            ("Description", Cell::from_optional_text(target.fields.description)),
            ("Group", Cell::from_optional_text(target.fields.group_name)),
            ("Installed", build_installed_cell(installed_set, target.state.installed_uncertain)),
            (
                "Installed at",
                Cell::from_timestamp(
                    target.state.installed.map(|installed| installed.installed_at),
                ),
            ),
            ("Assigned", build_release_cell(assigned_set)),
            ("Last poll", Cell::from_timestamp(target.last_seen.polled_at)),
            ("Address", Cell::from_optional_text(target.last_seen.address)),
            ("Created", Cell::from_timestamp(target.audit.created_at)),
        ]
    }
}

#[get("/targets/{id}")]
async fn show_target(
    request: ConsoleRequest,
    id: Path<String>,
    params: Form,
) -> Result<HttpResponse> {
    let target_link = Link::from_controller_id(&id);
    let query = request.run_blocking(move |app, actor| {
        let (target, settings) = targets::get_target(app, actor, &id)?;
        let details = TargetDetails { target: target.clone(), ..app.get_entity(actor, target.id)? };
        let list_params = ListParams::from_limit(MAX_DISPLAYED_ACTIONS);
        let history = actions::list_actions(app, actor, Some(&id), &list_params)?.items;
        Ok((
            details,
            settings,
            history,
            targets::get_attributes(app, actor, &id)?,
            metadata::list_metadata(app, actor, &OwnerRef::Target(id.to_string()))?,
        ))
    });
    let (details, settings, history, attributes, metadata) = query.await?;
    request.render_page(&TargetPage {
        client_config: ClientConfig::new(
            &request,
            Some(&details.target),
            params.get_text("token").is_some(),
        ),
        is_overdue: details.target.last_seen.polled_at.is_some_and(|polled_at| {
            request.actor.now() > polled_at + settings.compute_default_overdue_threshold()
        }),
        history: history.into_iter().map(ACTIONS_TABLE.build_row).collect(),
        details,
        target_link,
        attributes,
        metadata,
    })
}

#[post("/targets/{id}/untag")]
async fn untag_target(
    request: ConsoleRequest,
    id: Path<String>,
    form: Form,
) -> Result<HttpResponse> {
    let redirect_path = Link::from_controller_id(&id).href;
    let operation = move |app: &_, actor: &_| {
        tags::update_target_tagging(
            app,
            actor,
            TagId(form.parse_required_value("tag")?),
            false,
            &[id.into_inner()],
            OnNotFound::Fail,
        )?;
        Ok("The tag is removed.".into())
    };
    request.execute_command(redirect_path, operation).await
}

#[post("/targets/{id}/delete")]
async fn delete_target(request: ConsoleRequest, id: Path<String>) -> Result<HttpResponse> {
    request
        .execute_command("targets".into(), move |app, actor| {
            targets::delete_target(app, actor, &id).map(|()| format!("Target {id} is deleted."))
        })
        .await
}
