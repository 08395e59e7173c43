//! Server startup and shutdown, shared by `harrier serve` and `harrier demo`.

use super::server_args::ServerArgs;
use crate::background;
use crate::http::{self, AppState, Capacity, Certificate};
use crate::service::auth;
use actix_web::dev::Server;
use actix_web::web::Data;
use anyhow::{Context, Result};
use futures_util::future::{join_all, try_join_all};
use socket2::SockRef;
use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

/// The TCP listen backlog, sized for a fleet whose devices all reconnect simultaneously.
const LISTEN_BACKLOG: i32 = 4096;
/// Used if the number of CPUs cannot be determined.
const DEFAULT_WORKER_COUNT: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// A server that has bound its ports and opened its storage but does not handle requests yet.
pub struct Node {
    /// The base URL, such as `http://127.0.0.1:8080`.
    pub url: String,
    pub metrics_url: Option<String>,
    pub certificate: Option<Arc<Certificate>>,
    state: Data<AppState>,
    listener: TcpListener,
    metrics_listener: Option<TcpListener>,
    _lock_file: Option<File>,
}

impl Node {
    pub fn open(args: &ServerArgs) -> Result<Self> {
        let tls_paths = args.tls_cert.as_ref().zip(args.tls_key.as_ref());
        let certificate =
            tls_paths.map(|(chain, key)| Certificate::load(chain, key)).transpose()?;
        let scheme = if certificate.is_some() { "https" } else { "http" };
        let listener = bind_listener(args.listen)?;
        let metrics_listener = args.metrics_listen.map(bind_listener).transpose()?;
        let worker_count = available_parallelism().unwrap_or(DEFAULT_WORKER_COUNT);
        let capacity = Capacity::new(raise_open_file_limit()?, worker_count);
        let (app, lock_file) = args.storage.open_app_for_server(capacity.max_downloads)?;
        let metrics_address = metrics_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        Ok(Self {
            url: format!("{scheme}://{}", listener.local_addr()?),
            certificate: certificate.map(Arc::new),
            metrics_url: metrics_address.map(|address| format!("http://{address}/metrics")),
            state: Data::new(AppState {
                app,
                trusted_proxies: args.trusted_proxies.clone(),
                public_url: args.public_url.clone(),
                download_url: args.download_url.clone(),
                max_artifact_size: args.max_artifact_size,
                client_timeout: Duration::from_secs(args.client_timeout),
                capacity,
            }),
            listener,
            metrics_listener,
            _lock_file: lock_file,
        })
    }

    pub fn get_max_downloads(&self) -> usize {
        self.state.capacity.max_downloads
    }

    /// Creates the initial admin user. Returns `false` and changes nothing if the user exists.
    pub fn create_first_user(&self, password: &str) -> Result<bool> {
        Ok(auth::tenants::initialise_default_tenant(&self.state.app, password)?)
    }

    /// Serves requests until `future` completes, then shuts down gracefully and returns its output.
    pub async fn serve_until_complete<T>(self, future: impl Future<Output = T>) -> Result<T> {
        let app = Arc::clone(&self.state.app);
        let tasks = background::start_tasks(&app)?;
        let mut servers =
            vec![http::start_server(self.state.clone(), self.listener, self.certificate)?];
        if let Some(listener) = self.metrics_listener {
            servers.push(http::start_metrics_server(self.state, listener)?);
        }
        let handles: Vec<_> = servers.iter().map(Server::handle).collect();
        let run_then_shut_down = async {
            let result = future.await;
            join_all(handles.iter().map(|server| server.stop(true))).await;
            Ok(result)
        };
        let serve_result = tokio::try_join!(try_join_all(servers), run_then_shut_down);
        tasks.stop();
        if let Err(error) = app.flush_last_seen() {
            tracing::warn!(
                error = format!("{error:#}"),
                "cannot save the buffered last-seen times"
            );
        }
        Ok(serve_result?.1)
    }
}

/// Raises the soft limit to the hard limit, and returns the limit in effect.
fn raise_open_file_limit() -> Result<u64> {
    let limit = rlimit::increase_nofile_limit(u64::MAX).or_else(|error| {
        tracing::warn!(%error, "cannot raise the soft limit on open files");
        rlimit::Resource::NOFILE.get_soft()
    });
    limit.context("cannot read the limit on open files")
}

fn bind_listener(address: SocketAddr) -> Result<TcpListener> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    SockRef::from(&listener).listen(LISTEN_BACKLOG)?;
    Ok(listener)
}
