//! The report of the items that an import copied, skipped or failed to copy.

use super::hawkbit_client;
use crate::service::Error;
use anyhow::Result;
use std::fmt::{self, Display};

/// The maximum number of lines printed per section of the report.
const MAX_LINES_PER_SECTION: usize = 100;

#[derive(Debug, Default)]
pub struct ImportReport {
    imported_counts: Vec<(&'static str, usize)>,
    failed: Vec<String>,
    locally_modified: Vec<String>,
    orphaned: Vec<String>,
    unsupported: Vec<String>,
}

impl ImportReport {
    pub fn is_successful(&self) -> bool {
        self.failed.is_empty()
    }

    pub(super) fn add_imported_count(&mut self, kind: &'static str, increment: usize) {
        match self.imported_counts.iter_mut().find(|(existing_kind, _)| *existing_kind == kind) {
            Some((_, count)) => *count += increment,
            None => self.imported_counts.push((kind, increment)),
        }
    }

    /// Records an item-specific error as a failure of `label` and returns `Ok(None)`. Propagates
    /// internal and fatal errors, which abort the import.
    pub(super) fn record_result<T>(
        &mut self,
        label: impl Display,
        result: Result<T>,
    ) -> Result<Option<T>> {
        let Err(error) = result else { return result.map(Some) };
        let is_internal =
            matches!(error.downcast_ref(), Some(Error::Internal(_) | Error::Unavailable(..)));
        if is_internal || hawkbit_client::is_fatal(&error) {
            return Err(error.context(label.to_string()));
        }
        self.record_failure(label, format!("{error:#}"));
        Ok(None)
    }

    pub(super) fn record_failure(&mut self, label: impl Display, reason: impl Display) {
        self.failed.push(format!("{label}: {reason}"));
    }

    /// Counts the item as imported or, if `is_kept`, lists it as modified in Harrier.
    pub(super) fn record_item(&mut self, kind: &'static str, label: impl Display, is_kept: bool) {
        self.add_imported_count(kind, usize::from(!is_kept));
        self.locally_modified.extend(is_kept.then(|| label.to_string()));
    }

    pub(super) fn record_orphan(&mut self, label: impl Display) {
        self.orphaned.push(label.to_string());
    }

    /// Records an item that the importer does not support.
    pub(super) fn record_unsupported(&mut self, label: impl Display) {
        self.unsupported.push(label.to_string());
    }
}

impl Display for ImportReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Imported:")?;
        self.imported_counts
            .iter()
            .try_for_each(|(kind, count)| writeln!(f, "{count:>9}  {kind}"))?;
        for (title, lines) in [
            ("Modified in Harrier, and not overwritten", &self.locally_modified),
            ("No longer in hawkBit, and not deleted here", &self.orphaned),
            ("Not imported", &self.unsupported),
            ("Failed", &self.failed),
        ] {
            if !lines.is_empty() {
                writeln!(f, "\n{title}:")?;
            }
            for line in lines.iter().take(MAX_LINES_PER_SECTION) {
                // Names come from devices; replace control characters to prevent escape injection.
                writeln!(f, "  {}", line.replace(char::is_control, " "))?;
            }
            if lines.len() > MAX_LINES_PER_SECTION {
                writeln!(f, "  and {} more", lines.len() - MAX_LINES_PER_SECTION)?;
            }
        }
        Ok(())
    }
}
