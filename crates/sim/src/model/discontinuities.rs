//! Quantisers and dry friction, which a Jacobian or a Runge–Kutta step would get wrong.
//!
//! Designs use [`Plant::dynamics`] and [`Plant::sensors`], in which each quantiser is replaced by its
//! mean. Simulation uses the exact equations in [`Discontinuities`].

mod friction;
mod quantisation;

use friction::Friction;
use quantisation::smooth_quantisers;
use trimtab_graph::{Expr, Function};

use crate::{Plant, Point, Task, Time};

/// The exact equations of a plant, which [`Problem::new`](crate::Problem::new) fills in. The default
/// has no discontinuities.
#[derive(Clone, Default)]
pub struct Discontinuities {
    /// A function of a [`Point`], and of a mode in [−1, 1] for each friction switch.
    dynamics: Option<Function>,
    sensors: Option<Function>,
    friction: Option<Friction>,
}

impl Plant {
    /// Moves quantisers and dry friction from the design equations to `discontinuities`.
    pub(crate) fn separate_discontinuities(&mut self, task: &Task) {
        if self.discontinuities.dynamics.is_some() {
            return;
        }
        let point = self.create_symbolic_point();
        let samples = task.sample_generic_points(self);
        let mut exact_rates = point.evaluate(&self.dynamics);
        let exact_sensors = point.evaluate(&self.sensors);
        let mut design_rates = exact_rates.clone();
        let mut arguments = point.flatten();
        if self.time == Time::Continuous
            && let Some(switches) = friction::find_switches(&point, &exact_rates, &samples)
        {
            self.discontinuities.friction = Some(Friction::new(&point, &switches));
            design_rates = switches.substitute_signs();
            arguments.extend(switches.modes);
            exact_rates = switches.rates;
        }
        let define_smoothed = |formulas: &[Expr]| {
            point.define_function(smooth_quantisers(&point, formulas, &samples[0]))
        };
        self.dynamics = define_smoothed(&design_rates);
        self.sensors = define_smoothed(&exact_sensors);
        self.discontinuities.dynamics = Some(Function::new(arguments, exact_rates));
        self.discontinuities.sensors = Some(point.define_function(exact_sensors));
    }

    /// `y` without noise, but with its quantisers.
    pub(crate) fn get_exact_sensors(&self) -> &Function {
        self.discontinuities.sensors.as_ref().unwrap_or(&self.sensors)
    }

    pub(crate) fn has_friction(&self) -> bool {
        self.discontinuities.friction.is_some()
    }

    /// A copy of the plant with every friction mode fixed at 1, which makes its rates smooth.
    pub(crate) fn with_sliding_friction(&self) -> Self {
        let mut sliding = self.clone();
        if let Some(friction) = sliding.discontinuities.friction.take() {
            let point = self.create_symbolic_point();
            let modes = vec![1.0.into(); friction.switch_count];
            let rates = self.evaluate_exact_dynamics(&point, &modes);
            sliding.discontinuities.dynamics = Some(point.define_function(rates));
        }
        sliding
    }

    /// The mean mode of each friction switch over the `h` seconds after `point`.
    pub(crate) fn compute_friction_modes(
        &self,
        point: &Point,
        disturbance: &[Expr],
        h: f64,
    ) -> Vec<Expr> {
        let friction = self.discontinuities.friction.as_ref();
        friction.map_or(Vec::new(), |friction| friction.compute_modes(point, disturbance, h))
    }

    /// The dynamics with their quantisers, at `point` and for the friction `modes`.
    pub(crate) fn evaluate_exact_dynamics(&self, point: &Point, modes: &[Expr]) -> Vec<Expr> {
        let dynamics = self.discontinuities.dynamics.as_ref().unwrap_or(&self.dynamics);
        dynamics.call(&[&point.flatten(), modes])
    }
}
