//! A controller kind in one file: PI control of the first measurement with the first input.

use trimtab::synthesis::{
    ControllerBuilder, ControllerFactory, DesignContext, ProgramController, Requirements,
};
use trimtab::{Error, Result};

/// `u = u₀ + kp·e + z` and `z⁺ = z + ki·period·e`, where `e` is the measurement's error from its value at the trim.
pub struct ProportionalIntegral {
    pub kp: f64,
    pub ki: f64,
}

impl ControllerFactory for ProportionalIntegral {
    fn name(&self) -> &str {
        "pi"
    }

    fn description(&self) -> &str {
        "Proportional-integral control with anti-windup."
    }

    fn requirements(&self) -> Requirements {
        Requirements { trim: true, ..Requirements::default() }
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        let problem = &context.scenario.problem;
        if problem.plant.inputs.len() != 1 {
            return Err(Error::input("`pi` controls a single input", "choose another controller"));
        }
        let trim_readings = problem.get_trim_point().evaluate(&problem.plant.sensors);

        let mut builder = ControllerBuilder::new(problem);
        let y = builder.add_held_measurements(&problem.compute_typical_measurements());
        let integral = builder.add_state(&[0.0]);
        let error = &trim_readings[0] - &y[0];
        let requested = problem.trim.u[0] + self.kp * &error + &integral[0];
        let u = builder.saturate(std::slice::from_ref(&requested));
        // Anti-windup: the integral holds while the input is saturated.
        let is_unsaturated = (&u[0] - requested).abs().less(1e-6);
        builder.only_when(&is_unsaturated, |builder| {
            let next = &integral[0] + self.ki * problem.plant.period * error;
            builder.set_next_state(&integral, &[next]);
        });
        Ok(builder.finish(&u))
    }
}
