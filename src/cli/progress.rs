//! Progress output on standard error: a progress bar on a terminal, otherwise periodic lines.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

pub const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// A progress bar that is cleared from the terminal when dropped.
pub struct Progress {
    bar: ProgressBar,
    last_line_at: Instant,
}

impl Progress {
    pub fn new(total: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:50.green/dim} {elapsed}\n{msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, last_line_at: Instant::now() }
    }

    /// Sets the bar's `position` and `summary`. `details` is displayed only on a terminal.
    pub fn update_status(&mut self, position: u64, summary: &str, details: &str) {
        self.bar.set_position(position);
        self.bar.set_message(format!("{summary}\n{details}"));
        if self.bar.is_hidden() && self.last_line_at.elapsed() >= LINE_INTERVAL {
            self.print_line(summary);
            self.last_line_at = Instant::now();
        }
    }

    /// Awaits `future`, calling `redraw` every [`REDRAW_INTERVAL`] until it completes.
    pub async fn track_future<T>(
        mut self,
        future: impl Future<Output = T>,
        mut redraw: impl FnMut(&mut Self),
    ) -> T {
        let mut future = std::pin::pin!(future);
        loop {
            match tokio::time::timeout(REDRAW_INTERVAL, &mut future).await {
                Ok(result) => return result,
                Err(_) => redraw(&mut self),
            }
        }
    }

    /// Prints `line` above the progress bar, prefixed with the elapsed seconds.
    pub fn print_line(&self, line: &str) {
        let seconds = self.bar.elapsed().as_secs();
        // Ignore write errors: a closed standard error must not abort the command.
        let _ = self.bar.suspend(|| writeln!(stderr(), "{seconds:>4} s  {line}"));
    }
}
