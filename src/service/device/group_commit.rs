//! Applies the changes of concurrent device requests in one transaction.

use crate::domain::audit::DEVICE_USERNAME;
use crate::service::batch_queue::{Reply, send_reply};
use crate::service::unit_of_work::{TargetHandle, UnitOfWork};
use crate::service::{App, Error, Result};
use crate::store::targets::aggregate::LoadOptions;

pub trait UpdateJob: Send {
    fn load_options(&self) -> LoadOptions;

    /// Runs the job and stores its result until the commit. A domain error is stored as the result
    /// and does not fail the batch.
    fn run(&mut self, unit_of_work: &mut UnitOfWork<'_>) -> Result<()>;

    fn send_result(self: Box<Self>, commit_result: Result<()>);
}

struct PendingUpdate<T, Work> {
    load_options: LoadOptions,
    operation: Work,
    /// `None` until the job has run.
    result: Option<Result<T>>,
    reply: Reply<T>,
}

pub fn create_job<T: Send + 'static>(
    load_options: LoadOptions,
    operation: impl Fn(TargetHandle<'_, '_>) -> Result<T> + Send + 'static,
    reply: Reply<T>,
) -> Box<dyn UpdateJob> {
    Box::new(PendingUpdate { load_options, operation, result: None, reply })
}

impl<T: Send, Work: Fn(TargetHandle<'_, '_>) -> Result<T> + Send> UpdateJob
    for PendingUpdate<T, Work>
{
    fn load_options(&self) -> LoadOptions {
        self.load_options
    }

    fn run(&mut self, unit_of_work: &mut UnitOfWork<'_>) -> Result<()> {
        let result = unit_of_work
            .get_target(self.load_options.target, DEVICE_USERNAME)
            .and_then(&self.operation);
        match self.result.insert(result) {
            Ok(_) | Err(Error::Domain(_)) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }

    fn send_result(self: Box<Self>, commit_result: Result<()>) {
        let Self { reply, result, .. } = *self;
        send_reply(reply, commit_result.and_then(|()| result.expect("a committed job has run")));
    }
}

pub fn apply_jobs(app: &App, mut jobs: Vec<Box<dyn UpdateJob>>) {
    let load_options: Vec<LoadOptions> = jobs.iter().map(|job| job.load_options()).collect();
    let commit_result = app.begin_unaudited().run(|tx| {
        tx.run_unit_of_work(&load_options, |unit_of_work| {
            jobs.iter_mut().try_for_each(|job| job.run(unit_of_work))
        })
    });
    match commit_result {
        // Replay the jobs individually, so that one faulty request does not fail the others.
        Err(Error::Internal(_) | Error::Domain(_)) if jobs.len() > 1 => {
            jobs.into_iter().for_each(|job| apply_jobs(app, vec![job]));
        }
        _ => jobs.into_iter().for_each(|job| job.send_result(commit_result.clone())),
    }
}
