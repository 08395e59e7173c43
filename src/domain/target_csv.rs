//! Parser for target lists in CSV format, as exported by spreadsheet applications.

use super::error::{DomainError, ErrorKind};
use super::validation::truncate_text;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Maximum number of non-empty rows before the header row.
const MAX_TITLE_ROWS: usize = 20;
/// Spreadsheet applications evaluate a cell that begins with one of these characters as a formula.
const FORMULA_PREFIXES: [char; 10] = ['=', '+', '-', '@', '＝', '＋', '－', '＠', '\t', '\r'];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    ControllerId,
    Name,
    Description,
    Token,
    Group,
    Address,
    Tags,
}

impl Column {
    /// Returns the column for `header`, ignoring case, whitespace and punctuation.
    fn from_header(header: &str) -> Option<Self> {
        let alphanumerics: String = header.chars().filter(|c| c.is_alphanumeric()).collect();
        Some(match alphanumerics.to_lowercase().as_str() {
            "controllerid" | "deviceid" | "targetid" | "id" => Self::ControllerId,
            "name" => Self::Name,
            "description" => Self::Description,
            "securitytoken" | "token" => Self::Token,
            "group" => Self::Group,
            "address" => Self::Address,
            "tags" | "tag" => Self::Tags,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// The 1-based row number, as a spreadsheet application displays it.
    pub number: usize,
    /// The non-empty cells by column, or the row's validation error.
    pub cells: Result<BTreeMap<Column, String>, DomainError>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TargetCsv {
    pub rows: Vec<Row>,
    pub ignored_columns: Vec<String>,
}

/// Decodes `bytes` as UTF-8, or as UTF-16 if they begin with its byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String, DomainError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        Err(DomainError::new(
            ErrorKind::Invalid,
            "The file is not UTF-8 text. Save it as “CSV UTF-8”.",
        ))
    } else {
        Ok(text.into_owned())
    }
}

/// Prefixes `cell` with `'` if a spreadsheet would evaluate it as a formula. [`TargetCsv::parse`]
/// removes the prefix.
pub fn escape_csv_formula(cell: &str) -> String {
    if cell.trim_start_matches([' ', '\n', '\'']).starts_with(FORMULA_PREFIXES) {
        format!("'{cell}")
    } else {
        cell.to_owned()
    }
}

impl TargetCsv {
    /// Parses `text`. Reads at most `max_rows + 1` data rows, so the caller can detect an excess.
    pub fn parse(text: &str, max_rows: usize) -> Result<Self, DomainError> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let count_known_columns =
            |cells: &[String]| cells.iter().filter_map(|cell| Column::from_header(cell)).count();
        let header_candidates = SEPARATORS.into_iter().flat_map(|separator| {
            let leading_records = parse_records(&text, separator).take(MAX_TITLE_ROWS + 1);
            let has_id_column = |record: &RawRecord| {
                record
                    .cells
                    .iter()
                    .any(|cell| Column::from_header(cell) == Some(Column::ControllerId))
            };
            leading_records
                .filter(has_id_column)
                .map(move |record| (separator, record.number, record.cells))
        });
        let best_header = header_candidates.min_by_key(|(_, number, cells)| {
            (std::cmp::Reverse((count_known_columns(cells), cells.len())), *number)
        });
        let (separator, header_row, header) = best_header.ok_or_else(|| {
            DomainError::new(
                ErrorKind::Invalid,
                "The file has no header row. Add one with a “Controller ID” column above the data rows.",
            )
        })?;
        let columns: Vec<Option<Column>> =
            header.iter().map(|cell| Column::from_header(cell)).collect();
        for (index, column) in columns.iter().enumerate().filter(|(_, column)| column.is_some()) {
            if let Some(first) = columns[..index].iter().position(|other| other == column) {
                let (first, second) = (&header[first], &header[index]);
                let message = format!(
                    "Row {header_row}: the columns “{first}” and “{second}” map to the same field. Remove or rename one."
                );
                return Err(DomainError::new(ErrorKind::Invalid, message));
            }
        }
        let data_records = parse_records(&text, separator)
            .filter(|record| record.number > header_row && record.cells != header);
        let rows = data_records.take(max_rows + 1).map(|record| Row {
            number: record.number,
            cells: map_cells_to_columns(&columns, record),
        });
        let ignored_headers =
            header.iter().filter(|cell| !cell.is_empty() && Column::from_header(cell).is_none());
        Ok(Self {
            rows: rows.collect(),
            ignored_columns: ignored_headers.map(|cell| truncate_text(cell, 64)).collect(),
        })
    }
}

/// A CSV record before its cells are mapped to columns.
struct RawRecord {
    number: usize,
    cells: Vec<String>,
    has_open_quote: bool,
}

/// Returns the non-empty records of `text`, split at `separator`.
fn parse_records(text: &str, separator: u8) -> impl Iterator<Item = RawRecord> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let (mut reader, mut number) = (builder.from_reader(text.as_bytes()), 0);
    let all_records = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // With `flexible(true)` and valid UTF-8 input, reading a record cannot fail.
        let record = reader.records().next()?.ok()?;
        let raw_text = &text[start..reader.position().byte() as usize];
        // The reader skips empty lines, but a spreadsheet counts them as rows.
        number += 1 + raw_text.bytes().take_while(|byte| *byte == b'\n').count();
        // The reader implicitly closes an open quote at the next quote or at the end of the file.
        let is_quoted =
            |cell: &str| raw_text.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        let has_open_quote = record.iter().any(|cell| cell.contains('\n') && !is_quoted(cell));
        let cells = record.iter().map(|cell| unescape_csv_formula(cell.trim())).collect();
        Some(RawRecord { number, cells, has_open_quote })
    });
    all_records.filter(|record| record.cells.iter().any(|cell| !cell.is_empty()))
}

fn unescape_csv_formula(cell: &str) -> String {
    cell.strip_prefix('\'')
        .filter(|rest| escape_csv_formula(rest) == cell)
        .unwrap_or(cell)
        .to_owned()
}

fn map_cells_to_columns(
    columns: &[Option<Column>],
    RawRecord { cells, has_open_quote, .. }: RawRecord,
) -> Result<BTreeMap<Column, String>, DomainError> {
    static SCIENTIFIC_NOTATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\d([.,]\d+)?E\+\d+$").expect("the pattern is valid"));
    let reject = |message: String| Err(DomainError::new(ErrorKind::Invalid, message));
    if has_open_quote {
        return reject(
            "The row has an unclosed quote, so the following rows are parsed as one cell.".into(),
        );
    }
    if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
        return reject(
            "The row has more cells than the header. Quote cells that contain the separator."
                .into(),
        );
    }
    let cells_by_column: BTreeMap<Column, String> = columns
        .iter()
        .zip(cells)
        .filter_map(|(column, cell)| Some(((*column)?, cell)))
        .filter(|(_, cell)| !cell.is_empty())
        .collect();
    match [Column::ControllerId, Column::Token]
        .iter()
        .filter_map(|column| cells_by_column.get(column))
        .find(|cell| SCIENTIFIC_NOTATION.is_match(cell))
    {
        Some(cell) => reject(format!(
            "{cell} is a number that a spreadsheet has rounded. Format the column as text."
        )),
        None => Ok(cells_by_column),
    }
}

#[cfg(test)]
mod tests;
