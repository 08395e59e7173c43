//! The page that lists and creates tenants.

use super::{GeneratedSecret, SettingsTabs};
use crate::http::console::form::Form;
use crate::http::console::response::{Page, render_form_error};
use crate::http::console::session::{Admin, ConsoleRequest, RequireRole};
use crate::service::Result;
use crate::service::auth::tenants::{self, NewTenant};
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(list_tenants).service(create_tenant);
}

#[derive(Template)]
#[template(path = "admin/tenants.html")]
struct TenantsPage {
    tabs: SettingsTabs,
    names: Vec<String>,
    secret: Option<GeneratedSecret>,
    form: Form,
}

impl Page for TenantsPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("settings", "Tenants".into())
    }
}

async fn render_tenants_page(
    request: &ConsoleRequest,
    form: Form,
    secret: Option<GeneratedSecret>,
) -> Result<HttpResponse> {
    request.render_page(&TenantsPage {
        tabs: SettingsTabs::new(request, "tenants"),
        names: request.run_blocking(tenants::list_tenant_names).await?,
        secret,
        form,
    })
}

#[get("/tenants")]
async fn list_tenants(RequireRole(request): Admin) -> Result<HttpResponse> {
    render_tenants_page(&request, Form::default(), None).await
}

#[post("/tenants")]
async fn create_tenant(RequireRole(request): Admin, form: Form) -> Result<HttpResponse> {
    let new_tenant = NewTenant {
        name: form.get_value("name").trim().into(),
        admin: form.get_text("admin"),
        password: None,
    };
    match request.run_blocking(|app, actor| tenants::create_tenant(app, actor, new_tenant)).await {
        Ok(created) => {
            let secret = created.password.map(|secret| GeneratedSecret {
                description: format!("The password of {}", created.login),
                secret,
            });
            render_tenants_page(&request, Form::default(), secret).await
        }
        Err(error) => {
            render_form_error(form, error, async |form| {
                render_tenants_page(&request, form, None).await
            })
            .await
        }
    }
}
