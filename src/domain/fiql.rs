//! FIQL queries, and the parser of the `q` parameter. The store layer resolves the field names.

use super::error::{DomainError, ErrorKind};
use super::validation::truncate_text;
use winnow::ascii::{Caseless, multispace0, multispace1};
use winnow::combinator::{
    alt, cut_err, delimited, eof, fail, opt, preceded, repeat, separated, terminated,
};
use winnow::error::{StrContext, StrContextValue};
use winnow::token::{any, none_of, one_of, take_while};
use winnow::{ModalResult, Parser};

const MAX_LENGTH: usize = 16_384;
const MAX_DEPTH: usize = 20;
const MAX_CONDITIONS: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Any(Vec<Query>),
    All(Vec<Query>),
    Compare(Comparison),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    pub field: String,
    pub operator: Operator,
    /// Contains exactly one value, unless `operator` is `In` or `Out`.
    pub values: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    /// Like `Equal`, except that the literal `null` matches a missing value.
    Is,
    IsNot,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Out,
}

/// A comparison value, split into the literal segments between its wildcards.
#[derive(Debug, Clone, PartialEq)]
pub struct Value(pub Vec<String>);

impl Value {
    /// Creates a value that matches exactly `text`.
    pub fn from_literal(text: impl Into<String>) -> Self {
        Self(vec![text.into()])
    }

    /// Creates the value that [`build_substring_pattern`] formats for `text`.
    pub fn from_substring(text: &str) -> Self {
        split_at_wildcards(&format!("*{}*", text.trim_end_matches('\\')))
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.len() > 1
    }

    /// Returns the value as a string in which `*` is a literal character.
    pub fn to_literal_string(&self) -> String {
        self.0.join("*")
    }
}

/// Quotes and escapes `text` as a FIQL value that matches exactly `text`.
pub fn quote_literal(text: &str) -> String {
    format!("\"{}\"", escape_value(text))
}

/// Returns a FIQL value that matches any string containing `text`. A `*` in `text` remains a
/// wildcard.
pub fn build_substring_pattern(text: &str) -> String {
    let segments: Vec<String> = text.trim_end_matches('\\').split('*').map(escape_value).collect();
    format!("\"*{}*\"", segments.join("*"))
}

fn escape_value(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('*', "\\*")
}

/// Rejects query `text` of more than `MAX_LENGTH` bytes.
pub fn validate_query_length(text: &str) -> Result<(), DomainError> {
    if text.len() > MAX_LENGTH {
        return Err(build_syntax_error(format!("is longer than {MAX_LENGTH} bytes")));
    }
    Ok(())
}

fn build_syntax_error(message: String) -> DomainError {
    DomainError::for_field(ErrorKind::QuerySyntax, "q", message)
}

impl Operator {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Is => "=is=",
            Self::IsNot => "=not=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::In => "=in=",
            Self::Out => "=out=",
        }
    }

    pub fn is_negated(self) -> bool {
        matches!(self, Self::NotEqual | Self::IsNot | Self::Out)
    }
}

impl Query {
    pub fn new_comparison(field: &str, operator: Operator, value: Value) -> Self {
        Self::Compare(Comparison { field: field.to_owned(), operator, values: vec![value] })
    }

    pub fn new_is_null(field: &str) -> Self {
        Self::new_comparison(field, Operator::Is, Value::from_literal("null"))
    }

    /// Creates the condition that `field` equals one of `values`, which must not be empty.
    pub fn new_in_list(field: &str, values: Vec<Value>) -> Self {
        Self::Compare(Comparison { field: field.to_owned(), operator: Operator::In, values })
    }

    /// Creates the conjunction of `operands`, which must not be empty.
    pub fn new_and(operands: Vec<Self>) -> Self {
        Self::combine_operands(operands, Self::All)
    }

    /// Creates the disjunction of `operands`, which must not be empty.
    pub fn new_or(operands: Vec<Self>) -> Self {
        Self::combine_operands(operands, Self::Any)
    }

    pub fn has_comparison(&self, predicate: &impl Fn(&Comparison) -> bool) -> bool {
        match self {
            Self::Any(operands) | Self::All(operands) => {
                operands.iter().any(|operand| operand.has_comparison(predicate))
            }
            Self::Compare(comparison) => predicate(comparison),
        }
    }

    pub fn has_only_fields(&self, is_allowed: &impl Fn(&str) -> bool) -> bool {
        !self.has_comparison(&|comparison| !is_allowed(&comparison.field))
    }

    pub fn parse(text: &str) -> Result<Self, DomainError> {
        validate_query_length(text)?;
        if text.contains('\0') {
            return Err(build_syntax_error("must not contain a NUL character".into()));
        }
        let end =
            eof.context(build_error_context("`;`, `,` or the end; quote a value that has spaces"));
        let query = terminated(build_disjunction_parser(0), (multispace0, end))
            .parse(text)
            .map_err(|error| {
                let (before, rest) = text.split_at(error.offset());
                let expectation = error.inner().context().next().map(ToString::to_string);
                build_syntax_error(format!(
                    "cannot be parsed at character {} ({:?}): {}",
                    before.chars().count() + 1,
                    truncate_text(rest, 20),
                    expectation.unwrap_or_default()
                ))
            })?;
        if query.count_conditions() > MAX_CONDITIONS {
            return Err(build_syntax_error(format!(
                "has over {MAX_CONDITIONS} conditions; use =in=(a,b)"
            )));
        }
        Ok(query)
    }

    fn count_conditions(&self) -> usize {
        match self {
            Self::Any(operands) | Self::All(operands) => {
                operands.iter().map(Self::count_conditions).sum()
            }
            Self::Compare(Comparison { values, .. }) => {
                values.iter().filter(|value| value.has_wildcard()).count().max(1)
            }
        }
    }

    fn combine_operands(mut operands: Vec<Self>, constructor: fn(Vec<Self>) -> Self) -> Self {
        if operands.len() == 1 { operands.remove(0) } else { constructor(operands) }
    }
}

fn build_error_context(description: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(description))
}

fn build_logical_operator_parser(
    symbol: char,
    keyword: &'static str,
) -> impl FnMut(&mut &str) -> ModalResult<()> {
    move |input| {
        alt(((multispace0, symbol).void(), (multispace1, Caseless(keyword), multispace1).void()))
            .parse_next(input)
    }
}

fn build_disjunction_parser(depth: usize) -> impl FnMut(&mut &str) -> ModalResult<Query> {
    move |input| {
        let conjunction = separated(
            1..,
            cut_err(build_term_parser(depth)),
            build_logical_operator_parser(';', "and"),
        )
        .map(Query::new_and);
        separated(1.., conjunction, build_logical_operator_parser(',', "or"))
            .map(Query::new_or)
            .parse_next(input)
    }
}

fn build_term_parser(depth: usize) -> impl FnMut(&mut &str) -> ModalResult<Query> {
    move |input| {
        if preceded(multispace0, opt('(')).parse_next(input)?.is_none() {
            return parse_comparison.map(Query::Compare).parse_next(input);
        }
        if depth == MAX_DEPTH {
            return fail
                .context(build_error_context("parentheses nested at most 20 deep"))
                .parse_next(input);
        }
        terminated(build_disjunction_parser(depth + 1), parse_closing_parenthesis).parse_next(input)
    }
}

fn parse_closing_parenthesis(input: &mut &str) -> ModalResult<char> {
    preceded(multispace0, ')').context(build_error_context("`)`")).parse_next(input)
}

fn parse_comparison(input: &mut &str) -> ModalResult<Comparison> {
    let field = parse_unquoted_token
        .context(build_error_context("a field name"))
        .parse_next(input)?
        .to_owned();
    let operator = delimited(multispace0, parse_operator, multispace0).parse_next(input)?;
    let is_list = opt('(').parse_next(input)?.is_some();
    let max_value_count =
        if is_list && matches!(operator, Operator::In | Operator::Out) { usize::MAX } else { 1 };
    let values = separated(
        1..=max_value_count,
        cut_err(preceded(multispace0, parse_value)),
        (multispace0, ','),
    )
    .parse_next(input)?;
    if is_list {
        parse_closing_parenthesis(input)?;
    }
    Ok(Comparison { field, operator, values })
}

fn parse_operator(input: &mut &str) -> ModalResult<Operator> {
    let named_operator = ('=', take_while(0.., |c: char| c.is_ascii_alphabetic()), '=').take();
    alt((named_operator, "!=", (one_of(['<', '>']), opt('=')).take()))
        .verify_map(|symbol: &str| {
            Some(match symbol.to_ascii_lowercase().as_str() {
                "==" => Operator::Equal,
                "!=" => Operator::NotEqual,
                "=is=" | "=eq=" => Operator::Is,
                "=not=" | "=ne=" => Operator::IsNot,
                "=lt=" | "<" => Operator::Less,
                "=le=" | "<=" => Operator::LessOrEqual,
                "=gt=" | ">" => Operator::Greater,
                "=ge=" | ">=" => Operator::GreaterOrEqual,
                "=in=" => Operator::In,
                "=out=" => Operator::Out,
                _ => return None,
            })
        })
        .context(build_error_context(
            "an operator: == != =lt= =le= =gt= =ge= =in= =out= =is= =not=",
        ))
        .parse_next(input)
}

fn parse_unquoted_token<'a>(input: &mut &'a str) -> ModalResult<&'a str> {
    take_while(1.., |c: char| !c.is_whitespace() && !"\"'();,=!~<>".contains(c)).parse_next(input)
}

fn parse_value(input: &mut &str) -> ModalResult<Value> {
    let Some(quote) = opt(one_of(['"', '\''])).parse_next(input)? else {
        return parse_unquoted_token
            .map(split_at_wildcards)
            .context(build_error_context("a value"))
            .parse_next(input);
    };
    // `\*` remains escaped, so that `split_at_wildcards` does not treat it as a wildcard.
    let character = alt(("\\*", preceded('\\', any.take()), none_of(quote).take()));
    let text = repeat(0.., character).fold(String::new, |text, segment| text + segment);
    terminated(text, quote.context(build_error_context("a closing quote")))
        .map(|text| split_at_wildcards(&text))
        .parse_next(input)
}

fn split_at_wildcards(text: &str) -> Value {
    let mut segments: Vec<String> = Vec::new();
    for segment in text.split('*') {
        match segments.last_mut() {
            Some(last) if last.ends_with('\\') => {
                last.pop();
                last.push('*');
                last.push_str(segment);
            }
            _ => segments.push(segment.to_owned()),
        }
    }
    Value(segments)
}
