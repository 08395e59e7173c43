//! Response bodies of the management API, reduced to the fields that callers read.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Deserialize)]
pub struct Page<T> {
    pub content: Vec<T>,
    pub total: usize,
}

/// Any resource, reduced to its id.
#[derive(Deserialize)]
pub struct ResourceRef {
    pub id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub controller_id: String,
    /// Absent if the user lacks permission to read security tokens.
    pub security_token: Option<String>,
}

#[derive(Deserialize)]
pub struct SetType {
    pub key: String,
}

#[derive(Deserialize)]
pub struct DistributionSet {
    pub id: i64,
    pub modules: Vec<ResourceRef>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub id: i64,
    pub provided_filename: String,
    pub hashes: Hashes,
}

#[derive(Deserialize)]
pub struct Hashes {
    pub md5: Option<String>,
    pub sha1: String,
    /// Absent for artifacts that early hawkBit releases stored.
    pub sha256: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct BulkRetryCounts {
    pub matched: u64,
    pub retried: u64,
    /// The number of skipped actions by error code.
    pub skipped: BTreeMap<String, u64>,
}
