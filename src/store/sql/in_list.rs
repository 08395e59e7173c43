//! `column IN (values)` with a single bind parameter, so the same prepared statement is used for
//! any number of values.

use crate::store::database::MultiBackend;
use diesel::expression::{AppearsOnTable, ValidGrouping, is_aggregate};
use diesel::pg::Pg;
use diesel::query_builder::{AstPass, QueryFragment, QueryId};
use diesel::result::QueryResult;
use diesel::sql_types::{Array, BigInt, Bool, Text};
use diesel::sqlite::Sqlite;
use diesel::{Column, Expression};
use std::cell::OnceCell;

#[derive(Debug, Clone, PartialEq)]
enum Values<'a> {
    Ids(Vec<i64>),
    Texts(Vec<&'a str>),
}

/// The SQL that follows the column: the `IN` operator and its list of values.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct InOperator<'a> {
    values: Values<'a>,
    json: OnceCell<String>,
}

impl<'a> InOperator<'a> {
    pub fn from_ids(ids: impl IntoIterator<Item = impl Into<i64>>) -> Self {
        Self {
            values: Values::Ids(ids.into_iter().map(Into::into).collect()),
            json: OnceCell::new(),
        }
    }

    fn from_texts(texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self { values: Values::Texts(texts.into_iter().collect()), json: OnceCell::new() }
    }
}

impl QueryFragment<Pg> for InOperator<'_> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        out.push_sql(" = ANY(");
        match &self.values {
            Values::Ids(ids) => out.push_bind_param::<Array<BigInt>, _>(ids)?,
            Values::Texts(texts) => out.push_bind_param::<Array<Text>, _>(texts)?,
        }
        out.push_sql(")");
        Ok(())
    }
}

impl QueryFragment<Sqlite> for InOperator<'_> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Sqlite>) -> QueryResult<()> {
        out.push_sql(" IN (SELECT value FROM json_each(");
        out.push_bind_param::<Text, _>(self.json.get_or_init(|| {
            let json = match &self.values {
                Values::Ids(ids) => serde_json::to_string(ids),
                Values::Texts(texts) => serde_json::to_string(texts),
            };
            json.expect("numbers and strings are always valid JSON")
        }))?;
        out.push_sql("))");
        Ok(())
    }
}

#[derive(Clone)]
pub struct InList<'a, C> {
    column: C,
    operator: InOperator<'a>,
}

pub trait InListMethods: Column + Sized {
    fn in_list(self, ids: impl IntoIterator<Item = impl Into<i64>>) -> InList<'static, Self> {
        InList { column: self, operator: InOperator::from_ids(ids) }
    }

    fn in_text_list<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> InList<'a, Self> {
        InList { column: self, operator: InOperator::from_texts(texts) }
    }
}

impl<C: Column> InListMethods for C {}

impl<C: QueryFragment<Pg>> QueryFragment<Pg> for InList<'_, C> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        self.column.walk_ast(out.reborrow())?;
        self.operator.walk_ast(out)
    }
}

impl<C: QueryFragment<Sqlite>> QueryFragment<Sqlite> for InList<'_, C> {
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, Sqlite>) -> QueryResult<()> {
        self.column.walk_ast(out.reborrow())?;
        self.operator.walk_ast(out)
    }
}

impl<C: QueryFragment<Pg> + QueryFragment<Sqlite>> QueryFragment<MultiBackend> for InList<'_, C> {
    fn walk_ast<'b>(&'b self, out: AstPass<'_, 'b, MultiBackend>) -> QueryResult<()> {
        MultiBackend::walk_variant_ast(self, out)
    }
}

impl<C: QueryId> QueryId for InList<'_, C> {
    type QueryId = InList<'static, C::QueryId>;
    const HAS_STATIC_QUERY_ID: bool = C::HAS_STATIC_QUERY_ID;
}

impl<C> Expression for InList<'_, C> {
    type SqlType = Bool;
}

impl<C, GroupBy> ValidGrouping<GroupBy> for InList<'_, C> {
    type IsAggregate = is_aggregate::Never;
}

impl<C: AppearsOnTable<Source>, Source> AppearsOnTable<Source> for InList<'_, C> {}
