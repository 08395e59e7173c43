//! hawkBit's management API, with Harrier's additions.

mod action_deletion;
mod action_sources;
mod actions;
mod artifacts;
mod assignments;
mod audit_log;
mod auth;
mod auto_assignments;
mod containment;
mod distribution_set_statistics;
mod distribution_sets;
mod extractors;
mod immutable_fields;
mod invalidation;
mod key_validation;
mod metadata;
mod pagination;
mod retries;
mod rollout_groups;
mod rollouts;
mod settings;
mod software_modules;
mod tags;
mod target_filters;
mod target_groups;
mod targets;
mod tenants;
mod tokens;
mod types;
mod users;
mod webhooks;

use super::route_registry::RouteRegistry;
use actix_web::dev::HttpServiceFactory;
use actix_web::middleware::from_fn;
use actix_web::web::scope;

pub use auth::require_user;
pub use extractors::{RequireAnyRole, RequireRole};
pub use key_validation::ACTION_TYPE_ALIAS;
pub use rollouts::ROLLOUT_KEYS;

pub const PATH_PREFIX: &str = "/rest/v1";

/// Builds the scope that serves all routes of the management API, to authenticated users only.
pub fn build_scope() -> impl HttpServiceFactory {
    scope(PATH_PREFIX)
        .wrap(from_fn(require_user))
        .configure(|config| register_routes(&mut RouteRegistry::Server(config)))
}

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_routes(targets::register_routes)
        .add_routes(assignments::register_routes)
        .add_routes(actions::register_routes)
        .add_routes(action_deletion::register_routes)
        .add_routes(retries::register_routes)
        .add_routes(rollouts::register_routes)
        .add_routes(rollout_groups::register_routes)
        .add_routes(auto_assignments::register_routes)
        .add_routes(containment::register_routes)
        .add_routes(target_filters::register_routes)
        .add_routes(target_groups::register_routes)
        .add_routes(tags::register_routes)
        .add_routes(metadata::register_routes)
        .add_routes(software_modules::register_routes)
        .add_routes(artifacts::register_routes)
        .add_routes(distribution_sets::register_routes)
        .add_routes(distribution_set_statistics::register_routes)
        .add_routes(invalidation::register_routes)
        .add_routes(types::register_routes)
        .add_routes(settings::register_routes)
        .add_routes(users::register_routes)
        .add_routes(tokens::register_routes)
        .add_routes(tenants::register_routes)
        .add_routes(webhooks::register_routes)
        .add_routes(audit_log::register_routes);
}
