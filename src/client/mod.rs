//! HTTP clients for any hawkBit-compatible server. They do not depend on the server's modules.

pub mod ddi;
mod http_client;
mod link;
pub mod management;

pub use ddi::DdiClient;
pub use http_client::{HttpClient, RequestError, send_request};
pub use link::Link;
pub use management::{MAX_PAGE_SIZE, ManagementClient, encode_fiql_query};
