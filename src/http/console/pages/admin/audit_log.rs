//! The audit log pages: the list of entries and the details of an entry.

use super::SettingsTabs;
use crate::domain::audit_log::{AffectedAction, AuditEntry};
use crate::domain::ids::EntryId;
use crate::http::console::form::Form;
use crate::http::console::response::Page;
use crate::http::console::session::{Admin, RequireRole};
use crate::http::console::table::{Row, Table, TableDefinition};
use crate::http::console::widgets::{Cell, DetailRows, Link};
use crate::service::Result;
use crate::service::auth::audit_log;
use crate::service::listing::ListScope;
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get};
use askama::Template;

/// Maximum number of affected actions shown for an entry. The API returns all of them.
const MAX_DISPLAYED_ACTIONS: usize = 500;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(list_audit_entries).service(show_audit_entry);
}

const AUDIT_LOG_TABLE: TableDefinition<AuditEntry> = TableDefinition {
    path: "audit",
    item_name: "change",
    empty_message: "There are no audit log entries yet.",
    columns: &[
        ("Entry", "id"),
        ("Time", "timestamp"),
        ("User", "user"),
        ("API token", "token"),
        ("From", "address"),
        ("Operation", "operation"),
        ("Request", ""),
        ("Details", ""),
        ("Actions", "actionCount"),
    ],
    default_sort: "id:DESC",
    search_fields: &["user", "operation", "path", "details", "target"],
    example_query: "operation==retry*;target==board-1",
    scope: ListScope::All,
    base_filter: None,
    facets: &[],
    build_row: build_audit_row,
};

fn build_audit_row(AuditEntry { id, fields }: AuditEntry) -> Row {
    let cells = vec![
        Cell::Link(Link::new(format!("audit/{id}"), id)),
        Cell::from_timestamp(fields.recorded_at),
        Cell::Text(fields.user_name),
        Cell::from_optional_text(fields.token_name),
        Cell::from_optional_text(fields.address),
        Cell::Text(fields.operation),
        Cell::Verbatim(fields.path),
        fields.details.map_or(Cell::Empty, Cell::Verbatim),
        if fields.action_count > 0 { Cell::Number(fields.action_count) } else { Cell::Empty },
    ];
    Row { key: id.to_string(), cells }
}

#[derive(Template)]
#[template(path = "admin/audit_log.html")]
struct AuditLogPage {
    tabs: SettingsTabs,
    table: Table,
}

impl Page for AuditLogPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("settings", "Audit log".into())
    }
}

#[derive(Template)]
#[template(path = "admin/audit_entry.html")]
struct AuditEntryPage {
    id: EntryId,
    details: DetailRows,
    actions: Vec<AffectedAction>,
}

impl Page for AuditEntryPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("settings", format!("Audit entry {}", self.id))
    }
}

#[get("/audit")]
async fn list_audit_entries(RequireRole(request): Admin, params: Form) -> Result<HttpResponse> {
    match AUDIT_LOG_TABLE.export_csv(&request, &params).await? {
        Some(csv_response) => Ok(csv_response),
        None => request.render_page(&AuditLogPage {
            tabs: SettingsTabs::new(&request, "audit"),
            table: AUDIT_LOG_TABLE.load_table(&request, params).await?,
        }),
    }
}

#[get("/audit/{id}")]
async fn show_audit_entry(RequireRole(request): Admin, id: Path<EntryId>) -> Result<HttpResponse> {
    let (entry, actions) =
        request.run_blocking(move |app, actor| audit_log::get_audit_entry(app, actor, *id)).await?;
    let titles = AUDIT_LOG_TABLE.columns.iter().map(|(title, _)| *title);
    request.render_page(&AuditEntryPage {
        id: entry.id,
        details: titles.zip(build_audit_row(entry).cells).skip(1).collect(),
        actions,
    })
}
