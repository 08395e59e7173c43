//! The console's pages. Creation forms are under `new/`, so that their paths cannot collide with
//! a controller id in `targets/{id}`.

mod action;
mod action_lists;
mod action_sources;
mod admin;
mod assignment;
mod assignment_options;
mod bulk_retry;
mod csv_import;
mod failure_chart;
mod overview;
mod releases;
mod settings;
mod targets;

use actix_web::web::ServiceConfig;

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .configure(overview::register_routes)
        .configure(action_lists::register_routes)
        .configure(action::register_routes)
        .configure(bulk_retry::register_routes)
        .configure(action_sources::register_routes)
        .configure(targets::register_routes)
        .configure(assignment::register_routes)
        .configure(csv_import::register_routes)
        .configure(releases::register_routes)
        .configure(settings::register_routes)
        .configure(admin::register_routes);
}
