use super::build_seeded_config;
use harrier::domain::error::ErrorKind;
use harrier::domain::fiql::{Comparison, Operator, Query, Value};
use harrier::domain::pagination::parse_sort_keys;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub const OPERATORS: &[Operator] = {
    use Operator::*;
    &[Equal, NotEqual, Is, IsNot, Less, LessOrEqual, Greater, GreaterOrEqual, In, Out]
};

/// Formats `query` as FIQL. `use_alternate_syntax` selects the second spelling of each
/// connective, operator and quote.
pub fn format_query(query: &Query, use_alternate_syntax: bool) -> String {
    let pick = |spellings: [&'static str; 2]| spellings[usize::from(use_alternate_syntax)];
    let join = |parts: &[Query], connective| {
        let parts = parts.iter().map(|part| match (query, part) {
            (_, Query::Compare(_)) | (Query::Any(_), Query::All(_)) => {
                format_query(part, use_alternate_syntax)
            }
            _ => format!("({})", format_query(part, use_alternate_syntax)),
        });
        parts.collect::<Vec<_>>().join(pick(connective))
    };
    let Comparison { field, operator, values } = match query {
        Query::All(parts) => return join(parts, [";", " AND "]),
        Query::Any(parts) => return join(parts, [",", " or "]),
        Query::Compare(comparison) => comparison,
    };
    let symbol = pick(match operator {
        Operator::Equal => ["==", " == "],
        Operator::NotEqual => ["!=", " != "],
        Operator::Is => ["=is=", "=EQ="],
        Operator::IsNot => ["=not=", "=ne="],
        Operator::Less => ["=lt=", "<"],
        Operator::LessOrEqual => ["=le=", "<="],
        Operator::Greater => ["=gt=", ">"],
        Operator::GreaterOrEqual => ["=ge=", " >= "],
        Operator::In => ["=in=", " =IN= "],
        Operator::Out => ["=out=", " =out= "],
    });
    let values: Vec<_> =
        values.iter().map(|value| format_value(value, pick(["\"", "'"]))).collect();
    match operator {
        Operator::In | Operator::Out => {
            format!("{field}{symbol}({})", values.join(pick([",", " , "])))
        }
        _ => format!("{field}{symbol}{}", values[0]),
    }
}

fn format_value(value: &Value, quote: &str) -> String {
    let escaped = |segment: &String| {
        segment.replace('\\', "\\\\").replace('*', "\\*").replace(quote, &format!("\\{quote}"))
    };
    let text = value.0.iter().map(escaped).collect::<Vec<_>>().join("*");
    let is_bare = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '*');
    if is_bare { text } else { format!("{quote}{text}{quote}") }
}

pub fn build_comparison(field: &str, operator: Operator, mut values: Vec<Value>) -> Query {
    if !matches!(operator, Operator::In | Operator::Out) {
        values.truncate(1);
    }
    Query::Compare(Comparison { field: field.to_owned(), operator, values })
}

pub fn generate_query_tree(
    leaf: impl Strategy<Value = Query> + 'static,
) -> impl Strategy<Value = Query> {
    leaf.prop_recursive(3, 12, 3, |inner| {
        let parts = vec(inner, 2..4);
        prop_oneof![parts.clone().prop_map(Query::All), parts.prop_map(Query::Any)]
    })
}

fn generate_query() -> impl Strategy<Value = Query> {
    // As in hawkBit, a backslash cannot be written directly before a wildcard.
    let segment = r#"[a-c1]{0,3}|[a-cé \\*"'();,=!~<>]{0,4}[a-cé *"'),]"#;
    let values = vec(vec(segment, 1..3).prop_map(Value), 1..4);
    let leaf = ("[a-zA-Z][a-z._-]{0,6}", select(OPERATORS), values);
    generate_query_tree(
        leaf.prop_map(|(field, operator, values)| build_comparison(&field, operator, values)),
    )
}

proptest! {
    #![proptest_config(build_seeded_config(500))]

    #[test]
    fn formatted_query_round_trips_through_parser(query in generate_query(), use_alternate_syntax: bool) {
        let text = format_query(&query, use_alternate_syntax);
        prop_assert_eq!(Query::parse(&text), Ok(query), "{}", text);
    }

    #[test]
    fn arbitrary_text_parses_or_returns_syntax_error(
        text in r#"\PC{0,30}|([a=!<>();,*"'\\ é\x00]|=in=|==| and | or ){0,20}"#,
    ) {
        if let Err(error) = Query::parse(&text) {
            prop_assert_eq!(error.kind, ErrorKind::QuerySyntax);
            prop_assert!(!error.to_string().ends_with(": ."), "{}", error);
        }
        if let Err(error) = parse_sort_keys(&text) {
            prop_assert!(matches!(error.kind, ErrorKind::SortSyntax | ErrorKind::SortDirection));
        }
    }

    #[test]
    fn query_with_deleted_character_parses_or_returns_syntax_error(
        query in generate_query(),
        missing: proptest::sample::Index,
    ) {
        let mut chars: Vec<char> = format_query(&query, false).chars().collect();
        chars.remove(missing.index(chars.len()));
        let error_kind = Query::parse(&String::from_iter(chars)).err().map(|error| error.kind);
        prop_assert!(matches!(error_kind, None | Some(ErrorKind::QuerySyntax)));
    }
}

#[track_caller]
fn assert_limit(limit: usize, build_query: impl Fn(usize) -> String) {
    Query::parse(&build_query(limit)).unwrap();
    let error = Query::parse(&build_query(limit + 1)).unwrap_err();
    assert!(error.to_string().contains(&format!(" {limit} ")), "{error}");
}

#[test]
fn parser_limits_length_depth_and_condition_count() {
    assert_limit(16_384, |bytes| format!("a=={}", "b".repeat(bytes - 3)));
    assert_limit(20, |depth| format!("{}a==b{}", "(".repeat(depth), ")".repeat(depth)));
    assert_limit(500, |conditions| vec!["a==b"; conditions].join(";"));
    assert_eq!(Query::parse(&"(".repeat(16_000)).unwrap_err().kind, ErrorKind::QuerySyntax);
}
