//! The client's address, certificate and base URL, which a trusted proxy may send in headers.

use super::AppState;
use super::body::get_header_text;
use super::links::Url;
use actix_web::HttpRequest;
use std::net::IpAddr;

fn is_trusted_proxy(request: &HttpRequest, address: IpAddr) -> bool {
    AppState::from_request(request)
        .trusted_proxies
        .iter()
        .any(|network| network.contains(&address.to_canonical()))
}

/// Whether the TCP peer of `request` is in `trusted_proxies`.
fn is_from_trusted_proxy(request: &HttpRequest) -> bool {
    request.peer_addr().is_some_and(|peer| is_trusted_proxy(request, peer.ip()))
}

/// Returns the first comma-separated value of `header`, which describes the client's request.
/// Returns `None` unless the peer is a trusted proxy.
fn get_forwarded_header<'r>(request: &'r HttpRequest, header: &str) -> Option<&'r str> {
    let value = is_from_trusted_proxy(request).then(|| get_header_text(request, header))??;
    value.split(',').next().map(str::trim).filter(|value| !value.is_empty())
}

/// Returns `X-Forwarded-Host` if a trusted proxy sent it, otherwise the `Host` header.
pub fn get_request_host(request: &HttpRequest) -> Option<&str> {
    get_forwarded_header(request, "X-Forwarded-Host").or(get_header_text(request, "Host"))
}

/// Returns the address of the nearest hop that is not a trusted proxy. Earlier `X-Forwarded-For`
/// entries are ignored, because that hop can forge them.
pub fn resolve_client_address(request: &HttpRequest) -> Option<IpAddr> {
    let mut client_address = request.peer_addr()?.ip();
    if is_trusted_proxy(request, client_address) {
        let header_values = request.headers().get_all("X-Forwarded-For").rev();
        for hop in header_values
            .flat_map(|header_value| header_value.to_str().unwrap_or_default().rsplit(','))
        {
            match hop.trim().parse() {
                Ok(previous_hop) if is_trusted_proxy(request, client_address) => {
                    client_address = previous_hop
                }
                _ => break,
            }
        }
    }
    Some(client_address)
}

/// Returns the base URL for links: `public_url` if configured, otherwise the request's origin.
pub fn resolve_base_url(request: &HttpRequest) -> Url {
    if let Some(public_url) = &AppState::from_request(request).public_url {
        return Url::new(public_url.clone());
    }
    let is_tls = get_forwarded_header(request, "X-Forwarded-Proto")
        .map_or(request.app_config().secure(), |protocol| protocol.eq_ignore_ascii_case("https"));
    let scheme = if is_tls { "https" } else { "http" };
    let prefix = get_forwarded_header(request, "X-Forwarded-Prefix")
        .unwrap_or_default()
        .trim_end_matches('/');
    Url::new(match get_request_host(request) {
        Some(host) => format!("{scheme}://{host}{prefix}"),
        None => format!("{scheme}://{}{prefix}", request.app_config().local_addr()),
    })
}

/// Returns the controller id (`X-Controller-Id`) and the issuers (`X-Authority`, `X-Authority-<n>`)
/// of a client certificate. Returns `None` unless the peer is a trusted proxy.
pub fn get_client_certificate(request: &HttpRequest) -> Option<(&str, Vec<&str>)> {
    let controller_id =
        get_header_text(request, "X-Controller-Id").filter(|_| is_from_trusted_proxy(request))?;
    let get_issuer = |index: usize| get_header_text(request, format!("X-Authority-{index}"));
    let issuers = match get_header_text(request, "X-Authority") {
        Some(issuer_list) => issuer_list.split([';', ',']).collect(),
        None => get_issuer(0).into_iter().chain((1..).map_while(get_issuer)).collect(),
    };
    Some((controller_id, issuers))
}
