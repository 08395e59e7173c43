//! The prelude of the tests.

pub use super::assertions::*;
pub use super::builders::*;
pub use super::raw_http::*;
pub use super::requests::*;
pub use super::{
    Client, Device, Response, Server, Value, format_basic_auth, get_epoch_millis, json,
    run_concurrently, sleep_until, wait_until,
};
pub use harrier::domain::time::{HOUR, MILLISECOND, SECOND};
