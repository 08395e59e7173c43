//! The types of a new tenant.

use crate::domain::audit::AuditStamp;
use crate::domain::catalog::types::{ModuleTypeLimits, TypeAttributes};
use crate::domain::ids::{ModuleTypeId, SetTypeId, TenantId};
use crate::domain::settings::Setting;
use crate::service::Result;
use crate::store::catalog::types;
use crate::store::{Conn, tenants};

/// Creates the module types and set types that hawkBit creates for a new tenant.
pub(in crate::service) fn create_default_types(
    conn: &mut Conn,
    tenant: TenantId,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let build_attributes = |key: &str, name: &str, description: &str| TypeAttributes {
        key: key.to_owned(),
        name: name.to_owned(),
        description: Some(description.to_owned()),
        ..TypeAttributes::default()
    };
    let mut create_module_type = |attributes: TypeAttributes, max_assignments: i32| {
        let limits = ModuleTypeLimits { min_artifacts: 0, max_assignments };
        types::insert_module_type(conn, tenant, &attributes, limits, stamp)
    };
    let app = create_module_type(
        build_attributes("application", "Application", "Software that runs on top of the OS."),
        i32::MAX,
    )?;
    let os = create_module_type(build_attributes("os", "OS", "The firmware or system image."), 1)?;

    let mut create_set_type =
        |attributes: TypeAttributes, constraints: &[(ModuleTypeId, bool)]| -> Result<SetTypeId> {
            let id = types::insert_set_type(conn, tenant, &attributes, stamp)?;
            for (module_type, mandatory) in constraints {
                types::set_module_type_constraint(conn, id, *module_type, Some(*mandatory))?;
            }
            Ok(id)
        };
    create_set_type(build_attributes("os", "OS only", "One OS module."), &[(os, true)])?;
    create_set_type(
        build_attributes("app", "App(s) only", "One or more applications."),
        &[(app, true)],
    )?;
    let default_set_type = create_set_type(
        build_attributes("os_app", "OS with app(s)", "One OS module and any applications."),
        &[(os, true), (app, false)],
    )?;
    Ok(tenants::upsert_setting(
        conn,
        tenant,
        Setting::DefaultSetType,
        &default_set_type.0.into(),
        stamp,
    )?)
}
