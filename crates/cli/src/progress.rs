//! Progress on standard error: a bar on a terminal, and periodic lines otherwise.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use trimtab::Monitor;

use crate::interrupt;
use crate::output::print_diagnostic;

const TICK_INTERVAL: Duration = Duration::from_millis(250);
/// Without a terminal, the delay before a stage's first progress line.
const FIRST_LINE_DELAY_SECONDS: f64 = 1.0;

/// The stage that is in progress.
struct Stage {
    bar: ProgressBar,
    /// Without a terminal, the elapsed time at which to print the next progress line.
    next_line_seconds: f64,
}

impl Stage {
    fn tick(&mut self) {
        let seconds = self.bar.elapsed().as_secs_f64();
        self.bar.tick();
        if self.bar.is_hidden() && seconds >= self.next_line_seconds {
            self.next_line_seconds = seconds + (seconds / 20.0).clamp(5.0, 60.0);
            let format_percent =
                |total| format!(" {:3.0}%", 100.0 * self.bar.position() as f64 / total as f64);
            self.print_line(&self.bar.length().map_or(" …".to_owned(), format_percent));
        }
    }

    fn is_complete(&self) -> bool {
        Some(self.bar.position()) == self.bar.length()
    }

    fn finish(self) {
        let is_complete = self.is_complete();
        self.bar.finish_and_clear();
        if is_complete {
            self.print_line("");
        }
    }

    fn print_line(&self, suffix: &str) {
        let seconds = self.bar.elapsed().as_secs_f64();
        writeln!(io::stderr(), "{:<32} {seconds:5.1} s{suffix}", self.bar.message()).ok();
    }
}

/// A [`Monitor`] that shows the current stage, and prints a line for each completed stage.
pub(crate) struct Progress {
    stage: Arc<Mutex<Option<Stage>>>,
}

fn lock_stage(stage: &Mutex<Option<Stage>>) -> MutexGuard<'_, Option<Stage>> {
    stage.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Progress {
    /// After this call, a first Ctrl-C makes the job save a checkpoint and stop. A second one exits immediately.
    pub(crate) fn with_checkpoints() -> Self {
        Self::start(true)
    }

    /// After this call, Ctrl-C exits immediately.
    pub(crate) fn without_checkpoints() -> Self {
        Self::start(false)
    }

    fn start(has_checkpoints: bool) -> Self {
        interrupt::install_handler(has_checkpoints);
        let stage = Arc::new(Mutex::new(None));
        let weak_stage = Arc::downgrade(&stage);
        thread::spawn(move || {
            loop {
                thread::sleep(TICK_INTERVAL);
                let Some(stage) = weak_stage.upgrade() else { break };
                lock_stage(&stage).iter_mut().for_each(Stage::tick);
            }
        });
        Self { stage }
    }

    /// Runs `work` as the stage `name`, without checkpoints or a progress count.
    pub(crate) fn run_stage<T>(name: &str, work: impl FnOnce() -> T) -> T {
        let progress = Self::without_checkpoints();
        progress.begin(name, 0);
        work()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        lock_stage(&self.stage).take().into_iter().for_each(Stage::finish);
    }
}

impl Monitor for Progress {
    fn begin(&self, name: &str, total: u64) {
        let (bar, template) = match total {
            0 => (ProgressBar::no_length(), "{msg:<32} {elapsed}"),
            _ => (ProgressBar::new(total), "{msg:<32} {bar:36} {percent:>3}%  {eta} left"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = bar.with_style(style).with_message(name.to_owned());
        let stage = Stage { bar, next_line_seconds: FIRST_LINE_DELAY_SECONDS };
        lock_stage(&self.stage).replace(stage).into_iter().for_each(Stage::finish);
    }

    fn advance(&self, units: u64) {
        lock_stage(&self.stage).iter().for_each(|stage| stage.bar.inc(units));
    }

    fn note(&self, message: &str) {
        let mut stage = lock_stage(&self.stage);
        stage.take_if(|stage| stage.is_complete()).into_iter().for_each(Stage::finish);
        let print_note = || print_diagnostic(&format!("note: {message}"));
        stage.as_ref().map_or_else(print_note, |stage| stage.bar.suspend(print_note));
    }

    fn interrupted(&self) -> bool {
        interrupt::is_interrupted()
    }

    fn set_saving(&self, is_saving: bool) {
        interrupt::set_saving(is_saving);
    }
}
