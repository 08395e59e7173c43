//! The web console: server-rendered pages that use the same services as the API.
//!
//! Templates and assets are in `console/` at the repository root. Every link is relative to the
//! page's `<base>`, so the console works under any path prefix.

mod assets;
mod filter;
mod form;
mod pages;
mod policy_editor;
mod response;
mod safety_editor;
mod session;
mod status_badges;
mod table;
mod widgets;

use actix_web::middleware::from_fn;
use actix_web::web::{ServiceConfig, scope};

/// Registers the console's routes. Must be called last, because its scope matches every path.
pub fn register_routes(config: &mut ServiceConfig) {
    config.service(
        scope("")
            .wrap(from_fn(response::finalize_response))
            .configure(assets::register_routes)
            .configure(session::register_routes)
            .configure(policy_editor::register_routes)
            .configure(pages::register_routes),
    );
}
