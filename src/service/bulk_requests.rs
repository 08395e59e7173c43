//! The size limit and error reporting of requests that contain a list of items.

use super::{Error, Result};

/// The maximum number of targets or actions in one request, which bounds the transaction size.
pub const MAX_ITEMS_PER_REQUEST: usize = 20_000;

/// Maps `inputs` with `operation`. If there are several, a domain error includes the index of
/// the rejected element.
pub(super) fn try_map_indexed<I, T>(
    inputs: Vec<I>,
    mut operation: impl FnMut(I) -> Result<T>,
) -> Result<Vec<T>> {
    let has_multiple_inputs = inputs.len() > 1;
    let results = inputs.into_iter().enumerate().map(|(index, input)| match operation(input) {
        Err(Error::Domain(error)) if has_multiple_inputs => Err(error.with_index(index).into()),
        result => result,
    });
    results.collect()
}
