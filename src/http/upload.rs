//! Streams the file of a multipart form to disk.

use super::AppState;
use super::body::build_body_error;
use crate::artifacts::StagedUpload;
use crate::domain::error::{DomainError, ErrorKind};
use crate::service::Result;
use crate::service::catalog::artifacts::UploadParams;
use actix_multipart::{Field, Multipart};
use futures_util::StreamExt;

/// The number of bytes to buffer before hashing and writing them on the blocking thread pool.
const WRITE_BUFFER_BYTES: usize = 1 << 20;
const MAX_TEXT_PART_BYTES: usize = 4096;
const MAX_PARTS: usize = 16;

/// Stages the `file` part of `form`, and copies the filename and checksum parts into `metadata`.
pub async fn receive_upload(
    state: &AppState,
    form: Multipart,
    metadata: &mut UploadParams,
) -> Result<StagedUpload> {
    let (mut staged_upload, mut part_filename) = (None, None);
    let mut parts = form.enumerate();
    while let Some((index, part)) = parts.next().await {
        let mut part = part.map_err(|error| {
            build_body_error(format!("it must be a complete multipart/form-data form ({error})"))
        })?;
        let name = part.name().unwrap_or_default().to_owned();
        if index == MAX_PARTS || (name == "file" && staged_upload.is_some()) {
            return Err(
                build_body_error("the form has too many parts; send one file at a time").into()
            );
        }
        if name == "file" {
            part_filename =
                part.content_disposition().and_then(|part| part.get_filename()).map(str::to_owned);
            staged_upload = Some(stage_file(state, part).await?);
            continue;
        }
        let too_long_error = |_| {
            build_body_error(format!(
                "the part {name:?} is too long; the file goes in a part named \"file\""
            ))
        };
        let bytes = part
            .bytes(MAX_TEXT_PART_BYTES)
            .await
            .map_err(too_long_error)?
            .map_err(build_body_error)?;
        let field = match name.as_str() {
            "filename" => &mut metadata.filename,
            "md5sum" => &mut metadata.md5sum,
            "sha1sum" => &mut metadata.sha1sum,
            "sha256sum" => &mut metadata.sha256sum,
            _ => continue,
        };
        *field = Some(String::from_utf8_lossy(&bytes).into_owned());
    }
    metadata.filename = metadata.filename.take().or(part_filename);
    Ok(staged_upload.ok_or_else(|| build_body_error("the form has no part named \"file\""))?)
}

async fn stage_file(state: &AppState, mut part: Field) -> Result<StagedUpload> {
    let mut writer = state.app.spawn_blocking(|app| Ok(app.artifact_store.begin_upload()?)).await?;
    let (mut buffer, mut size) = (Vec::new(), 0);
    while let Some(chunk) = part.next().await {
        let chunk = chunk
            .map_err(|error| build_body_error(format!("the upload was interrupted ({error})")))?;
        size += chunk.len() as u64;
        if size > state.max_artifact_size {
            let message = format!(
                "The file exceeds the limit of {} bytes (--max-artifact-size).",
                state.max_artifact_size
            );
            return Err(DomainError::new(ErrorKind::FileTooLarge, message).into());
        }
        buffer.extend_from_slice(&chunk);
        if buffer.len() >= WRITE_BUFFER_BYTES {
            let write_task = state.app.spawn_blocking(move |_| {
                writer.write_chunk(&buffer)?;
                buffer.clear();
                Ok((writer, buffer))
            });
            (writer, buffer) = write_task.await?;
        }
    }
    let finish_task = state.app.spawn_blocking(move |_| {
        writer.write_chunk(&buffer)?;
        Ok(writer.finish_upload()?)
    });
    finish_task.await
}
