//! Compares the server's FIQL query results with a reference model.

use super::build_seeded_config;
use super::syntax::{OPERATORS, build_comparison, format_query, generate_query_tree};
use crate::support::{Server, json};
use harrier::domain::fiql::{Comparison, Operator, Query, Value};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// Regex for text with mixed case and characters that are special in FIQL or SQL `LIKE`.
const TEXT: &str = "[aAbB]{1,2}|[aAbäÄ%_!*']{1,3}";
const ASCII_TEXT: &str = "[aAbB%_]{1,2}";

#[derive(Debug)]
struct Target {
    name: String,
    description: Option<String>,
    /// Value of the target attribute `board`.
    board: Option<String>,
}

fn matches_pattern(segments: &[String], text: &str) -> bool {
    let Some(rest) = text.strip_prefix(&segments[0].to_lowercase()) else { return false };
    match &segments[1..] {
        [] => rest.is_empty(),
        remaining_segments => (0..=rest.len())
            .filter_map(|index| rest.get(index..))
            .any(|suffix| matches_pattern(remaining_segments, suffix)),
    }
}

fn evaluate_query(query: &Query, target: &Target) -> bool {
    use Operator::*;
    let Comparison { field, operator, values } = match query {
        Query::All(parts) => return parts.iter().all(|part| evaluate_query(part, target)),
        Query::Any(parts) => return parts.iter().any(|part| evaluate_query(part, target)),
        Query::Compare(comparison) => comparison,
    };
    let actual = match field.as_str() {
        "name" => Some(&target.name),
        "description" => target.description.as_ref(),
        _ => target.board.as_ref(),
    };
    let negated = matches!(operator, NotEqual | IsNot | Out);
    let operand = values[0].to_literal_string().to_lowercase();
    if operand == "null" {
        return actual.is_some() == negated;
    }
    let Some(actual) = actual.map(|text| text.to_lowercase()) else {
        return negated && field != "attribute.board";
    };
    match operator {
        Equal | Is | NotEqual | IsNot => matches_pattern(&values[0].0, &actual) != negated,
        In | Out => {
            values.iter().any(|value| value.to_literal_string().to_lowercase() == actual) != negated
        }
        Less => actual < operand,
        LessOrEqual => actual <= operand,
        Greater => actual > operand,
        GreaterOrEqual => actual >= operand,
    }
}

fn generate_query() -> impl Strategy<Value = Query> {
    let field = || select(&["name", "description", "attribute.board"][..]);
    let literals = vec(TEXT.prop_map(|text| Value(vec![text])), 1..4);
    let pattern = vec("[aAbBäÄ%_!*]?", 2..4).prop_map(|segments| vec![Value(segments)]);
    let null = Just(vec![Value(vec!["null".to_owned()])]);
    let leaf = prop_oneof![
        3 => (field(), select(OPERATORS), literals),
        3 => (field(), select(&OPERATORS[..4]), pattern),
        1 => (field(), select(&OPERATORS[2..4]), null),
    ];
    generate_query_tree(
        leaf.prop_map(|(field, operator, values)| build_comparison(field, operator, values)),
    )
}

#[test]
fn server_query_results_match_reference_model() {
    let mut runner = TestRunner::new(build_seeded_config(300));
    let target = (TEXT, option::of(TEXT), option::of(ASCII_TEXT))
        .prop_map(|(name, description, board)| Target { name, description, board });
    let targets = vec(target, 40).new_tree(&mut runner).unwrap().current();
    let ids: Vec<String> = (0..targets.len()).map(|index| format!("t{index:02}")).collect();

    let server = Server::start();
    for (target, device) in targets.iter().zip(server.create_devices(&ids)) {
        let fields = json!({"name": target.name, "description": target.description});
        server.api.put(&format!("/targets/{}", device.id), fields).assert_status(200);
        let attributes = json!({"data": {"board": target.board, "other": "a"}});
        device.ddi.put("/configData", attributes).assert_status(200);
    }

    let result = runner.run(&(generate_query(), any::<bool>()), |(query, use_alternate_syntax)| {
        let q = format_query(&query, use_alternate_syntax);
        let page = server
            .api
            .get_with_query("/targets", &[("q", &q), ("sort", "id:ASC")])
            .assert_status(200);
        let listed = page["content"].as_array().unwrap().iter();
        let listed: Vec<_> =
            listed.map(|target| target["controllerId"].as_str().unwrap()).collect();
        let selected =
            ids.iter().zip(&targets).filter(|(_, target)| evaluate_query(&query, target));
        let selected: Vec<_> = selected.map(|(id, _)| id.as_str()).collect();
        prop_assert_eq!(&page["total"], listed.len());
        prop_assert_eq!(listed, selected, "q={}", q);
        Ok(())
    });
    assert!(result.is_ok(), "{result:?}\namong {targets:?}");
}
