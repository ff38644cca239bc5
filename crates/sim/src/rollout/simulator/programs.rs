//! The two programs of a simulator, and the layout of their arguments.

use trimtab_graph::{
    Compiled, Expr, create_compensated_symbols, create_constants, create_symbols, split_for_storage,
};

use super::Period;
use crate::model::integrate::IntegrationSettings;
use crate::uncertainty::variation::is_fault_active;
use crate::{Conditions, Plant, Point, Problem, Variation};

/// Beyond this many periods, the time in single precision would blur the phase of a periodic formula.
const LONG_EPISODE_STEPS: u32 = 10_000;

/// The arguments of a simulator's programs.
pub(super) struct EpisodeSymbols {
    x: Vec<Expr>,
    step_count: Expr,
    streak: Expr,
    positions: Vec<Expr>,
    delayed_commands: Vec<Vec<Expr>>,
    pub(super) plant: PlantSymbols,
    commands: Vec<Expr>,
}

impl EpisodeSymbols {
    pub(super) fn new(problem: &Problem, conditions: &[Conditions], substeps: u32) -> Self {
        let plant = &problem.plant;
        let delay_count = conditions.iter().map(|c| c.count_pending_commands(plant.period)).max();
        Self {
            x: create_compensated_symbols(&problem.find_compensated_states(substeps)),
            step_count: Expr::symbol(),
            streak: Expr::symbol(),
            positions: create_compensated_symbols(
                &problem.find_compensated_positions(conditions, substeps),
            ),
            delayed_commands: (0..delay_count.unwrap_or(0))
                .map(|_| create_symbols(plant.inputs.len()))
                .collect(),
            plant: PlantSymbols::new(conditions),
            commands: create_symbols(plant.commands.len()),
        }
    }

    fn list_variables(&self) -> Vec<Expr> {
        let counters = [self.step_count.clone(), self.streak.clone()];
        [&self.x[..], &counters, &self.positions, &self.delayed_commands.concat()].concat()
    }

    fn list_state_symbols(&self) -> Vec<Expr> {
        let variables = self.list_variables();
        let (highs, lows) = split_for_storage(&variables, &variables, Expr::get_parts);
        [highs, lows].concat()
    }

    /// The step count and the streak start at zero, and the actuators and delayed commands at the trim input.
    pub(super) fn build_initial_auxiliary_state(&self, problem: &Problem) -> Vec<f64> {
        let trim = &problem.trim;
        let repeat_count = self.positions.len() / trim.u.len() + self.delayed_commands.len();
        let mut values = [vec![0.0; 2], trim.u.repeat(repeat_count)].concat();
        values.resize(self.list_state_symbols().len() - trim.x.len(), 0.0);
        values
    }

    fn list_arguments(&self) -> Vec<Expr> {
        let Self { plant, commands, .. } = self;
        [&self.list_state_symbols()[..], &plant.symbols, commands, &plant.gusts].concat()
    }

    pub(super) fn find_low_rows(&self) -> Vec<Option<usize>> {
        let mut rows = self.list_variables().len()..;
        self.x.iter().map(|x| x.is_compensated().then(|| rows.next()).flatten()).collect()
    }

    /// The present point, under the input `u`.
    fn build_point(&self, Problem { plant, task, .. }: &Problem, u: Vec<Expr>) -> Point {
        let step = match task.steps > LONG_EPISODE_STEPS {
            true => Expr::clock(&self.step_count, 0.0),
            false => self.step_count.clone(),
        };
        let t = step * plant.period;
        let p = self.plant.variation.parameters.clone();
        let c = plant.evaluate_commands(&t, &self.commands);
        Point { x: self.x.clone(), u, p, c, t }
    }

    pub(super) fn compile_step(
        &self,
        problem: &Problem,
        integration: IntegrationSettings,
        compute_scores: &dyn Fn(&Problem, &Period) -> Vec<Expr>,
    ) -> Compiled {
        let Problem { plant, task, .. } = problem;
        let u = create_symbols(plant.inputs.len());
        let clamped =
            plant.input_limits().iter().zip(&u).map(|(limits, u)| limits.clamp(u)).collect();
        let before = self.build_point(problem, clamped);
        let commands = [std::slice::from_ref(&before.u), &self.delayed_commands].concat();
        let PlantSymbols { variation, fault_times, .. } = &self.plant;
        let end = variation.integrate(
            plant,
            &before,
            &commands,
            &self.positions,
            fault_times,
            integration,
        );

        let mut after = before.with_state_after(&end.x, plant.period);
        let step = &self.step_count + 1.0;
        after.c = plant.evaluate_commands(&after.t, &self.commands);
        let period = Period {
            streak: task.advance_streak(&self.streak, &after),
            is_out_of_time: Expr::from(f64::from(task.steps)).at_most(&step),
            is_finite: Expr::all_finite(end.x.iter().chain(&u)),
            before,
            after,
        };
        let counters = vec![step, period.streak.clone()];
        let next =
            [end.x, counters, end.actuators, commands[..self.delayed_commands.len()].concat()]
                .concat();
        let (highs, lows) = split_for_storage(&self.list_variables(), &next, Expr::normalise_parts);
        let mut results = [highs, lows, compute_scores(problem, &period)].concat();
        if !integration.monitored.is_empty() {
            results.push(period.is_finite.select(end.error, f64::from(f32::MAX)));
        }
        Compiled::new(&[self.list_arguments(), u].concat(), &results)
    }

    pub(super) fn compile_sensors(&self, problem: &Problem) -> Compiled {
        let at = self.build_point(problem, create_constants(&problem.trim.u));
        let exact =
            Plant { sensors: problem.plant.get_exact_sensors().clone(), ..problem.plant.clone() };
        let mut truth = self.plant.variation.clone();
        for (effectiveness, time) in truth.effectiveness.iter_mut().zip(&self.plant.fault_times) {
            *effectiveness = is_fault_active(time, &at.t).select(&*effectiveness, 1.0);
        }
        let results = [
            self.plant.variation.compute_measurements(&exact, &at),
            truth.entries().cloned().collect(),
        ];
        Compiled::new(&self.list_arguments(), &results.concat())
    }
}

/// An episode's plant, as symbols. An entry that no episode varies is a constant, and folds away.
pub(super) struct PlantSymbols {
    /// The entries of a [`Variation`], followed by the fault times.
    symbols: Vec<Expr>,
    variation: Variation<Expr>,
    fault_times: Vec<Expr>,
    /// The indices of the states that gusts act on.
    pub(super) gust_states: Vec<usize>,
    /// A symbol for each of the `gust_states`.
    gusts: Vec<Expr>,
}

impl PlantSymbols {
    fn new(conditions: &[Conditions]) -> Self {
        let ranges = &conditions[0].ranges;
        let input_count = ranges.lag.len();
        let mut is_fixed: Vec<_> = ranges.entries().map(|range| range.is_point()).collect();
        for other in conditions {
            let pairs = ranges.entries().zip(other.ranges.entries());
            is_fixed.iter_mut().zip(pairs).for_each(|(is_fixed, (a, b))| *is_fixed &= a == b);
        }
        let symbols = create_symbols(is_fixed.len() + input_count);
        let mut variation =
            ranges.map(|i, range| if is_fixed[i] { range.min.into() } else { symbols[i].clone() });

        let faults = conditions.iter().flat_map(|conditions| &conditions.faults);
        let latest_fault_time = faults.map(|fault| fault.time.max).reduce(f64::max);
        if latest_fault_time.is_some() {
            variation.effectiveness = ranges.map(|i, _| symbols[i].clone()).effectiveness;
        }
        let fault_times = match latest_fault_time {
            Some(time) if time > 0.0 => symbols[is_fixed.len()..].to_vec(),
            _ => vec![0.0.into(); input_count],
        };

        let has_gust =
            |state: &usize| conditions.iter().any(|c| c.gusts[*state].standard_deviation > 0.0);
        let gust_states: Vec<_> = (0..ranges.disturbance.len()).filter(has_gust).collect();
        let gusts = create_symbols(gust_states.len());
        for (state, gust) in gust_states.iter().zip(&gusts) {
            variation.disturbance[*state] = &variation.disturbance[*state] + gust;
        }
        Self { symbols, variation, fault_times, gust_states, gusts }
    }
}
