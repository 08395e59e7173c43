//! Diffs two responses, ignoring ids, timestamps and generated tokens.

use crate::support::Value;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

/// Fields that hold an id, each with the collection that the id refers to.
const ID_FIELDS: [(&str, &str); 7] = [
    ("distributionSetId", "distributionsets"),
    ("autoAssignDistributionSet", "distributionsets"),
    ("rollout", "rollouts"),
    ("autoAssignment", "autoassignments"),
    ("targetType", "targettypes"),
    ("stopId", "actions"),
    ("id", "actions"),
];
/// Array fields whose order is undefined, because hawkBit stores them in hash sets.
const UNORDERED_FIELDS: [&str; 4] = ["modules", "chunks", "artifacts", "permissions"];
const DAY_MILLIS: u64 = 86_400_000;
static ID_IN_LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"/(\w+)/(\d+)\b").unwrap());
static CACHE_KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\?c=-?\d+$").unwrap());

/// Compares responses while enforcing a one-to-one mapping between hawkBit's and Harrier's ids.
#[derive(Default)]
pub struct ResponseComparator {
    id_mappings: Vec<(String, [String; 2])>,
    differences: Vec<String>,
}

impl ResponseComparator {
    /// Returns the differences between `expected` (hawkBit) and `actual` (Harrier), each formatted
    /// as in `body.content.0.name: "a" != absent`.
    pub fn find_differences(
        &mut self,
        expected: &Value,
        actual: &Value,
        unordered: bool,
    ) -> Vec<String> {
        // If the statuses differ, the remaining parts are not comparable.
        let same_status = expected["status"] == actual["status"];
        let parts = if same_status { &["errorCode", "headers", "body"][..] } else { &["status"] };
        for part in parts {
            self.compare_values(part, [expected.get(part), actual.get(part)], unordered);
        }
        std::mem::take(&mut self.differences)
    }

    fn compare_values(&mut self, path: &str, values: [Option<&Value>; 2], unordered: bool) {
        let field = path.rsplit('.').next().unwrap();
        match values {
            [Some(Value::Object(expected)), Some(Value::Object(actual))] => {
                for key in expected.keys().chain(actual.keys()).collect::<BTreeSet<_>>() {
                    let values = [expected.get(key), actual.get(key)];
                    if !self.match_id_field(key, values, expected.get("_links")) {
                        self.compare_values(&format!("{path}.{key}"), values, unordered);
                    }
                }
            }
            [Some(Value::Array(expected)), Some(Value::Array(actual))] => {
                let mut lists = [expected, actual].map(Vec::from_iter);
                if unordered || UNORDERED_FIELDS.contains(&field) {
                    lists.iter_mut().for_each(|list| list.sort_by_key(|item| build_sort_key(item)));
                }
                for index in 0..expected.len().max(actual.len()) {
                    let items = lists.each_ref().map(|list| list.get(index).copied());
                    self.compare_values(&format!("{path}.{index}"), items, false);
                }
            }
            [Some(Value::String(expected)), Some(Value::String(actual))]
                if field == "href" && self.match_links([expected, actual]) => {}
            [Some(Value::String(expected)), Some(Value::String(actual))]
                if let [Some(expected), Some(actual)] =
                    [expected, actual].map(|query| query.strip_prefix("failedrollout=="))
                    && self.match_ids("rollouts", [expected, actual]) => {}
            [Some(expected), Some(actual)]
                if path.ends_with("default.ds.type.value")
                    && self.match_ids(
                        "distributionsettypes",
                        [&expected.to_string(), &actual.to_string()],
                    ) => {}
            [Some(expected), Some(actual)]
                if field != "href" && are_equivalent(field, [expected, actual]) => {}
            [None, None] => {}
            _ => {
                let [expected, actual] =
                    values.map(|value| value.map_or("absent".into(), Value::to_string));
                self.differences.push(format!("{path}: {expected} != {actual}"));
            }
        }
    }

    fn match_id_field(
        &mut self,
        field: &str,
        values: [Option<&Value>; 2],
        links: Option<&Value>,
    ) -> bool {
        let Some((_, kind)) = ID_FIELDS.iter().find(|(name, _)| *name == field) else {
            return false;
        };
        let self_link = links.and_then(|links| links["self"]["href"].as_str());
        let self_captures = self_link.and_then(|link| ID_IN_LINK.captures_iter(link).last());
        match values {
            // The device API gives an action's id as a string.
            [Some(Value::String(expected)), Some(Value::String(actual))] => {
                self.match_ids(kind, [expected, actual])
            }
            [Some(Value::Number(expected)), Some(Value::Number(actual))] => {
                let ids = [&*expected.to_string(), &*actual.to_string()];
                match (field, self_captures) {
                    ("id", Some(self_captures)) => self.match_ids(&self_captures[1], ids),
                    // An object without a self link, such as a status entry, is never referenced.
                    ("id", None) => true,
                    _ => self.match_ids(kind, ids),
                }
            }
            _ => false,
        }
    }

    fn match_links(&mut self, links: [&str; 2]) -> bool {
        let [expected, actual] = links.map(|link| CACHE_KEY.replace(link, "?c="));
        let mut ids = ID_IN_LINK.captures_iter(&expected).zip(ID_IN_LINK.captures_iter(&actual));
        ID_IN_LINK.replace_all(&expected, "/$1/") == ID_IN_LINK.replace_all(&actual, "/$1/")
            && ids
                .all(|(expected, actual)| self.match_ids(&expected[1], [&expected[2], &actual[2]]))
    }

    fn match_ids(&mut self, collection: &str, ids: [&str; 2]) -> bool {
        let kind = match collection {
            "deploymentBase" | "cancelAction" | "confirmationBase" | "installedBase" => "actions",
            other => other,
        };
        let mut mappings = self.id_mappings.iter().filter(|(other, _)| other == kind);
        if let Some((_, known)) =
            mappings.find(|(_, mapped_ids)| mapped_ids[0] == ids[0] || mapped_ids[1] == ids[1])
        {
            return *known == ids;
        }
        self.id_mappings.push((kind.into(), ids.map(String::from)));
        true
    }
}

fn are_equivalent(field: &str, values: [&Value; 2]) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    // Timestamps sent by scenarios are years from `now`, so they are compared exactly.
    let is_recent_timestamp = |value: &Value| {
        value.as_u64().is_some_and(|timestamp| timestamp.abs_diff(now) < DAY_MILLIS)
    };
    let is_generated = |value: &Value| value.as_str().is_some_and(|token| token.len() == 32);
    let [expected, actual] = values;
    expected == actual
        || expected.as_f64().is_some_and(|number| Some(number) == actual.as_f64())
        || values.into_iter().all(is_recent_timestamp)
        || field == "securityToken" && values.into_iter().all(is_generated)
}

fn build_sort_key(item: &Value) -> String {
    let fields = ["controllerId", "key", "name", "version", "filename", "providedFilename"];
    match item {
        Value::Object(_) => fields.map(|field| item[field].to_string()).concat(),
        _ => item.to_string(),
    }
}

#[test]
fn comparator_ignores_only_timestamps_and_consistently_mapped_ids() {
    use crate::support::json;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    let build_set_response = |id: u64, timestamp: u64| {
        let links = json!({"self": {"href": format!("/rest/v1/distributionsets/{id}")}});
        json!({"status": 200, "body": {"id": id, "createdAt": timestamp, "_links": links}})
    };
    let mut comparator = ResponseComparator::default();
    let mut differences =
        |expected: Value, actual: Value| comparator.find_differences(&expected, &actual, false);
    assert_eq!(differences(build_set_response(7, now), build_set_response(2, now + 900)), [""; 0]);
    assert_eq!(
        differences(build_set_response(7, 5), build_set_response(2, 6)),
        ["body.createdAt: 5 != 6"]
    );
    assert_eq!(
        differences(build_set_response(7, now), build_set_response(3, now))[1],
        "body.id: 7 != 3"
    );
    let body = |body: Value| json!({"status": 200, "body": body});
    assert_eq!(
        differences(body(json!({"a": null, "b": [1]})), body(json!({"b": [1, 2]}))),
        ["body.a: null != absent", "body.b.1: absent != 2"]
    );
    assert_eq!(
        differences(build_set_response(7, now), json!({"status": 404})),
        ["status: 200 != 404"]
    );
}
