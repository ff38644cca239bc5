//! A study on the equations of a scenario, in parallel on this machine or on a cluster.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trimtab_sim::{Conditions, Simulator, Trace};
use trimtab_support::check_interrupted;

use super::cell::EpisodeStatistics;
use super::verdict::TARGET_SUCCESS_RATE;
use super::{create_simulator, derive_study_seed, envelope};
use crate::job::cluster::{Bytes, JobKind, decode, distribute, encode};
use crate::{
    Case, Cell, Cluster, Controller, Error, FaultSweep, Monitor, NamedController, Result, Results,
    Scenario, Silent,
};

/// The number of episodes of a program in one chunk of work. It is fixed, so that sums do not depend on the threads.
const EPISODES_PER_CHUNK: u64 = 2000;
const CHUNKS_PER_SHARD: u64 = 16;
/// Each point of the sweep gets the episodes of a case divided by this.
const SWEEP_EPISODE_DIVISOR: u64 = 4;

pub(crate) struct SimulatedStudy<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) controllers: Vec<NamedController>,
    pub(super) cases: Vec<Case>,
    /// Whether success is also measured against the size of the fault.
    pub(super) has_sweep: bool,
    seed: u64,
    episode_count: u64,
    /// The healthy plant, from which regret is measured.
    baseline: Simulator,
}

/// One controller in one case.
struct PlannedCell<'a> {
    case: Case,
    controller: &'a NamedController,
    episode_count: u64,
}

impl PlannedCell<'_> {
    /// A controller that is not a program gains nothing from SIMD lanes, so each episode is a chunk.
    fn get_chunk_size(&self) -> u64 {
        self.controller.as_program().map_or(1, |_| EPISODES_PER_CHUNK)
    }

    fn count_chunks(&self) -> u64 {
        self.episode_count.div_ceil(self.get_chunk_size())
    }

    fn get_episodes(&self, chunks: Range<u64>) -> Range<u64> {
        let size = self.get_chunk_size();
        chunks.start * size..self.episode_count.min(chunks.end * size)
    }
}

impl<'a> SimulatedStudy<'a> {
    /// A study of every case, with the sweep.
    ///
    /// # Errors
    /// If a controller does not fit the scenario.
    pub(crate) fn new(
        scenario: &'a Scenario,
        controllers: &[NamedController],
        seed: u64,
        episode_count: u64,
    ) -> Result<Self> {
        let problem = &scenario.problem;
        let controllers = controllers.iter().map(|named| named.bind_to_plant(&problem.plant));
        let healthy = [scenario.uncertainty.to_best_case(problem)];
        Ok(Self {
            scenario,
            controllers: controllers.collect::<Result<_>>()?,
            cases: scenario.cases.clone(),
            has_sweep: true,
            seed,
            episode_count,
            baseline: Simulator::new(problem, &healthy, problem.coarse_substeps),
        })
    }

    /// Runs all episodes. With a `cluster`, every controller must be a program.
    pub(crate) fn evaluate(
        &self,
        cluster: Option<&dyn Cluster>,
        monitor: &dyn Monitor,
    ) -> Result<Results> {
        let plan = self.plan_cells();
        monitor.begin("evaluating", plan.iter().map(|cell| cell.episode_count).sum());
        let chunk_statistics = match cluster {
            Some(cluster) => self.run_on_cluster(cluster, &plan, monitor)?,
            None => self.run_locally(&plan, monitor)?,
        };
        let all_statistics: Vec<_> =
            chunk_statistics.iter().map(|chunks| EpisodeStatistics::sum(chunks)).collect();
        let case_cell_count = self.cases.len() * self.controllers.len();
        let cells = self.build_cells(&plan[..case_cell_count], &all_statistics[..case_cell_count]);
        let sweep_cells =
            self.build_cells(&plan[case_cell_count..], &all_statistics[case_cell_count..]);

        let task = &self.scenario.problem.task;
        let mut results = Results::new(
            &self.scenario.name,
            &self.controllers,
            cells,
            self.seed,
            self.episode_count,
        );
        results.has_success_condition = task.success.is_some();
        results.has_cost = task.cost.is_some();
        if self.has_sweep {
            results.sweep = self.summarise_sweep(sweep_cells);
        }
        Ok(results)
    }

    /// A failure has paid the estimated cost bound. If a success among these cells has cost more, it also pays the difference.
    fn build_cells(&self, plan: &[PlannedCell], all_statistics: &[EpisodeStatistics]) -> Vec<Cell> {
        let success_costs = all_statistics.iter().map(|statistics| statistics.max_success_cost);
        let max_cost = success_costs.fold(0.0, f64::max);
        let bound = self.scenario.problem.estimate_cost_bound();
        let penalty = bound.map_or(0.0, |bound| (max_cost - bound).max(0.0));
        let build_cell = |(planned, statistics): (&PlannedCell, &EpisodeStatistics)| {
            let has_regret = planned.controller.as_program().is_some();
            let statistics = statistics.with_failure_penalty(penalty);
            statistics.into_cell(&planned.case.name, &planned.controller.name, has_regret)
        };
        plan.iter().zip(all_statistics).map(build_cell).collect()
    }

    /// The first episode under `conditions`, for each controller with one of these `indices`.
    pub(super) fn trace_first_episode(
        &self,
        conditions: &Conditions,
        indices: Range<usize>,
    ) -> Vec<Trace> {
        let simulator = create_simulator(&self.scenario.problem, conditions);
        let seed = derive_study_seed(self.seed);
        let trace =
            |named: &NamedController| simulator.trace_episode(named.as_controller(), seed, 0);
        self.controllers[indices].iter().map(trace).collect()
    }

    fn summarise_sweep(&self, cells: Vec<Cell>) -> FaultSweep {
        let mut sweep = FaultSweep { cells, ..envelope::plan_sweep(self.scenario).0 };
        for NamedController { name, .. } in &self.controllers {
            let column = sweep.cells.iter().filter(|cell| cell.controller == *name);
            let passed = column
                .zip(&sweep.sizes)
                .take_while(|(cell, _)| cell.success >= TARGET_SUCCESS_RATE);
            sweep.envelopes.insert(name.clone(), passed.last().map(|(_, size)| *size));
        }
        sweep
    }

    /// The cells of the cases, followed by those of the sweep.
    fn plan_cells(&self) -> Vec<PlannedCell<'_>> {
        let mut rows: Vec<_> =
            self.cases.iter().map(|case| (case.clone(), self.episode_count)).collect();
        if self.has_sweep {
            let episode_count = self.episode_count.div_ceil(SWEEP_EPISODE_DIVISOR);
            let (_, cases) = envelope::plan_sweep(self.scenario);
            rows.extend(cases.into_iter().map(|case| (case, episode_count)));
        }
        let plan_row = |(case, episode_count): (Case, u64)| {
            let controllers = self.controllers.iter();
            controllers.map(move |controller| PlannedCell {
                case: case.clone(),
                controller,
                episode_count,
            })
        };
        rows.into_iter().flat_map(plan_row).collect()
    }

    fn run_chunk(
        &self,
        cell: &PlannedCell,
        simulator: &Simulator,
        chunk: u64,
        monitor: &dyn Monitor,
    ) -> Result<EpisodeStatistics> {
        let episodes = cell.get_episodes(chunk..chunk + 1);
        let results = simulator.run_episodes_until(
            cell.controller.as_controller(),
            derive_study_seed(self.seed),
            episodes.clone(),
            cell.controller.as_program().map(|_| &self.baseline),
            &|| monitor.interrupted(),
        );
        let statistics = EpisodeStatistics::default()
            .with_episodes(&results.ok_or(Error::Interrupted)?, episodes.start);
        monitor.advance(episodes.end - episodes.start);
        Ok(statistics)
    }

    /// For each cell of `plan`, the statistics of each chunk.
    fn run_locally(
        &self,
        plan: &[PlannedCell],
        monitor: &dyn Monitor,
    ) -> Result<Vec<Vec<EpisodeStatistics>>> {
        let run_cell = |cell: &PlannedCell| {
            check_interrupted(monitor)?;
            let simulator = create_simulator(&self.scenario.problem, &cell.case.conditions);
            let chunks = (0..cell.count_chunks()).into_par_iter();
            chunks.map(|chunk| self.run_chunk(cell, &simulator, chunk, monitor)).collect()
        };
        plan.par_iter().with_max_len(1).map(run_cell).collect()
    }

    /// The statistics of [`run_locally`](Self::run_locally), computed on `cluster`.
    fn run_on_cluster(
        &self,
        cluster: &dyn Cluster,
        plan: &[PlannedCell],
        monitor: &dyn Monitor,
    ) -> Result<Vec<Vec<EpisodeStatistics>>> {
        let encode_controller = |named: &NamedController| {
            let program =
                named.as_program().expect("only a run uses a cluster, and it builds programs");
            Bytes(Controller::new(named.signals.clone(), program.clone()).to_bytes())
        };
        let job = StudyJob {
            scenario: self.scenario.text.clone(),
            controllers: self.controllers.iter().map(encode_controller).collect(),
            seed: self.seed,
            episode_count: self.episode_count,
        };
        let shards = list_shards(plan);
        let mut all_statistics: Vec<_> = plan
            .iter()
            .map(|cell| vec![EpisodeStatistics::default(); cell.count_chunks() as usize])
            .collect();
        distribute(
            cluster,
            JobKind::Study,
            encode(&job),
            shards.len(),
            monitor,
            &mut |shard, result| {
                let (cell_index, chunks) = shards[shard].clone();
                let received: Vec<EpisodeStatistics> = decode(result)?;
                all_statistics[cell_index]
                    .splice(chunks.start as usize..chunks.end as usize, received);
                monitor.advance(plan[cell_index].get_episodes(chunks).count() as u64);
                Ok(())
            },
        )?;
        Ok(all_statistics)
    }
}

/// For each shard, the index of its cell and its chunks.
fn list_shards(plan: &[PlannedCell]) -> Vec<(usize, Range<u64>)> {
    let split_cell = |(index, cell): (usize, &PlannedCell)| {
        let chunk_count = cell.count_chunks();
        let first_chunks = (0..chunk_count).step_by(CHUNKS_PER_SHARD as usize);
        first_chunks.map(move |first| (index, first..chunk_count.min(first + CHUNKS_PER_SHARD)))
    };
    plan.iter().enumerate().flat_map(split_cell).collect()
}

/// A study in the form that is sent to a cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct StudyJob {
    scenario: String,
    /// The file of each controller.
    controllers: Vec<Bytes>,
    seed: u64,
    episode_count: u64,
}

impl StudyJob {
    /// The statistics of each chunk of `shard`.
    pub(crate) fn run_shard(&self, shard: usize) -> Result<Vec<EpisodeStatistics>> {
        let scenario = Scenario::parse("scenario", &self.scenario)?;
        let decode_controller =
            |Bytes(file): &Bytes| Ok(NamedController::new("", &Controller::from_bytes(file)?));
        let controllers =
            self.controllers.iter().map(decode_controller).collect::<Result<Vec<_>>>()?;
        let study = SimulatedStudy::new(&scenario, &controllers, self.seed, self.episode_count)?;
        let plan = study.plan_cells();
        let (cell_index, chunks) = list_shards(&plan).swap_remove(shard);
        let cell = &plan[cell_index];
        let simulator = create_simulator(&scenario.problem, &cell.case.conditions);
        chunks.map(|chunk| study.run_chunk(cell, &simulator, chunk, &Silent)).collect()
    }
}
