//! The pages that list, create and show rollouts and auto-assignments.

mod containment;
mod create;
mod detail;
pub(super) mod list;
mod safety;
mod status_text;

use actix_web::web::ServiceConfig;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .configure(list::register_routes)
        .configure(containment::register_routes)
        .configure(safety::register_routes)
        // Its command route matches every path that the two above define.
        .configure(detail::register_routes)
        .configure(create::register_routes);
}
