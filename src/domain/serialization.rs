//! Helpers for the types that are stored as JSON.

/// For `skip_serializing_if`, which keeps rows small and quick to parse.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
