//! The stages of concurrent runs, as progress in a sweep's single stage.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::Monitor;

/// Units of a sweep's progress for each run.
pub(super) const RUN_UNITS: u64 = 1000;

pub(super) struct SweepProgress<'a> {
    monitor: &'a dyn Monitor,
    /// An estimate of the stages in a run: one for each controller, the reference policy and the study.
    stage_count: usize,
    /// Runs repeat each other's warnings, so each note is forwarded once.
    notes: Mutex<HashSet<String>>,
}

impl<'a> SweepProgress<'a> {
    pub(super) fn new(monitor: &'a dyn Monitor, controller_count: usize) -> Self {
        Self { monitor, stage_count: controller_count + 2, notes: Mutex::default() }
    }

    pub(super) fn begin_run(&self) -> RunProgress<'_> {
        RunProgress { sweep: self, state: Mutex::default() }
    }
}

pub(super) struct RunProgress<'a> {
    sweep: &'a SweepProgress<'a>,
    state: Mutex<RunState>,
}

#[derive(Default)]
struct RunState {
    stage_total: u64,
    completed_stages: f64,
    reported_units: u64,
}

impl RunProgress<'_> {
    /// Reports the rest of the run's units.
    pub(super) fn finish(self) {
        let state = self.state.into_inner().expect("no holder panics");
        self.sweep.monitor.advance(RUN_UNITS - state.reported_units);
    }
}

impl Monitor for RunProgress<'_> {
    fn begin(&self, _stage: &str, total: u64) {
        self.state.lock().expect("no holder panics").stage_total = total;
    }

    fn advance(&self, units: u64) {
        let mut state = self.state.lock().expect("no holder panics");
        state.completed_stages += units as f64 / state.stage_total.max(1) as f64;
        let fraction = state.completed_stages / self.sweep.stage_count as f64;
        let run_units = ((fraction * RUN_UNITS as f64) as u64).min(RUN_UNITS - 1);
        self.sweep.monitor.advance(run_units - state.reported_units);
        state.reported_units = run_units;
    }

    fn note(&self, message: &str) {
        if self.sweep.notes.lock().expect("no holder panics").insert(message.to_owned()) {
            self.sweep.monitor.note(message);
        }
    }

    fn interrupted(&self) -> bool {
        self.sweep.monitor.interrupted()
    }

    fn set_saving(&self, is_saving: bool) {
        self.sweep.monitor.set_saving(is_saving);
    }
}
