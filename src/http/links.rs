//! Absolute URLs and HAL links.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::Display;
use utoipa::ToSchema;

const ESCAPED_CHARACTERS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'@');

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Link {
    href: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl Link {
    pub fn new(href: String) -> Self {
        Self { href, name: None }
    }

    pub fn with_name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }
}

/// Links keyed by relation name.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
#[schema(value_type = BTreeMap<String, Link>)]
pub struct Links(BTreeMap<&'static str, Link>);

impl Links {
    pub fn with_link(mut self, relation: &'static str, link: Link) -> Self {
        self.0.insert(relation, link);
        self
    }

    pub fn with_optional_link(self, relation: &'static str, link: Option<Link>) -> Self {
        link.into_iter().fold(self, |links, link| links.with_link(relation, link))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// An absolute URL to which path segments can be appended.
#[derive(Debug, Clone)]
pub struct Url(String);

impl Url {
    pub fn new(url: String) -> Self {
        Self(url)
    }

    /// Appends `path` without encoding it. Encode user input with [`encode_segment`] first.
    pub fn join(&self, path: impl Display) -> Self {
        Self(format!("{}/{path}", self.0))
    }

    pub fn into_link(self) -> Link {
        Link::new(self.0)
    }

    pub fn build_link(&self, path: impl Display) -> Link {
        self.join(path).into_link()
    }
}

pub fn encode_segment(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED_CHARACTERS)
}

impl Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
