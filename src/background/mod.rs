//! Background tasks. Their state is in the database, so any node can run them and a crash loses
//! no work.

mod rollouts;
mod runner;
mod webhooks;

use crate::service::catalog::retention;
use crate::service::tasks::TaskGuard;
use crate::service::{
    App, Result, action_cleanup, action_sources, clock, idempotency, status_counters, timeouts,
};
use rollouts::RolloutScheduler;
use std::io;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

pub use runner::TaskRunner;

/// Runs one bounded iteration of a task, and returns whether more work is pending.
type TaskPass = fn(&App) -> Result<bool>;

const ROLLOUT_INTERVAL_MILLIS: u64 = 250;

/// The name, interval in milliseconds and pass function of each stateless task.
const TASKS: &[(&str, u64, TaskPass)] = &[
    ("intake", 250, action_sources::target_matching::process_changed_targets),
    ("checkpoints", 250, App::checkpoint_database),
    ("timeouts", 500, timeouts::process_due_timeouts),
    ("sightings", 1000, |app| app.flush_last_seen().map(|()| false)),
    ("webhooks", 1000, webhooks::deliver_due_messages),
    ("expiry", 1000, action_cleanup::delete_expired_actions),
    ("tallies", 2000, |app| status_counters::compact_counters(app).map(|()| false)),
    ("retention", 5000, |app| retention::remove_expired_files(app).map(|()| false)),
    ("clock", 5000, |app| clock::sync_clock_with_database(app).map(|()| false)),
    ("clean-up", 3_600_000, |app| idempotency::delete_expired_keys(app).map(|()| false)),
    ("recount", 86_400_000, |app| status_counters::reconcile_counters(app).map(|()| false)),
];

pub fn start_tasks(app: &Arc<App>) -> io::Result<TaskRunner> {
    let mut runner = TaskRunner::default();
    let mut scheduler = RolloutScheduler::default();
    let advance_rollouts = move |app: &App| scheduler.run_pass(app);
    let thread =
        spawn_task(&mut runner, app, "rollouts", ROLLOUT_INTERVAL_MILLIS, advance_rollouts)?;
    app.tasks.wake_on_changes(thread);
    for &(name, interval_millis, pass) in TASKS {
        spawn_task(&mut runner, app, name, interval_millis, pass)?;
    }
    Ok(runner)
}

/// Runs the tasks on the calling thread until none has work left, for an `app` with a mock clock.
/// Skips the tasks whose interval exceeds `max_interval`.
pub fn run_tasks_until_idle(app: &App, max_interval: Duration) -> Result<()> {
    let mut scheduler = RolloutScheduler::default();
    let mut idle_round_count = 0;
    // A pass reports only its own pending work, so a second round runs what it left for others.
    while idle_round_count < 2 {
        let mut has_more_work = false;
        for &(_, interval_millis, run_pass) in TASKS {
            if Duration::from_millis(interval_millis) <= max_interval {
                has_more_work |= run_pass(app)?;
            }
        }
        has_more_work |= scheduler.run_pass(app)?;
        idle_round_count = if has_more_work { 0 } else { idle_round_count + 1 };
    }
    Ok(())
}

fn spawn_task(
    runner: &mut TaskRunner,
    app: &Arc<App>,
    name: &'static str,
    interval_millis: u64,
    mut run_pass: impl FnMut(&App) -> Result<bool> + Send + 'static,
) -> io::Result<Thread> {
    let guard = TaskGuard::new(app, name);
    runner
        .spawn_task(name, Duration::from_millis(interval_millis), move || run_pass(guard.get_app()))
}
