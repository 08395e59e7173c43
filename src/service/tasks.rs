//! The state that services share with this node's background tasks.

use super::{App, Error, Result, UnavailableKind};
use anyhow::anyhow;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::Thread;

#[derive(Default)]
pub struct TaskRegistry {
    change_listeners: Mutex<Vec<Thread>>,
    change_count: AtomicU64,
    exited_tasks: Mutex<Vec<&'static str>>,
}

impl TaskRegistry {
    /// Unparks `thread` after each change that a user makes on this node.
    pub fn wake_on_changes(&self, thread: Thread) {
        self.change_listeners.lock().push(thread);
    }

    /// The number of changes that users have made on this node.
    pub fn get_change_count(&self) -> u64 {
        self.change_count.load(Ordering::SeqCst)
    }

    pub(super) fn notify_change(&self) {
        self.change_count.fetch_add(1, Ordering::SeqCst);
        self.change_listeners.lock().iter().for_each(Thread::unpark);
    }

    /// Fails if a task's thread has exited. A task that returns errors counts as running, because
    /// stored data may be the cause, and all nodes would then fail readiness simultaneously.
    pub(super) fn ensure_tasks_running(&self) -> Result<()> {
        self.exited_tasks.lock().first().map_or(Ok(()), |name| {
            Err(Error::new_unavailable(
                UnavailableKind::BackgroundTask,
                anyhow!("the task {name} has exited"),
            ))
        })
    }
}

/// Owned by a task's thread. Dropping it makes the readiness check fail.
pub struct TaskGuard {
    app: Arc<App>,
    name: &'static str,
}

impl TaskGuard {
    pub fn new(app: &Arc<App>, name: &'static str) -> Self {
        Self { app: Arc::clone(app), name }
    }

    pub fn get_app(&self) -> &App {
        &self.app
    }
}

impl Drop for TaskGuard {
    fn drop(&mut self) {
        self.app.tasks.exited_tasks.lock().push(self.name);
    }
}
