//! The page for the tenant's settings, default retry policy and default `safety`.

use super::admin::SettingsTabs;
use crate::domain::auth::Role;
use crate::domain::settings::Setting;
use crate::domain::string_enum::StringEnum;
use crate::http::console::form::Form;
use crate::http::console::policy_editor::{self, PolicyScope};
use crate::http::console::response::{FlashRedirect, Page, build_redirect};
use crate::http::console::safety_editor::{self, SafetyEditor};
use crate::http::console::session::{Admin, ConsoleRequest, RequireRole};
use crate::service::{Actor, App, Result, generate_random_token, settings};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;
use serde_json::{Value, json};

const TEXT_SETTINGS: [Setting; 3] =
    [Setting::PollingTime, Setting::PollingOverdueTime, Setting::PurgePercent];
const BOOLEAN_SETTINGS: [Setting; 6] = [
    Setting::TargetTokens,
    Setting::GatewayTokens,
    Setting::RolloutApproval,
    Setting::AutoAssignmentApproval,
    Setting::ConfirmationFlow,
    Setting::Autoclose,
];

pub fn register_routes(config: &mut ServiceConfig) {
    config
        .service(show_settings)
        .service(save_settings)
        .service(save_default_policy)
        .service(save_default_safety)
        .service(renew_gateway_token);
}

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage {
    tabs: SettingsTabs,
    form: Form,
    policy_form: Form,
    safety_form: Form,
    has_gateway_token: bool,
    /// `None` unless the request has the `token` query parameter.
    gateway_token: Option<String>,
}

impl Page for SettingsPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("settings", "Settings".into())
    }
}

async fn load_settings_page(request: &ConsoleRequest, reveal_token: bool) -> Result<SettingsPage> {
    let (entries, current) = request
        .run_blocking(|app, actor| {
            Ok((
                settings::list_settings(app, actor)?,
                settings::get_effective_settings(app, actor)?,
            ))
        })
        .await?;
    let mut form = Form::default();
    for entry in entries
        .iter()
        .filter(|entry| TEXT_SETTINGS.contains(&entry.key) || BOOLEAN_SETTINGS.contains(&entry.key))
    {
        form.insert_json(entry.key.as_str(), &entry.value);
    }
    Ok(SettingsPage {
        tabs: SettingsTabs::new(request, "settings"),
        form,
        policy_form: policy_editor::populate_form(Form::default(), current.default_policy.as_ref()),
        safety_form: safety_editor::populate_form(
            Form::default().with_value("hasDefault", current.default_safety.is_some()),
            &current.default_safety.unwrap_or_default(),
        ),
        has_gateway_token: !current.gateway_key.is_empty(),
        gateway_token: Some(current.gateway_key).filter(|key| reveal_token && !key.is_empty()),
    })
}

fn submit_settings_form(app: &App, actor: &Actor, form: &Form) -> Result<FlashRedirect> {
    let text_values = TEXT_SETTINGS.map(|key| (key, json!(form.get_value(key.as_str()).trim())));
    let mut values: Vec<(Setting, Value)> = text_values
        .into_iter()
        .chain(BOOLEAN_SETTINGS.map(|key| (key, json!(form.is_checked(key.as_str())))))
        .collect();
    if form.is_checked(Setting::GatewayTokens.as_str())
        && settings::get_effective_settings(app, actor)?.gateway_key.is_empty()
    {
        values.push((Setting::GatewayKey, json!(generate_random_token())));
    }
    settings::update_settings(app, actor, values)?;
    Ok(FlashRedirect("settings".into(), "The settings are saved.".into()))
}

fn submit_policy_form(app: &App, actor: &Actor, form: &Form) -> Result<FlashRedirect> {
    // Validate as a policy first, because that error identifies the invalid field.
    policy_editor::parse_policy(form, PolicyScope::Tenant)?
        .map(|input| input.into_source_policy())
        .transpose()?;
    match policy_editor::parse_policy_json(form, PolicyScope::Tenant)? {
        Some(policy) => {
            settings::update_settings(app, actor, vec![(Setting::DefaultPolicy, policy)])?
        }
        None => settings::reset_setting(app, actor, Setting::DefaultPolicy)?,
    }
    Ok(FlashRedirect("settings".into(), "The default policy is saved.".into()))
}

fn submit_safety_form(app: &App, actor: &Actor, form: &Form) -> Result<FlashRedirect> {
    if form.is_checked("hasDefault") {
        let safety = json!(safety_editor::parse_safety(form)?);
        settings::update_settings(app, actor, vec![(Setting::DefaultSafety, safety)])?;
    } else {
        settings::reset_setting(app, actor, Setting::DefaultSafety)?;
    }
    Ok(FlashRedirect("settings".into(), "The default safety settings are saved.".into()))
}

#[get("/settings")]
async fn show_settings(request: ConsoleRequest, params: Form) -> Result<HttpResponse> {
    if request.actor.role < Role::Admin {
        return Ok(build_redirect(&request.http_request, "account"));
    }
    request.render_page(&load_settings_page(&request, params.get_text("token").is_some()).await?)
}

#[post("/settings")]
async fn save_settings(RequireRole(request): Admin, form: Form) -> Result<HttpResponse> {
    request
        .submit_form(form, submit_settings_form, async |request, form| {
            request.render_page(&SettingsPage { form, ..load_settings_page(request, false).await? })
        })
        .await
}

#[post("/settings/policy")]
async fn save_default_policy(RequireRole(request): Admin, form: Form) -> Result<HttpResponse> {
    request
        .submit_form(form, submit_policy_form, async |request, policy_form| {
            request.render_page(&SettingsPage {
                policy_form,
                ..load_settings_page(request, false).await?
            })
        })
        .await
}

#[post("/settings/safety")]
async fn save_default_safety(RequireRole(request): Admin, form: Form) -> Result<HttpResponse> {
    request
        .submit_form(form, submit_safety_form, async |request, safety_form| {
            request.render_page(&SettingsPage {
                safety_form,
                ..load_settings_page(request, false).await?
            })
        })
        .await
}

#[post("/settings/gateway-token")]
async fn renew_gateway_token(RequireRole(request): Admin) -> Result<HttpResponse> {
    let operation = |app: &_, actor: &_| {
        settings::update_settings(
            app,
            actor,
            vec![(Setting::GatewayKey, json!(generate_random_token()))],
        )?;
        Ok("The gateway token is replaced.".into())
    };
    request.execute_command("settings?token=show".into(), operation).await
}
