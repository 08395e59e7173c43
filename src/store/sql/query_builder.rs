//! Builds SQL statements at run time. Unlike `sql_query`, it supports the prepared statement cache.
//!
//! SQL text must be a `&'static str`. Other values are bound or escaped, so input cannot become SQL.

use super::in_list::InOperator;
use crate::domain::string_enum::StringEnum;
use crate::store::database::with_backend;
use crate::store::{Conn, Result};
use diesel::backend::Backend;
use diesel::connection::DefaultLoadingMode;
use diesel::pg::Pg;
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::query_dsl::{LoadQuery, RunQueryDslSupport};
use diesel::result::QueryResult;
use diesel::sql_types::{Array, BigInt, Bool, Nullable, Text};
use diesel::sqlite::Sqlite;
use diesel::{PgConnection, RunQueryDsl, SqliteConnection};
use std::borrow::Cow;
use std::marker::PhantomData;

/// The value of a bind parameter.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum BindValue<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<Cow<'a, str>>),
}

/// A column of values that is bound as a single array parameter. PostgreSQL only.
#[derive(Debug, Clone, PartialEq)]
pub enum BindArray<'a> {
    Int(Vec<Option<i64>>),
    Bool(Vec<bool>),
    Text(Vec<Option<Cow<'a, str>>>),
}

/// All values must be of the same [`BindValue`] variant.
impl<'a> FromIterator<BindValue<'a>> for BindArray<'a> {
    fn from_iter<I: IntoIterator<Item = BindValue<'a>>>(bind_values: I) -> Self {
        let mut column = Self::Int(Vec::new());
        for bind_value in bind_values {
            match (&mut column, bind_value) {
                (Self::Int(values), BindValue::Int(value)) => values.push(value),
                (Self::Bool(values), BindValue::Bool(value)) => values.push(value),
                (Self::Text(values), BindValue::Text(value)) => values.push(value),
                (_, BindValue::Int(value)) => column = Self::Int(vec![value]),
                (_, BindValue::Bool(value)) => column = Self::Bool(vec![value]),
                (_, BindValue::Text(value)) => column = Self::Text(vec![value]),
            }
        }
        column
    }
}

#[derive(Debug, Clone, PartialEq)]
enum Part<'a> {
    Sql(Cow<'static, str>),
    In(InOperator<'static>),
    Value(BindValue<'a>),
    Array(BindArray<'a>),
    Row(Vec<BindValue<'a>>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct QueryBuilder<'a> {
    parts: Vec<Part<'a>>,
    is_cacheable: bool,
}

impl<'a> QueryBuilder<'a> {
    pub fn new(sql: &'static str) -> Self {
        Self::default().push_sql(sql)
    }

    pub fn from_parts<const N: usize>(parts: [&'static str; N]) -> Self {
        Self::default().push_parts(parts)
    }

    /// Enables caching of the prepared statement. Use it only for SQL text with few variants, since
    /// each connection caches every variant indefinitely.
    pub fn with_statement_cache(self) -> Self {
        self.with_statement_cache_if(true)
    }

    pub fn with_statement_cache_if(self, is_cacheable: bool) -> Self {
        Self { is_cacheable, ..self }
    }

    pub fn push_sql(mut self, sql: &'static str) -> Self {
        self.parts.push(Part::Sql(sql.into()));
        self
    }

    pub fn push_parts<const N: usize>(self, parts: [&'static str; N]) -> Self {
        parts.into_iter().fold(self, Self::push_sql)
    }

    /// Appends the digits of `number`, for a position in which SQL permits no bind parameter.
    pub fn push_number(mut self, number: usize) -> Self {
        self.parts.push(Part::Sql(number.to_string().into()));
        self
    }

    pub fn push_char_literal(self, character: char) -> Self {
        self.push_quoted(&character.to_string(), "'")
    }

    /// Appends `name` as a quoted table or column name.
    pub fn push_identifier(self, name: &str) -> Self {
        self.push_quoted(name, "\"")
    }

    fn push_quoted(mut self, text: &str, quote: &str) -> Self {
        let escaped = text.replace(quote, &quote.repeat(2));
        self.parts.push(Part::Sql(format!("{quote}{escaped}{quote}").into()));
        self
    }

    /// Appends `variants` as a parenthesized list of string literals.
    pub fn push_enum_list(self, variants: &[impl StringEnum]) -> Self {
        self.push_sql("(")
            .append_separated(variants, ", ", |sql, variant| sql.push_quoted(variant.as_str(), "'"))
            .push_sql(")")
    }

    pub fn bind_value(mut self, bind_value: BindValue<'a>) -> Self {
        self.parts.push(Part::Value(bind_value));
        self
    }

    pub fn bind_int(self, value: impl Into<i64>) -> Self {
        self.bind_value(BindValue::Int(Some(value.into())))
    }

    pub fn bind_text(self, value: impl Into<Cow<'a, str>>) -> Self {
        self.bind_value(BindValue::Text(Some(value.into())))
    }

    /// Binds `bind_values` as a comma-separated list. They are stored as a single part for speed,
    /// since SQLite needs a statement per row.
    pub fn bind_row(mut self, bind_values: Vec<BindValue<'a>>) -> Self {
        self.parts.push(Part::Row(bind_values));
        self
    }

    pub fn bind_array(mut self, bind_values: BindArray<'a>) -> Self {
        self.parts.push(Part::Array(bind_values));
        self
    }

    /// Appends an `IN` test for the preceding column, binding `ids` as a single parameter.
    pub fn append_in_list(mut self, ids: impl IntoIterator<Item = impl Into<i64>>) -> Self {
        self.parts.push(Part::In(InOperator::from_ids(ids)));
        self
    }

    pub fn append_fragment(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self
    }

    /// Calls `append` for each of `items`, inserting `separator` between them.
    pub fn append_separated<T>(
        self,
        items: impl IntoIterator<Item = T>,
        separator: &'static str,
        append: impl Fn(Self, T) -> Self,
    ) -> Self {
        items.into_iter().enumerate().fold(self, |statement, (index, item)| {
            append(if index == 0 { statement } else { statement.push_sql(separator) }, item)
        })
    }

    pub fn execute_statement(self, conn: &mut Conn) -> Result<usize> {
        Ok(with_backend!(conn => self.execute(conn))?)
    }

    pub fn load_ids<T: From<i64>>(self, conn: &mut Conn) -> Result<Vec<T>> {
        Ok(self.load_rows::<BigInt, i64>(conn)?.into_iter().map(T::from).collect())
    }

    pub fn load_scalar(self, conn: &mut Conn) -> Result<i64> {
        Ok(self.load_ids(conn)?.pop().ok_or(diesel::result::Error::NotFound)?)
    }

    pub fn load_rows<Columns, T>(self, conn: &mut Conn) -> Result<Vec<T>>
    where
        TypedQuery<'a, Columns>:
            LoadQuery<'a, PgConnection, T> + LoadQuery<'a, SqliteConnection, T>,
    {
        let query = TypedQuery(self, PhantomData);
        Ok(with_backend!(conn => query.load::<T>(conn))?)
    }
}

impl QueryBuilder<'static> {
    /// Iterates over the single text column of the result. SQLite reads the rows incrementally.
    pub fn iter_strings(
        self,
        conn: &mut Conn,
    ) -> Result<impl Iterator<Item = QueryResult<String>>> {
        let query = TypedQuery::<Text>(self, PhantomData);
        let rows: Box<dyn Iterator<Item = QueryResult<String>>> =
            with_backend!(conn => Box::new(query.load_iter::<String, DefaultLoadingMode>(conn)?));
        Ok(rows)
    }
}

/// A statement whose result rows have the SQL types `Columns`.
pub struct TypedQuery<'a, Columns>(QueryBuilder<'a>, PhantomData<Columns>);

impl<'a, Columns, DB: Backend> QueryFragment<DB> for TypedQuery<'a, Columns>
where
    QueryBuilder<'a>: QueryFragment<DB>,
{
    fn walk_ast<'b>(&'b self, out: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        self.0.walk_ast(out)
    }
}

impl<Columns> QueryId for TypedQuery<'_, Columns> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl<Columns> Query for TypedQuery<'_, Columns> {
    type SqlType = Columns;
}

impl<Columns> RunQueryDslSupport for TypedQuery<'_, Columns> {}

macro_rules! impl_query_fragment {
    ($backend:ty, |$out:ident, $array:ident| $bind_array:expr) => {
        impl QueryFragment<$backend> for QueryBuilder<'_> {
            fn walk_ast<'b>(&'b self, mut $out: AstPass<'_, 'b, $backend>) -> QueryResult<()> {
                if !self.is_cacheable {
                    $out.unsafe_to_cache_prepared();
                }
                for part in &self.parts {
                    let bind_values = match part {
                        Part::Sql(sql) => {
                            $out.push_sql(sql);
                            continue;
                        }
                        Part::In(operator) => {
                            operator.walk_ast($out.reborrow())?;
                            continue;
                        }
                        Part::Array($array) => {
                            $bind_array?;
                            continue;
                        }
                        Part::Value(bind_value) => std::slice::from_ref(bind_value),
                        Part::Row(bind_values) => bind_values,
                    };
                    for (index, bind_value) in bind_values.iter().enumerate() {
                        if index > 0 {
                            $out.push_sql(", ");
                        }
                        match bind_value {
                            BindValue::Int(value) => {
                                $out.push_bind_param::<Nullable<BigInt>, _>(value)
                            }
                            BindValue::Bool(value) => $out.push_bind_param::<Bool, _>(value),
                            BindValue::Text(value) => {
                                $out.push_bind_param::<Nullable<Text>, _>(value)
                            }
                        }?;
                    }
                }
                Ok(())
            }
        }
    };
}

impl_query_fragment!(Pg, |out, array| match array {
    BindArray::Int(values) => out.push_bind_param::<Array<Nullable<BigInt>>, _>(values),
    BindArray::Bool(values) => out.push_bind_param::<Array<Bool>, _>(values),
    BindArray::Text(values) => out.push_bind_param::<Array<Nullable<Text>>, _>(values),
});

impl_query_fragment!(Sqlite, |out, _array| Err::<(), _>(diesel::result::Error::QueryBuilderError(
    "SQLite does not support array parameters".into()
)));

impl QueryId for QueryBuilder<'_> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl RunQueryDslSupport for QueryBuilder<'_> {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::test_support::open_test_database;

    #[test]
    fn quotes_in_literals_and_identifiers_are_escaped() {
        let query = QueryBuilder::new("SELECT ")
            .push_char_literal('\'')
            .push_sql(" AS ")
            .push_identifier("a\"b");

        assert_eq!(query.load_rows::<Text, String>(&mut open_test_database()).unwrap(), ["'"]);
    }
}
