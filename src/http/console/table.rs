//! Search, sorting, pagination and CSV export for all tables. Their state is in the query string.

use super::filter::Filter;
use super::form::Form;
use super::session::ConsoleRequest;
use super::widgets::{Cell, Icon, Link, format_number, format_quantity};
use crate::domain::error::DomainError;
use crate::domain::fiql;
use crate::domain::pagination::{ListParams, parse_sort_keys};
use crate::domain::target_csv::escape_csv_formula;
use crate::domain::time::Timestamp;
use crate::service::listing::{self, ListScope, Listable};
use crate::service::{Error, Result};
use actix_web::HttpResponse;
use actix_web::http::header::ContentDisposition;
use askama::Template;
use askama::filters::HtmlSafe;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use std::sync::Arc;

const PAGE_SIZE: i64 = 50;
/// Maximum number of rows counted for the total, which bounds the page's response time.
const COUNT_LIMIT: i64 = 200_000;

pub struct TableDefinition<E> {
    pub path: &'static str,
    pub item_name: &'static str,
    pub empty_message: &'static str,
    /// The title and sort field of each column. The field is empty if the column is not sortable.
    pub columns: &'static [(&'static str, &'static str)],
    pub default_sort: &'static str,
    /// The fields that a free-text search matches against.
    pub search_fields: &'static [&'static str],
    pub example_query: &'static str,
    pub scope: ListScope,
    /// A FIQL condition that is applied to every query.
    pub base_filter: Option<&'static str>,
    pub facets: &'static [Facet],
    pub build_row: fn(E) -> Row,
}

/// A query parameter that filters a table.
pub struct Facet {
    pub name: &'static str,
    /// The label of the filter chip. Empty if the page shows the filter without a chip.
    pub label: &'static str,
    pub build_filter: fn(&str) -> Filter,
}

pub struct Row {
    /// The value that the row's checkbox submits.
    pub key: String,
    pub cells: Vec<Cell>,
}

#[derive(Template)]
#[template(path = "partials/table.html")]
pub struct Table {
    path: &'static str,
    item_name: &'static str,
    empty_message: &'static str,
    example_query: &'static str,
    pub params: Form,
    /// The label, value and removal URL of each active facet.
    chips: Vec<(&'static str, Cell, String)>,
    /// The title and sort URL of each column, and its direction if it is the current sort column.
    columns: Vec<(&'static str, Option<String>, Option<&'static str>)>,
    pub rows: Vec<Row>,
    pub total: i64,
    page: i64,
    error: Option<String>,
    /// The input name of the row checkboxes in the form `selection`. `None` hides the checkboxes.
    pub checkbox_name: Option<&'static str>,
    /// The FIQL query that matches the rows of all pages.
    pub query: String,
    /// Whether a search or a facet is active.
    pub is_filtered: bool,
}

impl HtmlSafe for Table {}

impl Table {
    pub fn with_checkboxes(self, name: &'static str) -> Self {
        Self { checkbox_name: Some(name), ..self }
    }

    fn format_total(&self) -> String {
        let total = format_quantity(self.total, self.item_name);
        match (self.total >= COUNT_LIMIT, self.total > PAGE_SIZE && !self.rows.is_empty()) {
            (true, _) => format!("{} of at least {total}", self.format_row_range()),
            (_, true) => format!("{} of {total}", self.format_row_range()),
            _ => total,
        }
    }

    fn format_row_range(&self) -> String {
        let offset = (self.page - 1) * PAGE_SIZE;
        format!("{}–{}", format_number(offset + 1), format_number(offset + self.rows.len() as i64))
    }

    fn build_pagination_links(&self) -> Vec<Link> {
        let build_link = |page: i64, text: &str| {
            Link::new(self.params.clone().with_value("page", page).to_url(self.path), text)
        };
        let has_next = self.page * PAGE_SIZE < self.total || self.total >= COUNT_LIMIT;
        let previous_page = (self.page - 1).min((self.total + PAGE_SIZE - 1) / PAGE_SIZE).max(1);
        [
            (self.page > 1).then(|| build_link(previous_page, "Previous")),
            has_next.then(|| build_link(self.page + 1, "Next")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn build_export_url(&self) -> String {
        self.params.clone().with_value("page", "").with_value("format", "csv").to_url(self.path)
    }
}

impl<E: Listable> TableDefinition<E> {
    /// Combines `base_filter` with the facets and the search in `params`. Returns `None` if there
    /// is no condition.
    fn build_filter(&self, params: &Form) -> Result<Option<Filter>, DomainError> {
        let search = match params.get_text("q") {
            Some(text) if text.contains(['=', '<', '>']) => Some(Filter::parse(&text)?),
            Some(search_text) => Some(Filter::new_search(self.search_fields, &search_text)),
            None => None,
        };
        let facets = self
            .facets
            .iter()
            .filter_map(|facet| Some((facet.build_filter)(&params.get_text(facet.name)?)));
        let mut operands: Vec<Filter> =
            self.base_filter.map(Filter::from_static).into_iter().chain(facets).collect();
        if operands.is_empty() {
            return Ok(search);
        }
        operands.extend(search.map(Filter::with_parentheses));
        Ok(Some(Filter::new_and(operands)))
    }

    /// Returns the FIQL text of the filter in `params`, for use in a link. The text is empty if
    /// there is no condition or the search is invalid.
    pub fn format_query(&self, params: &Form) -> String {
        self.build_filter(params).ok().flatten().map(|filter| filter.text).unwrap_or_default()
    }

    fn build_list_params(
        &self,
        params: &Form,
        offset: i64,
        limit: i64,
    ) -> Result<ListParams, DomainError> {
        let filter = self.build_filter(params)?;
        if let Some(filter) = &filter {
            // Also bounds the length of a free-text search, which is not parsed.
            fiql::validate_query_length(&filter.text)?;
        }
        Ok(ListParams {
            filter: filter.map(|filter| filter.query),
            sort: parse_sort_keys(&self.get_sort_order(params))?,
            offset,
            limit,
            is_reversed: false,
            count_limit: Some(COUNT_LIMIT.max(offset + limit + 1)),
        })
    }

    fn get_sort_order(&self, params: &Form) -> String {
        params.get_text("sort").unwrap_or(self.default_sort.to_owned())
    }

    /// Loads the page that `params` selects. An invalid search returns an empty table with the
    /// error message.
    pub async fn load_table(&self, request: &ConsoleRequest, params: Form) -> Result<Table> {
        let page = params
            .parse_optional_value::<i64>("page")
            .ok()
            .flatten()
            .unwrap_or(1)
            .clamp(1, 1_000_000);
        let (list_params, scope) =
            (self.build_list_params(&params, (page - 1) * PAGE_SIZE, PAGE_SIZE), self.scope);
        let (items, total, error) = match request
            .run_blocking(move |app, actor| listing::list_page(app, actor, scope, &list_params?))
            .await
        {
            Ok(result_page) => (result_page.items, result_page.total, None),
            Err(Error::Domain(error)) => {
                (Vec::new(), 0, Some(error.with_label("The search").to_string()))
            }
            Err(server_error) => return Err(server_error),
        };
        let build_url_with = |name: &str, value: &str| {
            params.clone().with_value("page", "").with_value(name, value).to_url(self.path)
        };
        let chips =
            self.facets.iter().filter(|facet| !facet.label.is_empty()).filter_map(|facet| {
                let value = params.get_text(facet.name)?;
                let timestamp =
                    value.parse::<Timestamp>().ok().filter(|_| matches!(facet.name, "from" | "to"));
                Some((
                    facet.label,
                    if timestamp.is_some() {
                        Cell::from_timestamp(timestamp)
                    } else {
                        Cell::Text(value)
                    },
                    build_url_with(facet.name, ""),
                ))
            });
        let sort = self.get_sort_order(&params);
        let columns = self.columns.iter().map(|&(title, field)| {
            let direction = sort.strip_prefix(field).and_then(|suffix| suffix.strip_prefix(':'));
            let next_direction = if direction == Some("ASC") { "DESC" } else { "ASC" };
            let sort_url = (!field.is_empty())
                .then(|| build_url_with("sort", &format!("{field}:{next_direction}")));
            (
                title,
                sort_url,
                direction
                    .map(|direction| if direction == "ASC" { "ascending" } else { "descending" }),
            )
        });
        Ok(Table {
            path: self.path,
            item_name: self.item_name,
            empty_message: self.empty_message,
            example_query: self.example_query,
            chips: chips.collect(),
            columns: columns.collect(),
            rows: items.into_iter().map(self.build_row).collect(),
            total,
            page,
            error,
            checkbox_name: None,
            is_filtered: self
                .facets
                .iter()
                .map(|facet| facet.name)
                .chain(["q"])
                .any(|name| params.get_text(name).is_some()),
            query: self.format_query(&params),
            params,
        })
    }

    /// Streams all matching rows as CSV if `params` has `format=csv`. Otherwise returns `None`.
    pub async fn export_csv(
        &self,
        request: &ConsoleRequest,
        params: &Form,
    ) -> Result<Option<HttpResponse>> {
        if !params.has_value("format", "csv") {
            return Ok(None);
        }
        let (list_params, scope, build_row) =
            (self.build_list_params(params, 0, i64::from(i32::MAX))?, self.scope, self.build_row);
        let chunks = request
            .run_blocking(move |app, actor| {
                listing::list_export_chunks::<E>(app, actor, scope, &list_params)
            })
            .await?;
        let app = Arc::clone(&request.app_state().app);
        let rows = stream::iter(chunks).then(move |chunk| {
            let app = Arc::clone(&app);
            async move {
                app.spawn_blocking(move |app| {
                    encode_csv_rows(
                        chunk.load_rows(app)?.into_iter().map(|entity| build_row(entity).cells),
                    )
                })
                .await
            }
        });
        let header_row = encode_csv_rows(
            [self.columns.iter().map(|(title, _)| Cell::Text((*title).into())).collect()]
                .into_iter(),
        );
        // Excel needs the byte-order mark to detect UTF-8.
        let preamble = stream::iter([Ok(Bytes::from_static("\u{feff}".as_bytes())), header_row]);
        let mut response = HttpResponse::Ok();
        response
            .content_type("text/csv; charset=utf-8")
            .insert_header(ContentDisposition::attachment(format!("{}.csv", self.path)));
        Ok(Some(response.streaming(preamble.chain(rows))))
    }
}

fn encode_csv_rows(rows: impl Iterator<Item = Vec<Cell>>) -> Result<Bytes> {
    // Always quote, or a spreadsheet that splits at semicolons could parse part of a cell as a
    // formula.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    for cells in rows {
        let escaped_cells = cells.into_iter().map(Cell::into_plain_text).map(|text| {
            if text.parse::<i32>().is_ok_and(i32::is_negative) {
                text
            } else {
                escape_csv_formula(&text)
            }
        });
        writer.write_record(escaped_cells).map_err(Error::new_internal)?;
    }
    Ok(writer.into_inner().map_err(Error::new_internal)?.into())
}
