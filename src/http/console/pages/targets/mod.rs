//! The pages that list, create and show targets.

pub(super) mod detail;
mod list;

use actix_web::web::ServiceConfig;

pub fn register_routes(config: &mut ServiceConfig) {
    config.configure(list::register_routes).configure(detail::register_routes);
}
