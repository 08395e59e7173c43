//! Unix signal handlers.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Handlers for SIGTERM and SIGINT. Once registered, neither signal terminates the process.
pub struct ShutdownSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl ShutdownSignals {
    pub fn register_handlers() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn wait_for_signal(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// A handler for SIGHUP. Once registered, the signal does not terminate the process.
pub struct HangupSignal(Signal);

impl HangupSignal {
    pub fn register_handler() -> std::io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }

    pub fn spawn_listener(mut self, callback: impl Fn() + Send + 'static) {
        tokio::spawn(async move {
            while self.0.recv().await.is_some() {
                callback();
            }
        });
    }
}

/// Handles SIGXFSZ, so that a write beyond `ulimit -f` fails instead of terminating the process.
pub fn ignore_file_size_signal() -> std::io::Result<()> {
    signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)
}
