//! The targets that an operator has excluded from an action source.

use super::ActionSource;
use crate::domain::error::{DomainError, check_quota};
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Bounds the number of queries that run for each admission.
const MAX_QUERIES: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Exclusions {
    /// FIQL on targets. A target that matches any of them, now or later, is excluded.
    pub queries: Vec<String>,
    /// The indexes of the stored chunks of targets whose actions are not excluded yet.
    pub pending_chunks: Range<i32>,
}

impl Exclusions {
    pub fn has_pending_chunks(&self) -> bool {
        !self.pending_chunks.is_empty()
    }
}

impl ActionSource {
    /// Adds `query`, whose current matches fill `chunk_count` chunks. Returns the first chunk's index.
    pub fn add_exclusion(
        &mut self,
        query: &str,
        chunk_count: usize,
        now: Timestamp,
    ) -> Result<i32, DomainError> {
        let exclusions = &mut self.safety.exclusions;
        if !exclusions.queries.iter().any(|other| other == query) {
            check_quota("exclusions per rollout", exclusions.queries.len() + 1, MAX_QUERIES)?;
            exclusions.queries.push(query.to_owned());
        }
        let first_index = exclusions.pending_chunks.end;
        exclusions.pending_chunks.end += chunk_count as i32;
        self.schedule_evaluation(now);
        Ok(first_index)
    }
}
