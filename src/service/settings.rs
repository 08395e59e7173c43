//! Tenant configuration.

use super::catalog::types;
use super::{Actor, App, Result, action_sources};
use crate::domain::audit::AuditFields;
use crate::domain::auth::Role;
use crate::domain::catalog::types::SetType;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::settings::{Setting, Settings};
use crate::domain::string_enum::StringEnum;
use crate::store::{Conn, targets, tenants};
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct SettingEntry {
    pub key: Setting,
    pub value: Value,
    /// `None` if the setting has its default value.
    pub audit: Option<AuditFields>,
}

pub fn list_settings(app: &App, actor: &Actor) -> Result<Vec<SettingEntry>> {
    let overrides =
        app.read_snapshot(|conn| Ok(tenants::list_setting_overrides(conn, actor.tenant)?))?;
    let readable_keys =
        Setting::ALL.iter().filter(|key| actor.role >= get_required_read_role(**key));
    Ok(readable_keys.map(|key| resolve_setting(*key, &overrides)).collect())
}

pub fn get_setting(app: &App, actor: &Actor, key: Setting) -> Result<SettingEntry> {
    actor.role.require_role(get_required_read_role(key))?;
    Ok(resolve_setting(
        key,
        &app.read_snapshot(|conn| Ok(tenants::list_setting_overrides(conn, actor.tenant)?))?,
    ))
}

fn get_required_read_role(key: Setting) -> Role {
    if key == Setting::GatewayKey { Role::Operator } else { Role::Viewer }
}

fn resolve_setting(key: Setting, overrides: &[(Setting, Value, AuditFields)]) -> SettingEntry {
    match overrides.iter().find(|(other, ..)| *other == key) {
        Some((_, value, audit)) => {
            SettingEntry { key, value: value.clone(), audit: Some(audit.clone()) }
        }
        None => SettingEntry { key, value: key.default_value(), audit: None },
    }
}

/// Stores all `values` in one transaction.
pub fn update_settings(app: &App, actor: &Actor, values: Vec<(Setting, Value)>) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        values.into_iter().try_for_each(|(key, value)| write_setting(tx.conn, actor, key, value))
    })
}

fn write_setting(conn: &mut Conn, actor: &Actor, key: Setting, value: Value) -> Result<()> {
    let mut settings = tenants::load_settings(conn, actor.tenant)?;
    let value = settings.set_value(key, value)?;
    if let (Setting::DefaultSetType, Some(id)) = (key, settings.default_set_type) {
        types::get_undeleted_type::<SetType>(conn, actor, id)?;
    }
    if key == Setting::PollingTime {
        // Run the override queries once: only the store can validate their FIQL fields, and an
        // invalid query would fail every poll.
        let fiql_variables = actor.load_fiql_variables(conn)?;
        targets::find_interval_overrides(conn, &settings.polling, &[], fiql_variables).map_err(
            |error| {
                super::Error::from(error).map_domain_error(|error| {
                    let message = error.with_label("An override of pollingTime").to_string();
                    DomainError::new(ErrorKind::InvalidSetting, message).with_field(key.as_str())
                })
            },
        )?;
    }
    tenants::upsert_setting(conn, actor.tenant, key, &value, actor.create_stamp())?;
    propagate_setting(conn, actor, key)
}

fn propagate_setting(conn: &mut Conn, actor: &Actor, key: Setting) -> Result<()> {
    match key {
        Setting::DefaultPolicy => action_sources::propagate_default_policy(conn, actor),
        Setting::PollingTime => action_sources::propagate_polling_interval(conn, actor),
        _ => Ok(()),
    }
}

pub fn reset_setting(app: &App, actor: &Actor, key: Setting) -> Result<()> {
    if key == Setting::DefaultSetType {
        let message = format!("{} has no default value; set it to another type.", key.as_str());
        return Err(DomainError::new(ErrorKind::NotFound, message).into());
    }
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        tenants::delete_setting(tx.conn, actor.tenant, key)?;
        propagate_setting(tx.conn, actor, key)
    })
}

pub fn get_effective_settings(app: &App, actor: &Actor) -> Result<Settings> {
    app.read_snapshot(|conn| Ok(tenants::load_settings(conn, actor.tenant)?))
}
