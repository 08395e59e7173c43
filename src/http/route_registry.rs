//! Registers the same API handlers with either a server worker or an OpenAPI document.

use actix_web::dev::HttpServiceFactory;
use actix_web::web::ServiceConfig;
use utoipa::openapi::OpenApi;
use utoipa_actix_web::OpenApiFactory;

/// The destination of a module's routes. Unlike utoipa's `ServiceConfig`, it does not build every
/// operation and schema each time a worker starts.
pub enum RouteRegistry<'a> {
    Server(&'a mut ServiceConfig),
    Spec { spec: &'a mut OpenApi, path_prefix: &'static str },
}

impl RouteRegistry<'_> {
    pub fn add_handler(
        &mut self,
        handler: impl HttpServiceFactory + OpenApiFactory + 'static,
    ) -> &mut Self {
        match self {
            Self::Server(config) => {
                config.service(handler);
            }
            Self::Spec { spec, path_prefix } => add_to_spec(spec, path_prefix, &handler),
        }
        self
    }

    pub fn add_routes(&mut self, register_routes: fn(&mut Self)) -> &mut Self {
        register_routes(self);
        self
    }
}

fn add_to_spec(spec: &mut OpenApi, path_prefix: &str, handler: &dyn OpenApiFactory) {
    let mut paths = handler.paths();
    paths.paths = paths
        .paths
        .into_iter()
        .map(|(path, item)| (format!("{path_prefix}{path}"), item))
        .collect();
    spec.paths.merge(paths);
    let mut schemas = Vec::new();
    handler.schemas(&mut schemas);
    spec.components.get_or_insert_default().schemas.extend(schemas);
}
