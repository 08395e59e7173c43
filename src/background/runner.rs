//! Runs each task on its own thread, and retries it with backoff after an error or a panic.

use crate::domain::ids::ActionId;
use crate::domain::retry::backoff::{BackoffType, DelayPolicy, Jitter};
use crate::service::{Error, Result};
use anyhow::anyhow;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

const ERROR_BACKOFF: DelayPolicy = DelayPolicy {
    backoff_type: BackoffType::Exponential,
    initial_delay_seconds: 1,
    max_delay_seconds: 30,
    multiplier: 2.0,
    jitter: Jitter::Equal,
};

#[derive(Default)]
pub struct TaskRunner {
    threads: Vec<JoinHandle<()>>,
    is_stopping: Arc<AtomicBool>,
}

impl TaskRunner {
    /// Calls `run_pass` every `interval`, and again immediately if it returns `true`. Unparking
    /// the returned thread ends the current wait.
    pub fn spawn_task(
        &mut self,
        name: &'static str,
        interval: Duration,
        run_pass: impl FnMut() -> Result<bool> + Send + 'static,
    ) -> io::Result<Thread> {
        let is_stopping = Arc::clone(&self.is_stopping);
        let handle = thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || run_task(name, interval, &is_stopping, run_pass))?;
        let thread = handle.thread().clone();
        self.threads.push(handle);
        Ok(thread)
    }

    /// Ends every wait immediately, and waits for the running passes to finish.
    pub fn stop(self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn run_task(
    name: &'static str,
    interval: Duration,
    is_stopping: &AtomicBool,
    mut run_pass: impl FnMut() -> Result<bool>,
) {
    let _span = tracing::error_span!("background", task = name).entered();
    let mut failure_count = 0;
    while !is_stopping.load(Ordering::SeqCst) {
        let result = catch_panic(&mut run_pass);
        failure_count = if result.is_ok() { 0 } else { failure_count + 1 };
        let delay = match result {
            Ok(true) => continue,
            Ok(false) => interval,
            Err(error) => {
                tracing::error!(
                    task = name,
                    error = format!("{error:#}"),
                    "a background pass failed"
                );
                sample_backoff_delay(failure_count)
            }
        };
        // The pass may have consumed the unpark token that `stop` sent.
        if !is_stopping.load(Ordering::SeqCst) {
            thread::park_timeout(delay);
        }
    }
}

/// Converts a panic into an error. The panic hook has already printed the message and location.
pub(super) fn catch_panic<T>(operation: impl FnOnce() -> Result<T>) -> Result<T> {
    // A pass keeps its state in the database, where an unfinished transaction is rolled back.
    catch_unwind(AssertUnwindSafe(operation))
        .unwrap_or_else(|_| Err(Error::new_internal(anyhow!("the task panicked"))))
}

/// Returns a jittered delay for `failure_count`, so that nodes that lose the database connection
/// simultaneously do not retry simultaneously.
pub(super) fn sample_backoff_delay(failure_count: u32) -> Duration {
    ERROR_BACKOFF.compute_delay(ActionId(rand::random()), failure_count).to_std()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    #[test]
    fn task_runs_again_after_panic() {
        let (sender, receiver) = mpsc::channel();
        let mut pass_count = 0;
        let run_pass = move || {
            pass_count += 1;
            assert!(pass_count > 1, "the first pass panics");
            sender.send(pass_count).unwrap();
            Ok(false)
        };
        let mut runner = TaskRunner::default();

        runner.spawn_task("test", Duration::from_secs(3600), run_pass).unwrap().unpark();

        assert_eq!(receiver.recv(), Ok(2));
        runner.stop();
    }
}
