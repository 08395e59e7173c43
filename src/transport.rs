//! The TLS provider and the outbound HTTP settings, which the server and `client` share.

use anyhow::{Context, Result};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Client, redirect};
use rustls::crypto::CryptoProvider;
use std::sync::Arc;
use std::time::Duration;
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Applies to each read and not to the entire request, so that a large download can complete.
pub const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(60);
/// Shorter than servers' keep-alive timeouts, so that no connection is closed during a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Installs the process-wide rustls provider. Must be called before any TLS configuration is built.
pub fn install_crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let provider = rustls::crypto::ring::default_provider();
    // An error means that a provider is already installed.
    let _ = provider.clone().install_default();
    Arc::new(provider)
}

/// Builds a client for requests to the origin of `url`. It follows no redirects, and uses the
/// environment's proxy unless the host is a loopback address.
pub fn build_client(url: &Url, read_timeout: Duration) -> Result<Client> {
    install_crypto_provider();
    let accept = HeaderValue::from_static("application/hal+json, application/json, */*;q=0.1");
    let mut builder = Client::builder()
        .user_agent(concat!("harrier/", env!("CARGO_PKG_VERSION")))
        .default_headers(HeaderMap::from_iter([(ACCEPT, accept)]))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(read_timeout)
        .pool_idle_timeout(IDLE_TIMEOUT);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Load no root certificates, so that plain HTTP works on a host that has none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().context("cannot set up the HTTP client")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
