//! Artifact download responses with range support, for the device and management APIs.

use super::body::get_header_text;
use crate::artifacts::ArtifactReader;
use crate::domain::catalog::artifact::Artifact;
use crate::domain::error::{DomainError, ErrorKind};
use crate::service::Error;
use actix_web::body::SizedStream;
use actix_web::http::header::{self, HttpDate};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

const OCTET_STREAM: &str = "application/octet-stream";
const BOUNDARY: &str = "THIS_STRING_SEPARATES_MULTIPART";
const MAX_RANGES: NonZeroUsize = NonZeroUsize::new(1000).expect("1000 is nonzero");
const MAX_HEADER_FILENAME_CHARS: usize = 78;

/// Builds the response that streams `artifact`, or the requested ranges of it, from `reader`.
/// Calls `on_progress` for each chunk that is sent.
pub fn build_download_response(
    request: &HttpRequest,
    artifact: &Artifact,
    reader: ArtifactReader,
    on_progress: impl Fn() + 'static,
) -> HttpResponse {
    let (size, sha1) = (artifact.content.size, artifact.content.hashes.sha1.as_str());
    let last_modified = HttpDate::from(
        UNIX_EPOCH + Duration::from_millis(artifact.audit.created_at.as_millis().unsigned_abs()),
    );
    // As in hawkBit, an entity tag may be unquoted. actix's `IfMatch` and `IfRange` discard those.
    let matches_etag = |tag: &str| tag.trim().trim_matches('"') == sha1;
    if get_header_text(request, header::IF_MATCH)
        .is_some_and(|tags| tags != "*" && !tags.split(',').any(matches_etag))
    {
        return Error::from(DomainError::new(
            ErrorKind::PreconditionFailed,
            "If-Match is not the artifact's SHA-1.",
        ))
        .error_response();
    }
    let is_unchanged = get_header_text(request, header::IF_RANGE)
        .is_none_or(|tag| matches_etag(tag) || tag == last_modified.to_string());
    let ranges = match get_header_text(request, header::RANGE).filter(|_| is_unchanged) {
        Some(range_header) => match parse_ranges(range_header, size) {
            Some(ranges) => ranges,
            None => return build_range_error_response(size),
        },
        None => Vec::new(),
    };

    let mut response = HttpResponse::build(if ranges.is_empty() {
        StatusCode::OK
    } else {
        StatusCode::PARTIAL_CONTENT
    });
    response
        .content_type(OCTET_STREAM)
        .insert_header((header::ACCEPT_RANGES, "bytes"))
        .insert_header((header::ETAG, format!("\"{sha1}\"")))
        .insert_header((header::LAST_MODIFIED, last_modified))
        .insert_header((
            header::CONTENT_DISPOSITION,
            format_content_disposition(&artifact.filename),
        ));
    let content_range =
        |range: &Range<u64>| format!("bytes {}-{}/{size}", range.start, range.end - 1);
    // Each part consists of a multipart header, which may be empty, and a byte range of the file.
    let mut parts: Vec<(String, Range<u64>)> = match &ranges[..] {
        [] => vec![(String::new(), 0..size)],
        [range] => {
            response.insert_header((header::CONTENT_RANGE, content_range(range)));
            vec![(String::new(), range.clone())]
        }
        ranges => {
            response.content_type(format!("multipart/byteranges; boundary={BOUNDARY}"));
            let format_part_header = |range| {
                format!(
                    "\r\n--{BOUNDARY}\r\nContent-Type: {OCTET_STREAM}\r\nContent-Range: {}\r\n\r\n",
                    content_range(range)
                )
            };
            let parts = ranges.iter().map(|range| (format_part_header(range), range.clone()));
            parts.chain([(format!("\r\n--{BOUNDARY}--\r\n"), 0..0)]).collect()
        }
    };
    let content_length = parts
        .iter()
        .map(|(part_header, range)| part_header.len() as u64 + range.end - range.start)
        .sum();
    if request.method() == Method::HEAD {
        parts.clear();
    }
    let chunks = stream::iter(parts).flat_map(move |(part_header, range)| {
        let part_header = (!part_header.is_empty()).then(|| Ok(Bytes::from(part_header)));
        stream::iter(part_header).chain(reader.clone().stream_range(range))
    });
    response.body(SizedStream::new(content_length, chunks.inspect(move |_| on_progress())))
}

/// Parses a `Range` header into ranges sorted by offset. Returns `None` if `header` is malformed,
/// or if the ranges overlap or are unsatisfiable for a file of `size` bytes.
fn parse_ranges(header: &str, size: u64) -> Option<Vec<Range<u64>>> {
    let parsed_ranges =
        http_range_header::parse_range_header_with_max_ranges(header, MAX_RANGES).ok()?;
    let mut ranges: Vec<Range<u64>> = parsed_ranges
        .validate(size)
        .ok()?
        .into_iter()
        .map(|range| *range.start()..range.end() + 1)
        .collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.windows(2).all(|pair| pair[0].end <= pair[1].start).then_some(ranges)
}

fn build_range_error_response(size: u64) -> HttpResponse {
    let error = DomainError::new(
        ErrorKind::Range,
        format!("Range must specify non-overlapping byte ranges from 0 to {}.", size - 1),
    );
    let mut response = Error::from(error).error_response();
    if let Ok(value) = format!("bytes */{size}").parse() {
        response.headers_mut().insert(header::CONTENT_RANGE, value);
    }
    response
}

pub fn format_content_disposition(filename: &str) -> String {
    let is_quotable = |c: char| (c == ' ' || c.is_ascii_graphic()) && !matches!(c, '"' | '\\');
    let name: String = filename
        .chars()
        .take(MAX_HEADER_FILENAME_CHARS)
        .map(|c| if is_quotable(c) { c } else { '_' })
        .collect();
    if name.chars().all(|c| c.is_ascii_alphanumeric() || "-._+~".contains(c)) {
        format!("attachment;filename={name}")
    } else {
        format!("attachment;filename=\"{name}\"")
    }
}
