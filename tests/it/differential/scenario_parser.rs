//! Parser for the scenario language. A step is a request line followed by indented options:
//!
//! ```text
//! 201 POST /targettags [{"name": "a"}, {"name": "b"}] => a b
//! 200 GET /targettags/$a
//! 410 POST @board/deploymentBase/$action/feedback closed success
//!   differs late-feedback ^status: 410 != 200$
//! ```
//!
//! - The number is the status expected from hawkBit, so that a mistyped step cannot pass because
//!   both servers reject it. `any` accepts every status.
//! - A path is relative to `/rest/v1`, or with `@id` to that device's DDI base URL.
//! - `=> names` binds the ids in the response to `$name` variables, separately for each server.
//! - A body is sent verbatim. Feedback may be abbreviated as `execution finished [details]`, and
//!   `UPLOAD` takes `filename content`.
//!
//! | Indented line | Meaning |
//! |---|---|
//! | `header Name: value` | Sends this header |
//! | `until JSON` | Repeats the request until the response contains `JSON` |
//! | `unordered` | Ignores the order of the response's list |
//! | `differs key pattern` | Allows differences that match `pattern`, documented as `key` |

use crate::support::{Device, Value};
use regex::Regex;

#[derive(Default)]
pub struct Step {
    pub line_number: usize,
    pub expected_status: Option<u16>,
    pub method: String,
    pub path: String,
    pub body: String,
    pub variable_names: Vec<String>,
    pub headers: Vec<(String, String)>,
    pub until: Option<Value>,
    pub unordered: bool,
    pub allowed_differences: Vec<AllowedDifference>,
}

/// An intentional difference from hawkBit: its `key` in the docs and the `pattern` that matches it.
pub struct AllowedDifference {
    pub key: String,
    pub pattern: Regex,
}

impl AllowedDifference {
    pub fn parse(text: &str) -> Self {
        let (key, pattern) = split_first_word(text);
        Self { key: key.into(), pattern: Regex::new(pattern).unwrap() }
    }
}

/// Yields the lines of `text` that are neither empty nor comments, with their line numbers.
pub fn enumerate_script_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub fn parse_script(script: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for (line_number, line) in enumerate_script_lines(script) {
        match line.strip_prefix("  ") {
            Some(option) => steps.last_mut().unwrap().add_option(option),
            None => steps.push(Step::parse(line_number, line)),
        }
    }
    steps
}

impl Step {
    fn parse(line_number: usize, text: &str) -> Self {
        let (text, names) = text.rsplit_once(" => ").unwrap_or((text, ""));
        let (status, text) = split_first_word(text);
        let (method, text) = split_first_word(text);
        let (path, body) = split_first_word(text);
        let is_short_feedback = path.ends_with("/feedback") && body.starts_with(char::is_lowercase);
        Self {
            line_number,
            expected_status: (status != "any").then(|| status.parse().unwrap()),
            method: method.into(),
            path: path.into(),
            body: if is_short_feedback { expand_feedback_shorthand(body) } else { body.into() },
            variable_names: names.split_whitespace().map(String::from).collect(),
            ..Self::default()
        }
    }

    fn add_option(&mut self, option: &str) {
        match split_first_word(option) {
            ("header", header) => {
                let (name, value) = header.split_once(": ").unwrap();
                self.headers.push((name.into(), value.into()));
            }
            ("until", json) => self.until = Some(serde_json::from_str(json).unwrap()),
            ("unordered", "") => self.unordered = true,
            ("differs", difference) => {
                self.allowed_differences.push(AllowedDifference::parse(difference))
            }
            _ => panic!("unknown option: {option}"),
        }
    }
}

fn expand_feedback_shorthand(text: &str) -> String {
    let (execution, text) = split_first_word(text);
    let (finished, detail) = split_first_word(text);
    let details = if detail.is_empty() { &[][..] } else { &[detail] };
    Device::build_feedback(execution, finished, None, details).to_string()
}

pub fn split_first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}
