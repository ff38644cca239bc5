//! An independent simulator of the landing scenarios, in double precision. It shares no code with Trimtab.
//!
//! The state is the position, the Euler angles, the velocity and the angular rates. The landing
//! benchmark also uses this file.

use std::array;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::process::Server;

/// The longest accepted mean time to land, in seconds.
pub const MAX_LANDING_TIME: f64 = 2.6;

const GRAVITY: f64 = 9.81;
/// The mass, the arm length and the three moments of inertia.
const NOMINAL_BODY: [f64; 5] = [1.2, 0.3, 0.22, 0.22, 0.44];
const HOVER_THRUST: f64 = NOMINAL_BODY[0] * GRAVITY / 4.0;
const MAX_THRUST: f64 = 8.829;
const CONTROL_PERIOD: f64 = 0.05;
const INTEGRATION_STEP: f64 = 1e-3;
const SUBSTEP_COUNT: u32 = 50;
const MAX_CONTROL_STEPS: u32 = 300;

type State = [f64; 12];
type Thrusts = [f64; 4];

/// The distribution of faults and disturbances over episodes.
#[derive(Clone, Copy, Default)]
pub struct Case {
    /// The fraction of its thrust that one rotor loses.
    pub thrust_loss: f64,
    /// The fraction that a second rotor loses at the same time.
    pub second_thrust_loss: f64,
    /// The fault time is uniform between 0 and this, in seconds.
    pub latest_fault_time: f64,
    /// The largest relative error of each body parameter.
    pub parameter_spread: f64,
    /// The standard deviations of the noise on positions, on angles, and on velocities and rates.
    pub noise: [f64; 3],
    /// The probability that a reading is lost.
    pub dropout: f64,
    /// Whether there are motor lag, delay and wind, and the loss is uniform from 0 to `thrust_loss`.
    pub has_field_effects: bool,
}

/// A case of a scenario, with the success rates that the controllers must reach.
pub struct CaseTarget {
    pub case: Case,
    ac_rl: Option<f64>,
    adaptive: Option<f64>,
}

impl CaseTarget {
    pub fn get_min_success(&self, controller_name: &str) -> Option<f64> {
        match controller_name {
            "ac-rl" => self.ac_rl,
            "adaptive" => self.adaptive,
            _ => None,
        }
    }
}

/// The cases of `examples/landing.toml` or of `examples/landing-field.toml`, in the file's order.
pub fn list_cases(scenario_name: &str) -> Vec<CaseTarget> {
    let with_loss = |thrust_loss| Case { thrust_loss, ..Case::default() };
    if scenario_name == "landing-field" {
        let case = Case {
            latest_fault_time: 1.0,
            parameter_spread: 0.15,
            noise: [0.02, 0.02, 0.03],
            has_field_effects: true,
            ..with_loss(0.5)
        };
        return vec![CaseTarget { case, ac_rl: None, adaptive: Some(0.96) }];
    }
    let with_noise =
        |loss, angle_noise| Case { noise: [0.05, angle_noise, 0.0], ..with_loss(loss) };
    let targets = [
        (with_loss(0.0), Some(0.99), 0.995),
        (with_loss(0.1), Some(0.99), 0.995),
        (with_loss(0.25), Some(0.98), 0.995),
        (with_loss(0.5), Some(0.90), 0.99),
        (with_loss(0.75), None, 0.95),
        (Case { latest_fault_time: 1.0, ..with_loss(0.5) }, Some(0.85), 0.99),
        (Case { parameter_spread: 0.25, ..with_loss(0.0) }, Some(0.95), 0.995),
        (with_noise(0.0, 0.0), Some(0.93), 0.99),
        (with_noise(0.25, 0.0), Some(0.80), 0.99),
        (with_noise(0.5, 0.0), Some(0.70), 0.98),
        (with_noise(0.0, 0.043), Some(0.85), 0.99),
        (with_noise(0.25, 0.043), Some(0.70), 0.99),
        (with_noise(0.5, 0.043), Some(0.50), 0.98),
    ];
    targets
        .map(|(case, ac_rl, adaptive)| CaseTarget { case, ac_rl, adaptive: Some(adaptive) })
        .into()
}

/// Faults within the declared ranges of `landing` that are not among its cases.
pub fn list_held_out_cases() -> [(&'static str, Case); 5] {
    let with_loss = |thrust_loss| Case { thrust_loss, ..Case::default() };
    let noise = [0.05, 0.043, 0.0];
    [
        (
            "two rotors at 60%",
            Case { second_thrust_loss: 0.4, latest_fault_time: 1.0, ..with_loss(0.4) },
        ),
        ("65% loss in flight", Case { latest_fault_time: 1.5, ..with_loss(0.65) }),
        ("75% loss in flight", Case { latest_fault_time: 1.5, ..with_loss(0.75) }),
        ("40% loss, ±25%, noise", Case { parameter_spread: 0.25, noise, ..with_loss(0.4) }),
        ("50% loss, noise, 10% of readings lost", Case { noise, dropout: 0.1, ..with_loss(0.5) }),
    ]
}

/// The plant of one episode.
struct Quadrotor {
    state: State,
    /// In the order of [`NOMINAL_BODY`].
    body: [f64; 5],
    /// The horizontal acceleration that the wind causes.
    wind: [f64; 2],
    motor_time_constant: f64,
    motor_thrusts: Thrusts,
    fault_time: f64,
    /// The fraction of each rotor's thrust that remains after `fault_time`.
    effectiveness: [f64; 4],
}

impl Quadrotor {
    fn sample(case: Case, rng: &mut ChaCha8Rng) -> Self {
        let mut sample_within = |bound: f64| bound * rng.random_range(-1.0..1.0);
        let mut state = [0.0; 12];
        state[..3].copy_from_slice(&[1.5, 1.5, 1.0].map(&mut sample_within));
        state[2] += 2.0;
        state[6..8].copy_from_slice(&[1.0, 1.0].map(&mut sample_within));
        let body = NOMINAL_BODY.map(|value| value * (1.0 + sample_within(case.parameter_spread)));
        let field_scale = f64::from(case.has_field_effects);
        let wind = [0.3 * field_scale; 2].map(&mut sample_within);
        let motor_time_constant = field_scale * (0.04 + sample_within(0.02));

        let rotor = rng.random_range(0..4);
        let fault_time = case.latest_fault_time * rng.random::<f64>();
        let mut effectiveness = [1.0; 4];
        effectiveness[rotor] -=
            case.thrust_loss * if case.has_field_effects { rng.random() } else { 1.0 };
        effectiveness[(rotor + rng.random_range(1..4)) % 4] -= case.second_thrust_loss;
        let motor_thrusts = [HOVER_THRUST; 4];
        Self { state, body, wind, motor_time_constant, motor_thrusts, fault_time, effectiveness }
    }

    fn measure(&self, case: Case, rng: &mut ChaCha8Rng) -> State {
        array::from_fn(|i| {
            if rng.random_bool(case.dropout) {
                return f64::NAN;
            }
            self.state[i] + case.noise[(i / 3).min(2)] * rng.sample::<f64, _>(StandardNormal)
        })
    }

    /// The time derivative of the state `x` under the rotor thrusts `f`.
    fn compute_rates(&self, x: State, f: Thrusts) -> State {
        let [mass, arm, ix, iy, iz] = self.body;
        let [(sin_phi, cos_phi), (sin_theta, cos_theta), (sin_psi, cos_psi)] =
            [x[3], x[4], x[5]].map(f64::sin_cos);
        let lift = f.iter().sum::<f64>() / mass;
        let accelerations = [
            (cos_phi * sin_theta * cos_psi + sin_phi * sin_psi) * lift + self.wind[0],
            (cos_phi * sin_theta * sin_psi - sin_phi * cos_psi) * lift + self.wind[1],
            cos_phi * cos_theta * lift - GRAVITY,
            (x[10] * x[11] * (iy - iz) + arm * (f[0] - f[2])) / ix,
            (x[9] * x[11] * (iz - ix) + arm * (f[1] - f[3])) / iy,
            (x[9] * x[10] * (ix - iy) + 0.05 * (f[0] - f[1] + f[2] - f[3])) / iz,
        ];
        array::from_fn(|i| if i < 6 { x[i + 6] } else { accelerations[i - 6] })
    }

    /// One classical Runge–Kutta step from `time`, with the thrust command `u`.
    fn integrate_substep(&mut self, time: f64, u: Thrusts) {
        let h = INTEGRATION_STEP;
        let decay = (-h / self.motor_time_constant).exp();
        self.motor_thrusts = array::from_fn(|i| u[i] + (self.motor_thrusts[i] - u[i]) * decay);
        let effectiveness = if time >= self.fault_time { self.effectiveness } else { [1.0; 4] };
        let f = array::from_fn(|i| self.motor_thrusts[i] * effectiveness[i]);

        let x = self.state;
        let compute_stage =
            |k: State, step: f64| self.compute_rates(array::from_fn(|i| x[i] + step * k[i]), f);
        let k1 = self.compute_rates(x, f);
        let k2 = compute_stage(k1, h / 2.0);
        let k3 = compute_stage(k2, h / 2.0);
        let k4 = compute_stage(k3, h);
        self.state = array::from_fn(|i| x[i] + h / 6.0 * (k1[i] + 2.0 * (k2[i] + k3[i]) + k4[i]));
    }

    fn compute_tilt_degrees(&self) -> f64 {
        self.state[3].abs().max(self.state[4].abs()).to_degrees()
    }

    fn has_landed(&self) -> bool {
        let x = &self.state;
        x[2].abs() <= 0.05
            && x[0].hypot(x[1]) <= 0.25
            && self.compute_tilt_degrees() <= 10.0
            && x[6].hypot(x[7]) <= 0.5
            && x[8].abs() <= 0.1
    }

    fn has_crashed(&self) -> bool {
        self.state[2] <= 0.0 || self.compute_tilt_degrees() > 90.0
    }
}

/// Returns the time of the landing in seconds, or `None` after a crash or a timeout.
pub fn simulate_episode(
    case: Case,
    seed: u64,
    mut controller: impl FnMut(State) -> Thrusts,
) -> Option<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut plant = Quadrotor::sample(case, &mut rng);
    let mut delayed_command = [HOVER_THRUST; 4];
    for step in 0..MAX_CONTROL_STEPS {
        let mut u = controller(plant.measure(case, &mut rng)).map(|u| u.clamp(0.0, MAX_THRUST));
        if case.has_field_effects {
            std::mem::swap(&mut u, &mut delayed_command);
        }
        for substep in SUBSTEP_COUNT * step..SUBSTEP_COUNT * (step + 1) {
            plant.integrate_substep(f64::from(substep) * INTEGRATION_STEP, u);
        }
        if plant.has_landed() {
            return Some(CONTROL_PERIOD * f64::from(step + 1));
        }
        if plant.has_crashed() {
            break;
        }
    }
    None
}

pub struct Evaluation {
    pub success_rate: f64,
    /// In seconds, over the episodes that landed; NaN if none did.
    pub mean_landing_time: f64,
}

/// Simulates the served controller in the episodes with the seeds `0..episode_count`.
pub fn evaluate_controller(server: &mut Server, case: Case, episode_count: u64) -> Evaluation {
    let simulate = |seed| {
        server.reset();
        simulate_episode(case, seed, |y| server.step(y))
    };
    let times: Vec<_> = (0..episode_count).filter_map(simulate).collect();
    Evaluation {
        success_rate: times.len() as f64 / episode_count as f64,
        mean_landing_time: times.iter().sum::<f64>() / times.len() as f64,
    }
}
