//! The filter conditions of the console's tables.

use crate::domain::error::DomainError;
use crate::domain::fiql::{self, Operator, Query, Value};

/// A filter condition, as a query to execute and as the equivalent FIQL text for links and forms.
pub struct Filter {
    pub query: Query,
    pub text: String,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, DomainError> {
        Ok(Self { query: Query::parse(text)?, text: text.to_owned() })
    }

    /// Parses a constant. Panics if `text` is not valid FIQL.
    pub fn from_static(text: &'static str) -> Self {
        Self::parse(text).expect("a constant filter is valid FIQL")
    }

    /// Compares `field` with the literal `value`.
    pub fn new_comparison(field: &str, operator: Operator, value: &str) -> Self {
        Self {
            query: Query::new_comparison(field, operator, Value::from_literal(value)),
            text: format!("{field}{}{}", operator.as_str(), fiql::quote_literal(value)),
        }
    }

    /// Requires that `field` equals `value`, or is null if `value` is `none`.
    pub fn new_equality(field: &str, value: &str) -> Self {
        if value == "none" {
            Self { query: Query::new_is_null(field), text: format!("{field}=is=null") }
        } else {
            Self::new_comparison(field, Operator::Equal, value)
        }
    }

    /// Requires that `field` equals one of the enum variant `names`, which need no quoting.
    pub fn new_in_list(field: &str, names: &[&'static str]) -> Self {
        let values = names.iter().copied().map(Value::from_literal).collect();
        Self {
            query: Query::new_in_list(field, values),
            text: format!("{field}=in=({})", names.join(",")),
        }
    }

    /// Requires that one of `fields` contains `search_text`.
    pub fn new_search(fields: &[&str], search_text: &str) -> Self {
        let (value, pattern) =
            (Value::from_substring(search_text), fiql::build_substring_pattern(search_text));
        let (queries, texts): (Vec<_>, Vec<_>) = fields
            .iter()
            .map(|field| {
                let query = Query::new_comparison(field, Operator::Equal, value.clone());
                (query, format!("{field}=={pattern}"))
            })
            .unzip();
        Self { query: Query::new_or(queries), text: texts.join(",") }
    }

    /// Requires all `operands`. Call [`Self::with_parentheses`] on those that may contain an OR.
    pub fn new_and(operands: impl IntoIterator<Item = Self>) -> Self {
        let (queries, texts): (Vec<_>, Vec<_>) =
            operands.into_iter().map(|Self { query, text }| (query, text)).unzip();
        Self { query: Query::new_and(queries), text: texts.join(";") }
    }

    pub fn with_parentheses(self) -> Self {
        Self { text: format!("({})", self.text), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_parses_to_query() {
        for value in ["none", "null", "a b", "a*b", r"a\*b", r"a\", "\"a\";b==c"] {
            let filter = Filter::new_and([
                Filter::new_equality("name", value),
                Filter::new_comparison("name", Operator::GreaterOrEqual, value),
                Filter::new_in_list("status", &["error", "canceled"]),
                Filter::new_search(&["name", "description"], value).with_parentheses(),
            ]);
            assert_eq!(Query::parse(&filter.text).unwrap(), filter.query, "{}", filter.text);
        }
    }
}
