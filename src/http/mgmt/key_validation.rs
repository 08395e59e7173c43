//! Rejects misspelled and misplaced JSON keys, which deserialization would silently ignore.
//!
//! The known keys come from the OpenAPI schemas of the request and response types.

use crate::domain::error::{DomainError, ErrorKind};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use utoipa::ToSchema;

const MAX_EDIT_DISTANCE: usize = 2;
/// Keys shorter than this must match exactly, ignoring case: fuzzy matches give false positives.
const MIN_FUZZY_MATCH_LENGTH: usize = 8;
/// The serde alias of the `type` key in `AssignmentOptions`. OpenAPI schemas omit aliases.
pub const ACTION_TYPE_ALIAS: &str = "actionType";

/// The keys of one request body, at every nesting level.
pub struct RequestKeys {
    request: KeyTree,
    /// Read-only keys of the GET response, which a client may include in a request.
    response: KeyTree,
    known_keys: Vec<KnownKey>,
}

/// The keys of a JSON object, recursively. An array is represented by the keys of its elements.
#[derive(Default)]
pub struct KeyTree {
    children: BTreeMap<String, KeyTree>,
    /// Deserialization rejects every unknown key of this object.
    denies_unknown_keys: bool,
}

struct KnownKey {
    name: String,
    /// The dot-separated path of the key, such as `retry.maxRetries`.
    path: String,
    /// The path of the containing object, or an empty string at the top level.
    parent_path: String,
    normalized: NormalizedKey,
}

/// A lowercase key with precomputed values for edit distance comparison.
struct NormalizedKey {
    lowercase: String,
    length: usize,
    /// A bitset with bit `c % 64` set for each character `c` in `lowercase`.
    character_set: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum UnknownKeyPolicy {
    Ignore,
    Reject,
}

/// A rejected key.
struct KeyError {
    /// The path of the key including array indexes, such as `groups[1].retry`.
    path: String,
    message: String,
}

impl RequestKeys {
    /// Collects the keys from the schema of `Request`, which must include `AssignmentOptions`.
    pub fn from_schema<Request: ToSchema>() -> Self {
        let mut request = KeyTree::from_schema::<Request>();
        request.children.entry(ACTION_TYPE_ALIAS.into()).or_default();
        let known_keys = request.list_keys("");
        Self { request, response: KeyTree::default(), known_keys }
    }

    /// Accepts the keys of `Response` at the top level.
    pub fn with_response<Response: ToSchema>(mut self) -> Self {
        self.response.children.extend(KeyTree::from_schema::<Response>().children);
        self
    }

    /// Accepts the keys of `Response` in the value of the top-level `key`.
    pub fn with_nested_response<Response: ToSchema>(mut self, key: &str) -> Self {
        self.response.children.insert(key.into(), KeyTree::from_schema::<Response>());
        self
    }

    pub fn has_top_level_key(&self, key: &str) -> bool {
        self.request.has_key(key)
    }

    /// Rejects misspellings of known keys, and known keys at the wrong nesting level.
    pub fn validate_keys(&self, body: &Value) -> Result<(), DomainError> {
        let response = Some(&self.response);
        Ok(self.validate_value(body, &self.request, response, "", UnknownKeyPolicy::Ignore)?)
    }

    /// Rejects every key that the request schema does not define, including read-only keys.
    pub fn validate_keys_strictly(&self, body: &Value) -> Result<(), DomainError> {
        Ok(self.validate_value(body, &self.request, None, "", UnknownKeyPolicy::Reject)?)
    }

    /// Validates the keys of `value` recursively. `request` and `response` are the key trees at
    /// `schema_path`.
    fn validate_value(
        &self,
        value: &Value,
        request: &KeyTree,
        response: Option<&KeyTree>,
        schema_path: &str,
        unknown_keys: UnknownKeyPolicy,
    ) -> Result<(), KeyError> {
        if let Value::Array(elements) = value {
            return elements.iter().enumerate().try_for_each(|(index, element)| {
                self.validate_value(element, request, response, schema_path, unknown_keys)
                    .map_err(|error| error.with_parent(&format!("[{index}]")))
            });
        }
        for (key, value) in value.as_object().into_iter().flatten() {
            let response = response.and_then(|tree| tree.children.get(key));
            match request.children.get(key) {
                Some(child) if child.children.is_empty() => {}
                Some(child)
                    if child.denies_unknown_keys && unknown_keys == UnknownKeyPolicy::Ignore => {}
                Some(child) => self
                    .validate_value(
                        value,
                        child,
                        response,
                        &join_path(schema_path, key),
                        unknown_keys,
                    )
                    .map_err(|error| error.with_parent(key))?,
                None if response.is_some_and(|tree| tree.matches_shape(value)) => {}
                None => {
                    let message = self.suggest_known_key(key, schema_path).or_else(|| {
                        (unknown_keys == UnknownKeyPolicy::Reject)
                            .then(|| "is not a known key.".into())
                    });
                    if let Some(message) = message {
                        return Err(KeyError { path: key.clone(), message });
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns an error message if the unknown `key` at `schema_path` resembles a known key.
    fn suggest_known_key(&self, key: &str, schema_path: &str) -> Option<String> {
        let normalized = NormalizedKey::new(key);
        let candidates = self.known_keys.iter().filter_map(|known_key| {
            let is_other_level = known_key.parent_path != schema_path;
            let edit_distance = normalized.compute_edit_distance(&known_key.normalized)?;
            // `start_at` matches `startAt`, but `resource` must not match `retry.source`.
            let length =
                known_key.normalized.length.max(if is_other_level { 0 } else { normalized.length });
            (edit_distance == 0 || length >= MIN_FUZZY_MATCH_LENGTH)
                .then_some(((edit_distance, is_other_level, known_key.path.len()), known_key))
        });
        let (_, known_key) = candidates.min_by_key(|(rank, _)| *rank)?;
        Some(match (known_key.name == key, known_key.parent_path.as_str()) {
            (true, "") => "is at the wrong level. It belongs at the top level.".into(),
            (true, parent_path) => format!("is at the wrong level. It belongs in {parent_path}."),
            (false, _) => format!("is not a known key. Did you mean {}?", known_key.path),
        })
    }
}

impl KeyTree {
    pub fn from_schema<T: ToSchema>() -> Self {
        let mut components = Vec::new();
        T::schemas(&mut components);
        let components = components.into_iter().map(|(name, schema)| (name, json!(schema)));
        let mut tree = Self::default();
        tree.add_schema(&json!(T::schema()), &components.collect());
        tree
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.children.contains_key(key)
    }

    fn add_schema(&mut self, schema: &Value, components: &HashMap<String, Value>) {
        self.denies_unknown_keys |= schema["additionalProperties"] == false;
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            self.children.entry(key.clone()).or_default().add_schema(property, components);
        }
        let referenced =
            schema["$ref"].as_str().and_then(|uri| components.get(uri.rsplit('/').next()?));
        let subschemas = ["allOf", "anyOf", "oneOf"].map(|keyword| schema[keyword].as_array());
        let subschemas = subschemas.into_iter().flatten().flatten();
        for subschema in subschemas.chain(referenced).chain(schema.get("items")) {
            self.add_schema(subschema, components);
        }
    }

    fn list_keys(&self, parent_path: &str) -> Vec<KnownKey> {
        let mut keys = Vec::new();
        for (name, child) in &self.children {
            let path = join_path(parent_path, name);
            keys.extend(child.list_keys(&path));
            let normalized = NormalizedKey::new(name);
            keys.push(KnownKey {
                name: name.clone(),
                path,
                parent_path: parent_path.into(),
                normalized,
            });
        }
        keys
    }

    /// Whether `value` is null or has only keys of this tree; a leaf matches any value.
    /// Distinguishes the read-only `circuitBreaker` from a misplaced `retry.circuitBreaker`.
    fn matches_shape(&self, value: &Value) -> bool {
        match value {
            _ if self.children.is_empty() => true,
            Value::Object(fields) => fields.keys().all(|key| self.has_key(key)),
            other => other.is_null(),
        }
    }
}

impl NormalizedKey {
    fn new(key: &str) -> Self {
        let lowercase = key.to_ascii_lowercase();
        let character_set = lowercase.chars().fold(0, |set, c| set | 1 << (u32::from(c) % 64));
        Self { length: lowercase.chars().count(), lowercase, character_set }
    }

    /// Returns the case-insensitive edit distance, or `None` if it exceeds [`MAX_EDIT_DISTANCE`].
    fn compute_edit_distance(&self, other: &Self) -> Option<usize> {
        // These lower bounds skip the quadratic algorithm for long or unrelated keys.
        let lower_bounds = [
            self.length.abs_diff(other.length),
            (self.character_set & !other.character_set).count_ones() as usize,
            (other.character_set & !self.character_set).count_ones() as usize,
        ];
        if lower_bounds.iter().any(|bound| *bound > MAX_EDIT_DISTANCE) {
            return None;
        }
        Some(strsim::osa_distance(&self.lowercase, &other.lowercase))
            .filter(|edit_distance| *edit_distance <= MAX_EDIT_DISTANCE)
    }
}

impl KeyError {
    fn with_parent(self, parent: &str) -> Self {
        Self { path: join_path(parent, &self.path), ..self }
    }
}

impl From<KeyError> for DomainError {
    fn from(KeyError { path, message }: KeyError) -> Self {
        DomainError::new(ErrorKind::Invalid, format!("{path} {message}"))
    }
}

fn join_path(parent: &str, child: &str) -> String {
    let separator = if parent.is_empty() || child.starts_with('[') { "" } else { "." };
    format!("{parent}{separator}{child}")
}
