//! The HTTP interfaces. Each handler parses the request, calls a service and renders the response.

mod auto_confirm;
mod body;
mod body_timeout;
mod capacity;
mod cdn;
mod console;
mod content_negotiation;
mod ddi;
mod download;
mod errors;
mod links;
mod mgmt;
mod monitoring;
pub mod openapi;
mod proxy_headers;
mod request_context;
mod route_registry;
mod state;
mod tls;
mod upload;

use actix_web::HttpServer;
use actix_web::dev::Server;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data, ServiceConfig};
use route_registry::RouteRegistry;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

pub use capacity::Capacity;
pub use cdn::DownloadTemplate;
pub use mgmt::{ACTION_TYPE_ALIAS, ROLLOUT_KEYS};
pub use state::AppState;
pub use tls::Certificate;

/// Grace period for in-flight requests at shutdown. Interrupted downloads can resume with `Range`.
const SHUTDOWN_TIMEOUT_SECONDS: u64 = 5;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(ddi::build_scope()).service(mgmt::build_scope());
    monitoring::register_routes(&mut RouteRegistry::Server(config));
    console::register_routes(config);
}

pub fn start_server(
    state: Data<AppState>,
    listener: TcpListener,
    tls: Option<Arc<Certificate>>,
) -> io::Result<Server> {
    let (timeout, capacity) = (state.client_timeout, state.capacity);
    body_timeout::set_send_timeout(&listener, timeout)?;
    let server = HttpServer::new(move || {
        actix_web::App::new()
            .app_data(state.clone())
            .app_data(web::PathConfig::default().error_handler(errors::handle_path_error))
            .app_data(web::QueryConfig::default().error_handler(errors::handle_query_error))
            .configure(register_routes)
            .default_service(web::to(errors::handle_unmatched_route))
            .wrap(from_fn(body_timeout::enforce_receive_timeout))
            .wrap(from_fn(monitoring::observe_request))
    });
    let server =
        server.client_request_timeout(timeout).tls_handshake_timeout(timeout).tcp_nodelay(true);
    let server =
        server.workers(capacity.worker_count).max_connections(capacity.max_connections_per_worker);
    let server = server.shutdown_timeout(SHUTDOWN_TIMEOUT_SECONDS).disable_signals();
    let bound_server = match tls {
        Some(certificate) => server.listen_rustls_0_23(
            listener,
            certificate.build_server_config().map_err(io::Error::other)?,
        ),
        None => server.listen(listener),
    };
    Ok(bound_server?.run())
}

/// Starts a server that serves only `/metrics`, without authentication.
pub fn start_metrics_server(state: Data<AppState>, listener: TcpListener) -> io::Result<Server> {
    let server = HttpServer::new(move || {
        actix_web::App::new()
            .app_data(state.clone())
            .route("/metrics", web::get().to(monitoring::render_metrics))
    });
    Ok(server
        .workers(1)
        .shutdown_timeout(SHUTDOWN_TIMEOUT_SECONDS)
        .disable_signals()
        .listen(listener)?
        .run())
}
