//! Running long jobs without the GIL, with progress display and Ctrl-C.
//!
//! Python handles signals only on its main thread, so the calling thread must poll for them. The
//! `run_*` functions differ in which thread does the job meanwhile. Their `display` is a
//! `trimtab._progress.Display`, or `None`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use trimtab::{Error, Monitor};
use trimtab_cli::CHECKPOINT_TIMEOUT;

use crate::convert::{Object, to_exception};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The stack size of a main thread, since formulas are parsed recursively.
const STACK_SIZE_BYTES: usize = 8 << 20;

/// Interrupted jobs that are still running, each with the output directory that it has locked.
static DETACHED_JOBS: Mutex<Vec<(PathBuf, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// Runs `job` on the calling thread. The job must call [`Monitor::interrupted`] often, on that thread.
pub(crate) fn run_inline<T: Send>(
    display: &Object,
    job: impl FnOnce(&dyn Monitor) -> trimtab::Result<T> + Send,
) -> PyResult<T> {
    let monitor = PythonMonitor::new(display);
    monitor.finish(display.py().detach(|| job(&monitor)))
}

/// Calls [`run_inline`] with a display that shows the job's notes, but not its progress.
pub(crate) fn run_with_notes<T: Send>(
    py: Python,
    job: impl FnOnce(&dyn Monitor) -> trimtab::Result<T> + Send,
) -> PyResult<T> {
    run_inline(&py.import("trimtab._progress")?.call_method1("Display", (false,))?, job)
}

/// Runs `job` on a scoped thread, while the calling thread polls.
pub(crate) fn run_on_worker<T: Send>(
    display: &Object,
    job: impl FnOnce(&dyn Monitor) -> trimtab::Result<T> + Send,
) -> PyResult<T> {
    run_inline(display, |monitor| {
        thread::scope(|scope| {
            // The channel disconnects when the worker returns or panics.
            let (sender, receiver) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _sender = sender;
                job(monitor)
            });
            while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                monitor.interrupted();
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Like [`run_on_worker`], but Ctrl-C returns even if `job` does not poll: its thread is then detached, and
/// ends at its next poll. A job with an `output_directory` first gets [`CHECKPOINT_TIMEOUT`] to save a checkpoint.
pub(crate) fn run_detachable<T: Send + 'static>(
    display: &Object,
    output_directory: Option<PathBuf>,
    job: impl FnOnce(&dyn Monitor) -> trimtab::Result<T> + Send + 'static,
) -> PyResult<T> {
    let monitor = Arc::new(PythonMonitor::new(display));
    let (sender, receiver) = mpsc::channel();
    let worker_monitor = Arc::clone(&monitor);
    let worker_directory = output_directory.clone();
    let worker = thread::Builder::new().stack_size(STACK_SIZE_BYTES).spawn(move || {
        if let Some(directory) = worker_directory {
            join_detached_jobs(&directory);
        }
        sender.send(job(&*worker_monitor)).ok();
    })?;
    let timeout = if output_directory.is_some() { CHECKPOINT_TIMEOUT } else { Duration::ZERO };
    let monitor = &*monitor;
    monitor.finish(display.py().detach(move || {
        let mut interrupted_at = None;
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(worker.join().expect_err("the worker panicked"))
                }
            }
            if monitor.interrupted()
                && interrupted_at.get_or_insert_with(Instant::now).elapsed() >= timeout
                && monitor.active_save_count.load(Relaxed) == 0
            {
                lock(&DETACHED_JOBS).extend(output_directory.map(|directory| (directory, worker)));
                return Err(Error::Interrupted);
            }
        }
    }))
}

/// Calls [`run_detachable`] without a display or an output directory.
pub(crate) fn run_silently<T: Send + 'static>(
    py: Python,
    job: impl FnOnce(&dyn Monitor) -> trimtab::Result<T> + Send + 'static,
) -> PyResult<T> {
    run_detachable(py.None().bind(py), None, job)
}

/// Waits until no detached job has the lock on `directory`.
fn join_detached_jobs(directory: &Path) {
    let jobs: Vec<_> =
        lock(&DETACHED_JOBS).extract_if(.., |(locked, _)| locked == directory).collect();
    for (_, worker) in jobs {
        worker.join().ok();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A call of [`Monitor`] that has not reached the display yet.
enum Event {
    Begin { stage: String, total: u64 },
    Advance { units: u64 },
    Note { message: String },
}

/// Queues events from any thread, and passes them to Python on the calling thread.
struct PythonMonitor {
    display: Py<PyAny>,
    calling_thread: ThreadId,
    /// Units of work since the last queued event.
    unreported_units: AtomicU64,
    is_interrupted: AtomicBool,
    /// The number of checkpoint writes in progress.
    active_save_count: AtomicUsize,
    state: Mutex<PollState>,
}

struct PollState {
    events: Vec<Event>,
    last_poll: Instant,
    /// The first exception from a signal handler or from the display.
    exception: Option<PyErr>,
}

impl PythonMonitor {
    fn new(display: &Object) -> Self {
        let state = PollState { events: Vec::new(), last_poll: Instant::now(), exception: None };
        Self {
            display: display.clone().unbind(),
            calling_thread: thread::current().id(),
            unreported_units: 0.into(),
            is_interrupted: false.into(),
            active_save_count: 0.into(),
            state: Mutex::new(state),
        }
    }

    /// Shows the remaining events. An exception from a signal or from the display takes precedence over `result`.
    fn finish<T>(&self, result: trimtab::Result<T>) -> PyResult<T> {
        self.poll();
        let exception = lock(&self.state).exception.take();
        exception.map_or(result.map_err(to_exception), Err)
    }

    /// Queues the unreported units, and then `event`.
    fn queue_event(&self, event: Option<Event>) {
        let advance = Event::Advance { units: self.unreported_units.swap(0, Relaxed) };
        lock(&self.state).events.extend([advance].into_iter().chain(event));
    }

    /// Runs Python's signal handlers, and shows the queued events.
    fn poll(&self) {
        self.queue_event(None);
        let events = std::mem::take(&mut lock(&self.state).events);
        let result = Python::attach(|py| {
            py.check_signals()?;
            show_events(self.display.bind(py), events)
        });
        self.is_interrupted.fetch_or(result.is_err(), Relaxed);
        let mut state = lock(&self.state);
        state.exception = state.exception.take().or(result.err());
        state.last_poll = Instant::now();
    }
}

fn show_events(display: &Object, events: Vec<Event>) -> PyResult<()> {
    if display.is_none() {
        return Ok(());
    }
    for event in events {
        match event {
            Event::Begin { stage, total } => display.call_method1("begin", (stage, total)),
            Event::Advance { units } => display.call_method1("advance", (units,)),
            Event::Note { message } => display.call_method1("note", (message,)),
        }?;
    }
    Ok(())
}

impl Monitor for PythonMonitor {
    fn begin(&self, stage: &str, total: u64) {
        self.queue_event(Some(Event::Begin { stage: stage.to_owned(), total }));
    }

    fn advance(&self, units: u64) {
        self.unreported_units.fetch_add(units, Relaxed);
    }

    fn note(&self, message: &str) {
        self.queue_event(Some(Event::Note { message: message.to_owned() }));
    }

    fn interrupted(&self) -> bool {
        if thread::current().id() == self.calling_thread
            && lock(&self.state).last_poll.elapsed() >= POLL_INTERVAL
        {
            self.poll();
        }
        self.is_interrupted.load(Relaxed)
    }

    fn set_saving(&self, is_saving: bool) {
        match is_saving {
            true => self.active_save_count.fetch_add(1, Relaxed),
            false => self.active_save_count.fetch_sub(1, Relaxed),
        };
    }
}
