//! The stages of a job in its output directory, each of which can be resumed from a checkpoint.

use std::path::Path;
use std::time::{Duration, Instant};

use rayon::ThreadPool;
use serde::Serialize;
use trimtab_learn::{DivergenceError, Policy, Trainer};
use trimtab_sim::Environment;

use super::checkpoint::Checkpoints;
use super::output::OutputDirectory;
use crate::{Controller, Error, Monitor, Result};

/// The longest time of work that a crash can lose.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Stages<'a> {
    pub(crate) monitor: &'a dyn Monitor,
    pub(crate) output: OutputDirectory,
    pub(crate) checkpoints: Checkpoints,
}

impl<'a> Stages<'a> {
    /// Locks `directory`. `identity` holds all the data that the job's results depend on.
    pub(crate) fn open(
        directory: &Path,
        identity: &[&[u8]],
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let checkpoints = Checkpoints::new(directory, identity);
        Ok(Self { monitor, output: OutputDirectory::open(directory)?, checkpoints })
    }

    /// Calls `step` on `work` until it returns false. Saves `get_state(work)` as the checkpoint of `stage`
    /// periodically, upon interruption and at the end.
    pub(crate) fn run_resumable<W, S: Serialize>(
        &self,
        stage: &str,
        work: &mut W,
        mut step: impl FnMut(&mut W) -> Result<bool>,
        get_state: impl Fn(&W) -> S,
    ) -> Result<()> {
        let mut last_save = Instant::now();
        while step(work)? {
            let is_interrupted = self.monitor.interrupted();
            if is_interrupted || last_save.elapsed() > CHECKPOINT_INTERVAL {
                self.save_checkpoint(stage, || get_state(work))?;
                last_save = Instant::now();
            }
            if is_interrupted {
                return Err(Error::Interrupted);
            }
        }
        self.save_checkpoint(stage, || get_state(work))
    }

    pub(crate) fn save_checkpoint<S: Serialize>(
        &self,
        stage: &str,
        get_state: impl FnOnce() -> S,
    ) -> Result<()> {
        self.monitor.set_saving(true);
        let result = self.checkpoints.save(stage, &get_state());
        self.monitor.set_saving(false);
        result
    }

    /// Trains until the budget is spent, or `should_continue` returns false. Each `attempt` under one `name` has its
    /// own checkpoint. If training diverges, its last good policy is saved through `build_controller`.
    pub(crate) fn train<E: Environment>(
        &self,
        (name, attempt): (&str, u64),
        trainer: &mut Trainer<E>,
        pool: Option<&ThreadPool>,
        should_continue: impl Fn(&mut Trainer<E>) -> bool,
        build_controller: impl Fn(&Policy) -> Controller,
    ) -> Result<()> {
        let stage = format!("{name}-{attempt}");
        if let Some(checkpoint) = self.checkpoints.load(&stage)? {
            trainer.restore(checkpoint);
            self.monitor
                .note(&format!("resuming the training of `{name}` at step {}", trainer.steps()));
        }
        self.monitor.begin(&format!("training {name}"), trainer.total_steps());
        self.monitor.advance(trainer.steps());
        let iterate = |trainer: &mut Trainer<E>| {
            let previous_steps = trainer.steps();
            if previous_steps >= trainer.total_steps() || !should_continue(trainer) {
                return Ok(false);
            }
            if let Err(cause) = trainer.iterate(pool) {
                let path =
                    self.output.path.join(format!("checkpoints/{name}-last-good.safetensors"));
                build_controller(&trainer.extract_policy()).save_monitored(&path, self.monitor)?;
                self.checkpoints.save(&stage, &trainer.create_checkpoint())?;
                let remark = format!("; the policy from before is in {}", path.display());
                return Err(build_divergence_error(name, cause, &remark));
            }
            self.monitor.advance(trainer.steps() - previous_steps);
            Ok(trainer.steps() < trainer.total_steps())
        };
        self.run_resumable(&stage, trainer, iterate, Trainer::create_checkpoint)
    }
}

/// The error for a diverged training of `name`. `remark` is appended to the help.
pub(crate) fn build_divergence_error(name: &str, cause: DivergenceError, remark: &str) -> Error {
    Error::Failed {
        message: format!("the training of `{name}` failed: {cause}"),
        help: format!(
            "lower `learning_rate` under [training], and check that the measurements stay finite{remark}"
        ),
    }
}
