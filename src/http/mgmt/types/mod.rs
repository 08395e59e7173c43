//! Types of modules, sets and targets.

mod module_type_constraints;
mod module_types;
mod set_types;
mod target_types;

use crate::domain::audit::AuditFields;
use crate::domain::catalog::types::TypeAttributes;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_routes(module_types::register_routes)
        .add_routes(set_types::register_routes)
        .add_routes(target_types::register_routes)
        .add_routes(module_type_constraints::register_routes);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[schema(as = TypeFields)]
struct CommonTypeFields {
    id: i64,
    key: String,
    name: String,
    description: Option<String>,
    colour: Option<String>,
    deleted: bool,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: Links,
}

impl CommonTypeFields {
    fn new(id: i64, attributes: TypeAttributes, audit: AuditFields, links: Links) -> Self {
        let TypeAttributes { key, name, description, colour, deleted } = attributes;
        Self { id, key, name, description, colour, deleted, audit, links }
    }
}
