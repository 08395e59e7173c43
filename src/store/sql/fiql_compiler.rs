//! Compiles a FIQL query to an SQL condition with identical semantics on SQLite and PostgreSQL.

use super::dialect::Dialect;
use super::query_builder::QueryBuilder;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::fiql::{Comparison, Operator, Query, Value};
use crate::domain::time::Timestamp;
use crate::domain::validation::truncate_text;
use std::collections::BTreeSet;

/// Each case-folded letter adds a nested `replace` call, and SQLite limits the expression depth.
const MAX_FOLDED_LETTERS: usize = 64;

#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    /// The SQL expression for the field's value.
    pub column: &'static str,
    pub kind: FieldType,
    pub relation: Option<Relation>,
    /// Whether an index on `lower(column)` exists.
    pub is_indexed: bool,
    /// The relation and column that replace a subquery in `column` if the dialect prefers joins.
    /// The table must have exactly one row per id. A list supports at most one such table.
    pub join: Option<(Relation, &'static str)>,
}

impl Field {
    pub const fn with_join(self, relation: Relation, column: &'static str) -> Self {
        Self { join: Some((relation, column)), ..self }
    }

    pub const fn with_index(self) -> Self {
        Self { is_indexed: true, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FieldType {
    Text,
    Number,
    Boolean,
    Enum(&'static [&'static str]),
    /// A key-value map, queried as `name.<key>`. `key` is the column that stores the keys.
    Map {
        key: &'static str,
    },
}

/// The rows of `table` whose `inner` column equals the listed row's `outer` column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Relation {
    pub table: &'static str,
    pub inner: &'static str,
    pub outer: &'static str,
}

pub const fn define_field(name: &'static str, column: &'static str, kind: FieldType) -> Field {
    Field { name, column, kind, relation: None, is_indexed: false, join: None }
}

impl Relation {
    pub const fn define_field(
        self,
        name: &'static str,
        column: &'static str,
        kind: FieldType,
    ) -> Field {
        Field { relation: Some(self), ..define_field(name, column, kind) }
    }
}

/// The values of the FIQL variables `${NOW_TS}` and `${OVERDUE_TS}`.
#[derive(Debug, Clone, Copy, Default)]
pub struct FiqlVariables {
    pub now: Timestamp,
    pub overdue: Timestamp,
}

pub struct FiqlCompiler {
    pub fields: Vec<Field>,
    pub variables: FiqlVariables,
    /// Query related tables with correlated `EXISTS` subqueries instead of `IN` subqueries.
    pub use_correlated_subqueries: bool,
    pub dialect: &'static Dialect,
}

type Condition = QueryBuilder<'static>;

/// A comparison as a positive `condition` and a `negated` flag. A negation also matches NULL.
struct ColumnPredicate {
    condition: Condition,
    negated: bool,
    /// Whether `condition` tests that a value is present, instead of comparing the value.
    is_presence_check: bool,
}

/// A compiled comparison, before it is wrapped in a subquery on `relation`.
struct Predicate {
    condition: Condition,
    negated: bool,
    relation: Option<Relation>,
}

impl FiqlCompiler {
    pub fn compile_query(&self, query: &Query) -> Result<Condition, DomainError> {
        let (parts, connective) = match query {
            Query::Compare(comparison) => {
                return Ok(self.compile_predicate(self.compile_comparison(comparison)?));
            }
            Query::All(parts) => (parts, " AND "),
            Query::Any(parts) => match self.merge_alternatives(parts) {
                Some(predicate) => return Ok(self.compile_predicate(predicate)),
                None => (parts, " OR "),
            },
        };
        let parts: Result<Vec<_>, _> = parts.iter().map(|part| self.compile_query(part)).collect();
        Ok(join_conditions(parts?, connective))
    }

    /// Merges `alternatives` into a single predicate, whose subquery can drive the search. Returns
    /// `None` unless all are non-negated comparisons on the same relation.
    fn merge_alternatives(&self, alternatives: &[Query]) -> Option<Predicate> {
        let predicates = alternatives.iter().map(|part| match part {
            Query::Compare(comparison) => {
                self.compile_comparison(comparison).ok().filter(|predicate| !predicate.negated)
            }
            _ => None,
        });
        let predicates: Vec<Predicate> = predicates.collect::<Option<_>>()?;
        let relation = predicates.first()?.relation;
        predicates.iter().all(|predicate| predicate.relation == relation).then(|| Predicate {
            condition: join_conditions(
                predicates.into_iter().map(|predicate| predicate.condition).collect(),
                " OR ",
            ),
            negated: false,
            relation,
        })
    }

    fn compile_comparison(&self, comparison: &Comparison) -> Result<Predicate, DomainError> {
        let (field, map_key) = self.find_field(&comparison.field)?;
        let join = field.join.filter(|_| self.dialect.prefers_joins);
        let field = &join.map_or(*field, |(relation, column)| {
            relation.define_field(field.name, column, field.kind)
        });
        let ColumnPredicate { mut condition, mut negated, is_presence_check } =
            self.compile_operator(field, comparison)?;
        if let FieldType::Map { key } = field.kind {
            // For a map field, `!=` matches only if the key exists.
            if negated && !is_presence_check {
                (condition, negated) = (negate_condition(condition), false);
            }
            let key_matches = build_lowercase_expression(key, map_key)
                .push_sql(" = ")
                .bind_text(fold_case(map_key));
            condition = key_matches.push_sql(" AND ").append_fragment(condition);
        }
        Ok(Predicate { condition, negated, relation: field.relation })
    }

    fn compile_predicate(
        &self,
        Predicate { condition, negated, relation }: Predicate,
    ) -> Condition {
        let Some(Relation { table, inner, outer }) = relation else {
            return if negated { negate_condition(condition) } else { condition };
        };
        let subquery_prefix = if negated || self.use_correlated_subqueries {
            QueryBuilder::new(if negated { "NOT EXISTS" } else { "EXISTS" }).push_parts([
                " (SELECT 1 FROM ",
                table,
                " WHERE ",
                inner,
                " = ",
                outer,
                " AND ",
            ])
        } else {
            QueryBuilder::from_parts([outer, " IN (SELECT ", inner, " FROM ", table, " WHERE "])
        };
        subquery_prefix.append_fragment(condition).push_sql(")")
    }

    fn find_field<'n>(&self, name: &'n str) -> Result<(&Field, &'n str), DomainError> {
        let matched_field = self.fields.iter().find_map(|field| match field.kind {
            FieldType::Map { .. } => {
                let (map, key) = name.split_once('.')?;
                (map.eq_ignore_ascii_case(field.name) && !key.is_empty()).then_some((field, key))
            }
            _ => name.eq_ignore_ascii_case(field.name).then_some((field, "")),
        });
        matched_field.ok_or_else(|| {
            let names = self.fields.iter().map(|field| match field.kind {
                FieldType::Map { .. } => format!("{}.<key>", field.name),
                _ => field.name.to_owned(),
            });
            DomainError::for_field(
                ErrorKind::QueryField,
                "q",
                format!(
                    "names the unknown field {:?}. The fields are {}",
                    truncate_text(name, 64),
                    names.collect::<Vec<_>>().join(", ")
                ),
            )
        })
    }

    fn compile_operator(
        &self,
        field: &Field,
        comparison: &Comparison,
    ) -> Result<ColumnPredicate, DomainError> {
        use Operator::*;
        let Comparison { operator, values, .. } = comparison;
        let (column, first_value) = (field.column, values[0].to_literal_string());
        let is_text = matches!(field.kind, FieldType::Text | FieldType::Map { .. });
        let negated = operator.is_negated();
        let build_presence_check = |test_sql: &'static str| ColumnPredicate {
            condition: QueryBuilder::from_parts([column, test_sql]),
            negated: !negated,
            is_presence_check: true,
        };
        let condition = match operator {
            Is | IsNot if first_value.eq_ignore_ascii_case("null") => {
                return Ok(build_presence_check(" IS NOT NULL"));
            }
            Equal | NotEqual | Is | IsNot if is_text && first_value.is_empty() => {
                return Ok(build_presence_check(" <> ''"));
            }
            Equal | NotEqual | Is | IsNot if is_text && values[0].has_wildcard() => {
                self.compile_like(field, &values[0])
            }
            Equal | NotEqual | Is | IsNot | In | Out => {
                self.compile_binary_operation(field, " IN ", values)?
            }
            _ if !is_text && field.kind != FieldType::Number => {
                let message =
                    format!("{} supports only the operators ==, !=, =in= and =out=.", field.name);
                return Err(DomainError::new(ErrorKind::QuerySyntax, message));
            }
            Less => self.compile_binary_operation(field, " < ", values)?,
            LessOrEqual => self.compile_binary_operation(field, " <= ", values)?,
            Greater => self.compile_binary_operation(field, " > ", values)?,
            GreaterOrEqual => self.compile_binary_operation(field, " >= ", values)?,
        };
        Ok(ColumnPredicate { condition, negated, is_presence_check: false })
    }

    fn compile_like(&self, field: &Field, value: &Value) -> Condition {
        let text = value.to_literal_string();
        let left = if !self.dialect.has_case_insensitive_like || !text.is_ascii() {
            build_lowercase_expression(field.column, &text)
        } else {
            QueryBuilder::new(field.column)
        };
        let like =
            left.push_sql(" LIKE ").bind_text(build_like_pattern(value)).push_sql(" ESCAPE '!'");
        // Add an index range for the pattern's prefix.
        let prefix = fold_case(&value.0[0]);
        if self.dialect.derives_range_from_like_prefix
            || !field.is_indexed
            || prefix.is_empty()
            || !prefix.is_ascii()
        {
            return like;
        }
        let bound = |operator, text: String| {
            build_lowercase_expression(field.column, "").push_sql(operator).bind_text(text)
        };
        let upper_bound = format!(
            "{}{}",
            &prefix[..prefix.len() - 1],
            char::from(prefix.as_bytes()[prefix.len() - 1] + 1)
        );
        join_conditions(vec![bound(" >= ", prefix), bound(" < ", upper_bound), like], " AND ")
    }

    fn compile_binary_operation(
        &self,
        field: &Field,
        operator: &'static str,
        values: &[Value],
    ) -> Result<Condition, DomainError> {
        let texts: Vec<String> = values.iter().map(Value::to_literal_string).collect();
        let left = match field.kind {
            FieldType::Text | FieldType::Map { .. } => {
                build_lowercase_expression(field.column, &texts.concat())
            }
            _ => QueryBuilder::new(field.column),
        };
        let right: Result<Vec<_>, _> =
            texts.iter().map(|text| self.compile_operand(field, text)).collect();
        Ok(left
            .push_sql(operator)
            .push_sql("(")
            .append_separated(right?, ", ", QueryBuilder::append_fragment)
            .push_sql(")"))
    }

    fn compile_operand(&self, field: &Field, text: &str) -> Result<Condition, DomainError> {
        let build_error = |kind: ErrorKind, expected: &str| {
            DomainError::new(
                kind,
                format!("{} must be {expected}, not {:?}.", field.name, truncate_text(text, 64)),
            )
        };
        let lowercase = fold_case(text);
        let operand = QueryBuilder::default();
        match (field.kind, lowercase.as_str()) {
            (FieldType::Text | FieldType::Map { .. }, _) => Ok(operand.bind_text(lowercase)),
            (FieldType::Number, "${now_ts}") => Ok(operand.bind_int(self.variables.now)),
            (FieldType::Number, "${overdue_ts}") => Ok(operand.bind_int(self.variables.overdue)),
            (FieldType::Number, digits) => match digits.parse::<i64>() {
                Ok(number) => Ok(operand.bind_int(number)),
                Err(_) => Err(build_error(ErrorKind::MalformedRequest, "an integer")),
            },
            (FieldType::Boolean, "true") => Ok(operand.push_sql("TRUE")),
            (FieldType::Boolean, "false") => Ok(operand.push_sql("FALSE")),
            (FieldType::Boolean, _) => Err(build_error(ErrorKind::QuerySyntax, "true or false")),
            (FieldType::Enum(variants), variant) if variants.contains(&variant) => {
                Ok(operand.bind_text(lowercase))
            }
            (FieldType::Enum(variants), _) => {
                Err(build_error(ErrorKind::QueryField, &format!("one of {}", variants.join(", "))))
            }
        }
    }
}

fn join_conditions(parts: Vec<Condition>, connective: &'static str) -> Condition {
    QueryBuilder::new("(")
        .append_separated(parts, connective, QueryBuilder::append_fragment)
        .push_sql(")")
}

fn negate_condition(condition: Condition) -> Condition {
    QueryBuilder::new("(").append_fragment(condition).push_sql(") IS NOT TRUE")
}

/// Returns the only character in `letters`, or `None` if the case mapping has a different length.
fn get_single_char(mut letters: impl Iterator<Item = char>) -> Option<char> {
    letters.next().filter(|_| letters.next().is_none())
}

fn fold_case(text: &str) -> String {
    text.chars().map(|c| get_single_char(c.to_lowercase()).unwrap_or(c)).collect()
}

/// Builds an SQL expression that lowercases `column` for comparison with `text`. `lower()` handles
/// only ASCII on both databases, so each non-ASCII letter in `text` adds a `replace` call.
fn build_lowercase_expression(column: &'static str, text: &str) -> Condition {
    let uppercase_letters: BTreeSet<char> = text
        .chars()
        .flat_map(|c| [Some(c), get_single_char(c.to_uppercase())])
        .flatten()
        .filter(|c| !c.is_ascii() && c.is_uppercase())
        .collect();
    let pairs = uppercase_letters
        .into_iter()
        .filter_map(|upper| Some((upper, get_single_char(upper.to_lowercase())?)));
    let ascii_lowercase = QueryBuilder::from_parts(["lower(", column, ")"]);
    pairs.take(MAX_FOLDED_LETTERS).fold(ascii_lowercase, |sql, (upper, lower)| {
        QueryBuilder::new("replace(")
            .append_fragment(sql)
            .push_sql(", ")
            .push_char_literal(upper)
            .push_sql(", ")
            .push_char_literal(lower)
            .push_sql(")")
    })
}

fn build_like_pattern(value: &Value) -> String {
    let escape = |segment: &String| {
        fold_case(segment).replace('!', "!!").replace('%', "!%").replace('_', "!_")
    };
    value.0.iter().map(escape).collect::<Vec<_>>().join("%")
}
