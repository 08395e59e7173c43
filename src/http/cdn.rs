//! Builds external (CDN) download links from a URL template.

use super::links::{Link, encode_segment};
use crate::domain::catalog::artifact::Artifact;
use crate::domain::ids::TenantId;
use std::str::FromStr;

/// The tenant and target that a download link is built for.
#[derive(Clone, Copy)]
pub struct LinkContext<'a> {
    pub tenant: &'a str,
    pub tenant_id: TenantId,
    pub controller_id: &'a str,
}

type PlaceholderResolver = fn(LinkContext<'_>, &Artifact) -> String;

/// Supported placeholders. Those that also exist in hawkBit use hawkBit's names.
const PLACEHOLDERS: &[(&str, PlaceholderResolver)] = &[
    ("tenant", |context, _| context.tenant.to_owned()),
    ("tenantId", |context, _| context.tenant_id.to_string()),
    ("controllerId", |context, _| context.controller_id.to_owned()),
    ("softwareModuleId", |_, artifact| artifact.module.to_string()),
    ("artifactFileName", |_, artifact| artifact.filename.clone()),
    ("artifactSHA1", |_, artifact| artifact.content.hashes.sha1.clone()),
    ("artifactSHA256", |_, artifact| artifact.content.hashes.sha256.clone()),
];

#[derive(Clone)]
pub struct DownloadTemplate {
    prefix: String,
    /// Each placeholder's resolver, with the literal text that follows the placeholder.
    placeholders: Vec<(PlaceholderResolver, String)>,
}

impl FromStr for DownloadTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut segments = text.split('{');
        let prefix = segments.next().unwrap_or_default().to_owned();
        let placeholders = segments.map(|segment| {
            let (name, suffix) = segment.split_once('}').ok_or("a { has no closing }")?;
            let (_, resolve) = PLACEHOLDERS
                .iter()
                .find(|(placeholder, _)| *placeholder == name)
                .ok_or_else(|| {
                    let names: Vec<&str> =
                        PLACEHOLDERS.iter().map(|(placeholder, _)| *placeholder).collect();
                    format!(
                        "{{{name}}} is not a placeholder; valid placeholders are {}",
                        names.join(", ")
                    )
                })?;
            Ok((*resolve, suffix.to_owned()))
        });
        let placeholders = placeholders.collect::<Result<Vec<_>, String>>()?;
        let sample_url = url::Url::parse(&text.replace(['{', '}'], ""));
        if !sample_url.is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
            || !text.contains("{artifact")
        {
            return Err("expected a URL with an artifact placeholder, \
                        such as https://cdn.example.com/{tenantId}/{artifactSHA256}"
                .into());
        }
        Ok(Self { prefix, placeholders })
    }
}

impl DownloadTemplate {
    pub fn build_link(&self, context: LinkContext<'_>, artifact: &Artifact) -> Link {
        Link::new(self.placeholders.iter().fold(self.prefix.clone(), |url, (resolve, suffix)| {
            format!("{url}{}{suffix}", encode_segment(&resolve(context, artifact)))
        }))
    }
}
