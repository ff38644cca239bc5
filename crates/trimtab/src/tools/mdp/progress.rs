//! Progress reporting for a method whose run time ranges from microseconds to minutes.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Monitor;

const DELAY: Duration = Duration::from_millis(500);

/// A stage that is reported to the monitor only if it lasts longer than [`DELAY`].
pub(super) struct DelayedStage<'a> {
    monitor: &'a dyn Monitor,
    name: String,
    total: u64,
    completed: AtomicU64,
    start_time: Instant,
    begun: Once,
}

impl<'a> DelayedStage<'a> {
    pub(super) fn new(monitor: &'a dyn Monitor, name: String, total: u64) -> Self {
        let start_time = Instant::now();
        let begun = Once::new();
        Self { monitor, name, total, completed: 0.into(), start_time, begun }
    }

    /// Starts reporting if the delay has passed. Returns whether the job is interrupted.
    pub(super) fn poll(&self) -> bool {
        self.begin_if_due();
        self.monitor.interrupted()
    }

    pub(super) fn advance(&self, units: u64) {
        self.begin_if_due();
        let units = units.min(self.total - self.completed.load(Relaxed));
        self.completed.fetch_add(units, Relaxed);
        if self.begun.is_completed() {
            self.monitor.advance(units);
        }
    }

    pub(super) fn finish(&self) {
        self.advance(self.total);
    }

    fn begin_if_due(&self) {
        if !self.begun.is_completed() && self.start_time.elapsed() >= DELAY {
            self.begun.call_once(|| {
                self.monitor.begin(&self.name, self.total);
                self.monitor.advance(self.completed.load(Relaxed));
            });
        }
    }
}
