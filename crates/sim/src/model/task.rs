//! The control objective: initial states, cost, success and failure.

use trimtab_graph::{Expr, Function};

use super::plant::find_quaternion_offsets;
use crate::{Interval, Plant, Point, Purpose, Seed, State, Trim};

/// The criterion for a successful episode.
#[derive(Clone)]
pub struct Success {
    /// The goal set, as a condition on a [`Point`].
    pub condition: Function,
    /// The number of periods for which `condition` must have held.
    pub hold_steps: u32,
    /// Whether only the last instant counts, so that episodes run to the time limit.
    pub at_end: bool,
}

/// The start, the end and the cost of an episode. Each function takes a [`Point`].
#[derive(Clone, Default)]
pub struct Task {
    /// The interval in which each state starts, uniformly; `None` starts it at its trim.
    pub start: Vec<Option<Interval>>,
    /// The time limit, in periods.
    pub steps: u32,
    /// The cost per second. With `None`, an episode costs −1 if it succeeds and 1 otherwise.
    pub cost: Option<Function>,
    /// The success criterion. With `None`, an episode succeeds by reaching the time limit.
    pub success: Option<Success>,
    /// A condition that ends the episode, unless it succeeds at the same instant.
    pub failure: Option<Function>,
    /// A shaping potential for training: each increase is added to the reward.
    pub potential: Option<Function>,
    /// An additional failure condition for training, which ends unrecoverable episodes early.
    pub early_termination: Option<Function>,
    /// The vector that a policy observes instead of the state.
    pub observation: Option<Function>,
}

impl Task {
    /// The time limit, in seconds.
    pub(super) fn compute_duration(&self, plant: &Plant) -> f64 {
        f64::from(self.steps) * plant.period
    }

    /// The interval in which each state starts.
    pub(crate) fn get_start_ranges(&self, plant: &Plant, trim: &Trim) -> Vec<Interval> {
        let x = &trim.x;
        let mut ranges: Vec<_> = self
            .start
            .iter()
            .zip(x)
            .map(|(range, x)| range.unwrap_or(Interval::point(*x)))
            .collect();
        // A quaternion's ranges are relative to its trim, and its largest component is not perturbed.
        for offset in find_quaternion_offsets(&plant.states) {
            let largest = (offset..offset + 4).max_by(|i, j| x[*i].abs().total_cmp(&x[*j].abs()));
            for i in offset..offset + 4 {
                let relative =
                    self.start[i].filter(|_| Some(i) != largest).unwrap_or(Interval::point(0.0));
                ranges[i] = Interval { min: x[i] + relative.min, max: x[i] + relative.max };
            }
        }
        ranges
    }

    /// The hull of each state's start and prescribed trim, or else zero. It needs no computed trim.
    pub(crate) fn get_expected_ranges(&self, plant: &Plant) -> Vec<Interval> {
        let get_range = |(start, state): (&Option<Interval>, &State)| {
            let range = start.unwrap_or(Interval::point(state.trim.unwrap_or(0.0)));
            state.trim.map_or(range, |trim| range.including(trim))
        };
        self.start.iter().zip(&plant.states).map(get_range).collect()
    }

    /// Four flattened points near the starts, at which no state or input is zero or equal to another.
    pub(crate) fn sample_generic_points(&self, plant: &Plant) -> Vec<Vec<f64>> {
        let nominal = plant.create_nominal_point(&[], &[], 0.0);
        let states = self.get_expected_ranges(plant).into_iter();
        let states = states.map(|range| range.including(range.min + range.compute_scale()));
        // A parameter that is nominally zero may be uncertain.
        let parameters = plant.nominal_parameters().into_iter();
        let parameters = parameters.map(|value| if value == 0.0 { 0.1 } else { value });
        let commands = nominal.c.iter().filter_map(Expr::as_constant);
        let ranges: Vec<_> = states
            .chain(plant.input_limits())
            .chain(parameters.chain(commands).map(Interval::point))
            .chain([Interval { min: 0.0, max: self.compute_duration(plant) }])
            .collect();
        let mut stream = Seed(0).create_stream(Purpose::Design, 0);
        (0..4).map(|_| ranges.iter().map(|range| range.sample(&mut stream)).collect()).collect()
    }

    /// Whether `point` is in the goal set.
    pub fn is_at_goal(&self, point: &Point) -> Expr {
        point.evaluate_scalar(self.success.as_ref().map(|success| &success.condition))
    }

    /// The number of consecutive instants in the goal set up to `point`, given that `streak` one period earlier.
    pub fn advance_streak(&self, streak: &Expr, point: &Point) -> Expr {
        self.is_at_goal(point) * (streak + 1.0)
    }

    /// Whether `point` is in the failure set.
    pub fn has_failed(&self, point: &Point) -> Expr {
        point.evaluate_scalar(self.failure.as_ref())
    }

    /// Whether an episode succeeds at this instant, after `streak` consecutive instants in the goal set.
    pub(crate) fn has_succeeded(&self, streak: &Expr, failed: &Expr, out_of_time: &Expr) -> Expr {
        match &self.success {
            None => out_of_time.and(failed.not()),
            Some(success) => {
                let has_held = Expr::from(f64::from(success.hold_steps)).less(streak);
                if success.at_end { has_held.and(out_of_time) } else { has_held }
            }
        }
    }
}
