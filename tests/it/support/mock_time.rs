//! The mock clock of a server, and the background tasks that run when it advances.

use super::Database;
use diesel::connection::SimpleConnection;
use harrier::background::run_tasks_until_idle;
use harrier::domain::time::{Duration, SECOND, Timestamp};
use harrier::service::{App, Clock};
use harrier::store::Conn;
use std::cell::RefCell;
use std::sync::{Arc, Mutex, Weak};

/// Tasks with at most this interval run on every advance. The others run only on an advance of
/// at least their interval, so that the daily recount cannot hide a wrong counter.
const FREQUENT_TASK_INTERVAL: Duration = Duration::from_secs(5);

thread_local! {
    /// The mock time of the test that runs on this thread.
    static CURRENT: RefCell<Weak<MockTime>> = const { RefCell::new(Weak::new()) };
}

pub struct MockTime {
    clock: Clock,
    app: Weak<App>,
    database: Arc<Database>,
    /// Opened on first use, and then reused for every advance.
    connection: Mutex<Option<Conn>>,
}

impl MockTime {
    /// Makes `clock` the time source of `wait_until` and `get_epoch_millis` on this thread, until
    /// the returned value is dropped.
    pub fn install(clock: Clock, app: &Arc<App>, database: &Arc<Database>) -> Arc<Self> {
        let mock_time = Arc::new(Self {
            clock,
            app: Arc::downgrade(app),
            database: Arc::clone(database),
            connection: Mutex::default(),
        });
        CURRENT.set(Arc::downgrade(&mock_time));
        mock_time
    }

    pub fn get_current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Weak::upgrade)
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Runs the background tasks, advances the clock in one step, and runs them again.
    pub fn advance(&self, duration: Duration) {
        assert!(duration >= Duration::ZERO, "cannot advance the clock by {duration:?}");
        self.run_tasks(Duration::ZERO);
        if duration > SECOND {
            // Substitutes for the skipped heartbeats, whose absence would count as an outage.
            let (last_heartbeat, end) = (self.now() - SECOND, self.now() + duration);
            let sql =
                format!("UPDATE uptime SET ended_at = {end} WHERE ended_at >= {last_heartbeat}");
            let mut connection = self.connection.lock().unwrap();
            connection
                .get_or_insert_with(|| self.database.open_connection())
                .batch_execute(&sql)
                .unwrap();
        }
        if duration > Duration::ZERO {
            self.clock.advance(duration);
            self.run_tasks(duration);
        }
    }

    fn run_tasks(&self, elapsed: Duration) {
        let app = self.app.upgrade().expect("the server is running");
        run_tasks_until_idle(&app, elapsed.max(FREQUENT_TASK_INTERVAL).to_std()).unwrap();
    }
}
