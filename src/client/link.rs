//! The HAL link that responses of both APIs contain.

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Link {
    pub href: String,
}
