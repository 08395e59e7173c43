use super::build_seeded_config;
use harrier::domain::fiql::{Query, build_substring_pattern, quote_literal};
use proptest::prelude::*;

/// Parses `value` in a query and returns the segments between its wildcards. Panics if `value`
/// changes the structure of the enclosing query.
fn parse_value_segments(value: &str) -> Vec<String> {
    match Query::parse(&format!("name=={value};id==1")).unwrap() {
        Query::All(parts) => match &parts[..] {
            [Query::Compare(first), _] => first.values[0].0.clone(),
            _ => panic!("{value} is parsed as {parts:?}"),
        },
        other => panic!("{value} is parsed as {other:?}"),
    }
}

proptest! {
    #![proptest_config(build_seeded_config(500))]

    #[test]
    fn quoted_literal_parses_without_wildcards(text in r#"[aé *\\"'();,=<\n]{0,10}"#) {
        prop_assert_eq!(parse_value_segments(&quote_literal(&text)), [text]);
    }

    /// No generated word ends in a backslash, because FIQL parses `\*` as a literal asterisk.
    #[test]
    fn substring_pattern_parses_as_words_between_wildcards(words in prop::collection::vec(r#"([aé \\"'();,=<\n]{0,5}[a"';])?"#, 1..4)) {
        let expected = [&[String::new()], &words[..], &[String::new()]].concat();
        prop_assert_eq!(parse_value_segments(&build_substring_pattern(&words.join("*"))), expected);
    }

    #[test]
    fn substring_pattern_starts_and_ends_with_wildcard(text in r#"[a*\\"]{0,8}"#) {
        let segments = parse_value_segments(&build_substring_pattern(&text));
        prop_assert!(segments.len() >= 3 && segments[0].is_empty() && segments[segments.len() - 1].is_empty(), "{:?}", segments);
    }
}
