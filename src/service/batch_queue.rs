//! Groups concurrent requests into batches. A worker does not wait for a batch to fill: it takes
//! the jobs that were queued while it was busy, so the batch size grows with the load.

use super::{App, Error, Result, UnavailableKind};
use anyhow::anyhow;
use parking_lot::{Mutex, MutexGuard};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::oneshot;

const QUEUE_CAPACITY: usize = 16_384;
const MAX_BATCH_SIZE: usize = 500;

pub type Reply<T> = oneshot::Sender<Result<T>>;

#[derive(Clone, Copy)]
pub struct WorkerConfig {
    pub count: usize,
    /// Maximum time a worker waits for the running batch before starting a concurrent one.
    pub batch_wait_timeout: Duration,
}

pub struct BatchQueue<Job>(SyncSender<Job>);

impl<Job: Send + 'static> BatchQueue<Job> {
    /// Spawns `count` worker threads that call `process_batch`. They exit when the queue is
    /// dropped.
    pub fn spawn_workers(
        name: &str,
        WorkerConfig { count, batch_wait_timeout }: WorkerConfig,
        app: &Weak<App>,
        process_batch: fn(&App, Vec<Job>),
    ) -> Self {
        let (sender, receiver) = sync_channel(QUEUE_CAPACITY);
        let batch_receiver =
            Arc::new(BatchReceiver { receiver: Mutex::new(receiver), batch_lock: Mutex::new(()) });
        for _ in 0..count {
            let (app, batch_receiver) = (app.clone(), Arc::clone(&batch_receiver));
            let run_worker = move || {
                while let Some(((batch, _guard), app)) =
                    batch_receiver.receive_batch(batch_wait_timeout).zip(app.upgrade())
                {
                    // A panic drops the reply channels, which fails only this batch's requests.
                    drop(catch_unwind(AssertUnwindSafe(|| process_batch(&app, batch))));
                }
            };
            std::thread::Builder::new()
                .name(name.to_owned())
                .spawn(run_worker)
                .expect("a thread can be started");
        }
        Self(sender)
    }

    pub async fn submit_job<T>(&self, create_job: impl FnOnce(Reply<T>) -> Job) -> Result<T> {
        let (reply, reply_receiver) = oneshot::channel();
        self.0.try_send(create_job(reply)).map_err(|_| {
            Error::new_unavailable(UnavailableKind::Overload, anyhow!("the request queue is full"))
        })?;
        reply_receiver.await.map_err(|_| Error::new_internal(anyhow!("a batch panicked")))?
    }
}

struct BatchReceiver<Job> {
    receiver: Mutex<Receiver<Job>>,
    batch_lock: Mutex<()>,
}

impl<Job> BatchReceiver<Job> {
    fn receive_batch(
        &self,
        batch_wait_timeout: Duration,
    ) -> Option<(Vec<Job>, Option<MutexGuard<'_, ()>>)> {
        let receiver = self.receiver.lock();
        let first = receiver.recv().ok()?;
        let guard = self.batch_lock.try_lock_for(batch_wait_timeout);
        Some(([first].into_iter().chain(receiver.try_iter()).take(MAX_BATCH_SIZE).collect(), guard))
    }
}

/// Sends `result` through `reply`, or discards it if the receiver has been dropped.
pub fn send_reply<T>(reply: Reply<T>, result: Result<T>) {
    drop(reply.send(result));
}
