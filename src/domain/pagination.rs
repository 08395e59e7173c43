//! Filter, sort and pagination parameters of list queries.

use super::error::{DomainError, ErrorKind};
use super::fiql::Query;
use super::string_enum::string_enum;

const MAX_SORT_KEYS: usize = 10;

string_enum! {
    /// Whether a list includes soft-deleted rows, which are retained for the history.
    #[derive(Default)]
    #[schema(as = SoftDeletedMode)]
    pub enum SoftDeletedMode {
        #[default]
        Exclude = "EXCLUDE_SOFT_DELETED",
        Include = "INCLUDE_SOFT_DELETED",
        Only = "ONLY_SOFT_DELETED",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    pub field: String,
    pub descending: bool,
}

/// Parses `text` in the format `field:ASC,field:DESC`.
pub fn parse_sort_keys(text: &str) -> Result<Vec<SortKey>, DomainError> {
    let build_syntax_error = || {
        DomainError::for_field(
            ErrorKind::SortSyntax,
            "sort",
            format!(
                "must be up to {MAX_SORT_KEYS} pairs of field and direction, such as name:ASC,id:DESC"
            ),
        )
    };
    if text.split(',').count() > MAX_SORT_KEYS {
        return Err(build_syntax_error());
    }
    let parse_key = |pair: &str| {
        let (field, direction) = pair.split_once(':').ok_or_else(build_syntax_error)?;
        let descending = match direction.trim().to_ascii_uppercase().as_str() {
            "ASC" => false,
            "DESC" => true,
            _ => {
                return Err(DomainError::new(
                    ErrorKind::SortDirection,
                    "Each direction in the sort parameter must be ASC or DESC.",
                ));
            }
        };
        Ok(SortKey { field: field.trim().to_owned(), descending })
    };
    text.split(',').map(parse_key).collect()
}

#[derive(Debug, Clone, Default)]
pub struct ListParams {
    pub filter: Option<Query>,
    pub sort: Vec<SortKey>,
    /// Whether the entire sort order is reversed.
    pub is_reversed: bool,
    pub offset: i64,
    pub limit: i64,
    /// The upper bound for [`Page::total`], for callers that do not need an exact count.
    pub count_limit: Option<i64>,
}

#[derive(Debug, Clone)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The number of matching items on all pages.
    pub total: i64,
}

impl ListParams {
    /// Selects the first `limit` items, without a filter, in the default order and without
    /// counting.
    pub fn from_limit(limit: i64) -> Self {
        Self { limit, count_limit: Some(0), ..Self::default() }
    }
}
