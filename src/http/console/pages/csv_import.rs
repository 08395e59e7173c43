//! CSV import of targets: a dry-run preview, then the import request.

use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::target_csv;
use crate::http::body::build_body_error;
use crate::http::console::form::Form;
use crate::http::console::response::{FlashRedirect, Page, render_form_error};
use crate::http::console::session::ConsoleRequest;
use crate::http::console::widgets::{Icon, format_number, format_quantity};
use crate::service::Result;
use crate::service::csv_import::{self, ImportPlan};
use actix_multipart::Multipart;
use actix_web::web::ServiceConfig;
use actix_web::{HttpResponse, get, post};
use askama::Template;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use futures_util::StreamExt;

/// Maximum size of the CSV file. Its Base64 encoding must fit in the confirmation form's body.
const MAX_FILE_BYTES: usize = 5 << 20;
const MAX_DISPLAYED_TARGETS: usize = 10;
const MAX_DISPLAYED_ERRORS: usize = 500;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_import).service(preview_import).service(confirm_import);
}

#[derive(Template)]
#[template(path = "csv_import.html")]
struct ImportPage {
    form: Form,
    /// The import plan and the Base64-encoded file. The confirmation form resubmits the file, so
    /// any node can handle that request.
    preview: Option<(ImportPlan, String)>,
}

impl Page for ImportPage {
    fn get_section_and_title(&self) -> (&'static str, String) {
        ("targets", "Import targets".into())
    }
}

async fn render_import_form(request: &ConsoleRequest, form: Form) -> Result<HttpResponse> {
    request.render_page(&ImportPage { form, preview: None })
}

async fn read_csv_upload(mut multipart: Multipart) -> Result<String> {
    let mut file = multipart
        .next()
        .await
        .ok_or_else(|| build_body_error("the multipart body has no file"))?
        .map_err(build_body_error)?;
    let to_size_error = |_| {
        DomainError::new(
            ErrorKind::BodyTooLarge,
            format!(
                "The file exceeds the limit of {} MiB. Split it into smaller files.",
                MAX_FILE_BYTES >> 20
            ),
        )
    };
    let bytes =
        file.bytes(MAX_FILE_BYTES).await.map_err(to_size_error)?.map_err(build_body_error)?;
    Ok(target_csv::decode_text(&bytes)?)
}

#[get("/new/import")]
async fn show_import(request: ConsoleRequest) -> Result<HttpResponse> {
    render_import_form(&request, Form::default()).await
}

#[post("/new/import")]
async fn preview_import(request: ConsoleRequest, multipart: Multipart) -> Result<HttpResponse> {
    let text = read_csv_upload(multipart).await;
    let preview = request.run_blocking(|app, actor| {
        text.and_then(|text| {
            Ok((csv_import::preview_import(app, actor, &text)?, BASE64.encode(text)))
        })
    });
    match preview.await {
        Ok(preview) => {
            request.render_page(&ImportPage { form: Form::default(), preview: Some(preview) })
        }
        Err(error) => {
            render_form_error(Form::default(), error, async |form| {
                render_import_form(&request, form).await
            })
            .await
        }
    }
}

#[post("/new/targets")]
async fn confirm_import(request: ConsoleRequest, form: Form) -> Result<HttpResponse> {
    let operation = |app: &_, actor: &_, form: &Form| {
        let text = target_csv::decode_text(
            &BASE64.decode(form.get_value("content")).map_err(build_body_error)?,
        )?;
        let plan = csv_import::import_targets(app, actor, &text)?;
        let mut message =
            format!("Imported {}.", format_quantity(plan.new_targets.len() as i64, "target"));
        if !plan.existing_targets.is_empty() {
            message +=
                &format!(" Already existing and unchanged: {}.", plan.existing_targets.len());
        }
        Ok(FlashRedirect("targets".into(), message))
    };
    request.submit_form(form, operation, render_import_form).await
}
