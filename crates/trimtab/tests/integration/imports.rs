//! Conventions of other libraries: ONNX graphs, wrappers, periods and undiscounted processes.

use std::fs;
use std::path::PathBuf;

use tempfile::tempdir;
use trimtab::import::{
    ActionScaling, Activation, ImportJob, ImportOptions, Layer, Network, Normaliser, RecordedPairs,
    Transform, Wrappers,
};
use trimtab::linear::algebra::Matrix;
use trimtab::mdp::{Arrays, Entry, Method, Process, Settings};
use trimtab::outside::{self, Autoreset, Simulation, SimulationPlant, Spaces, Step};
use trimtab::{
    Controller, EvaluationPlant, Interval, NamedController, Options, Result, Scenario, Silent,
    StudyOptions, Table,
};

fn get_data_path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "data", name].iter().collect()
}

fn create_options_with_limits(min: f64, max: f64) -> ImportOptions<'static> {
    ImportOptions { limits: Some(vec![Interval { min, max }]), ..ImportOptions::default() }
}

fn build_dense(weights: &[f64]) -> Layer {
    Layer::Dense { weights: vec![weights.to_vec()], bias: vec![0.0] }
}

fn step_once(controller: &mut Controller, y: &[f32]) -> f32 {
    controller.step(y).unwrap().0[0]
}

#[test]
fn onnx_inputs_are_concatenated_in_order() {
    let network = Network::from_onnx(get_data_path("two_inputs.onnx"), None).unwrap();
    let options = ImportOptions {
        actions: Some(ActionScaling::Raw),
        ..create_options_with_limits(-50.0, 50.0)
    };
    let mut controller = Controller::import(&network, &options).unwrap();
    let y = [-1.43, 0.33, -0.65, 0.86, -0.13, 0.67, 1.22, 0.38, -0.88];
    let u = controller.step(&y).unwrap().0;
    // From onnxruntime.
    assert!((u[0] + 0.665_027_1).abs() < 1e-6 && (u[1] - 0.778_751_2).abs() < 1e-6, "{u:?}");
}

#[test]
fn onnx_division_is_exact_for_integer_quotients() {
    let network = Network::from_onnx(get_data_path("floor_of_y_over_41.onnx"), None).unwrap();
    let mut controller =
        Controller::import(&network, &create_options_with_limits(-1e4, 1e4)).unwrap();
    for quotient in (-200..=200_i16).map(f32::from) {
        assert_eq!(step_once(&mut controller, &[41.0 * quotient]), quotient);
        assert_eq!(step_once(&mut controller, &[41.0 * quotient - 0.5]), quotient - 1.0);
    }
}

#[test]
fn bounded_outputs_require_actions_unless_the_bounds_are_the_limits() {
    let clamp = Activation::Clamp { min: -3.0, max: 3.0 };
    // Each activation, with its bounds and its value at 1.
    for (activation, min, max, value_at_one) in [
        (clamp, -3.0, 3.0, 1.0),
        (Activation::Tanh, -1.0, 1.0, 1_f64.tanh()),
        (Activation::Sigmoid, 0.0, 1.0, 1.0 / (1.0 + (-1_f64).exp())),
        (Activation::Softsign, -1.0, 1.0, 0.5),
    ] {
        let layers = [build_dense(&[1.0]), Layer::Activation(activation)];
        let network = Network::from_layers(&layers).unwrap();
        let error =
            Controller::import(&network, &create_options_with_limits(-10.0, 10.0)).unwrap_err();
        assert!(error.to_string().contains("lies within"), "{error}");

        let mut raw = Controller::import(&network, &create_options_with_limits(min, max)).unwrap();
        assert!((f64::from(step_once(&mut raw, &[1.0])) - value_at_one).abs() < 1e-6);
        let options = ImportOptions {
            actions: Some(ActionScaling::Bounded),
            ..create_options_with_limits(-10.0, 10.0)
        };
        let mut rescaled = Controller::import(&network, &options).unwrap();
        let expected = -10.0 + 20.0 * (value_at_one - min) / (max - min);
        assert!((f64::from(step_once(&mut rescaled, &[1.0])) - expected).abs() < 1e-5);
    }
}

#[test]
fn import_treats_linear_output_layer_as_raw() {
    let layers = [build_dense(&[1.0]), Layer::Activation(Activation::Tanh), build_dense(&[0.5])];
    let network = Network::from_layers(&layers).unwrap();
    let mut controller =
        Controller::import(&network, &create_options_with_limits(-10.0, 10.0)).unwrap();
    assert!((step_once(&mut controller, &[1.0]) - 0.5 * 1_f32.tanh()).abs() < 1e-6);
}

#[test]
fn wrappers_apply_in_order_and_frame_stack_clears_on_reset() {
    let network = Network::from_layers(&[build_dense(&[0.001, 0.01, 0.1])]).unwrap();
    let normaliser = Normaliser { mean: vec![10.0], variance: vec![4.0], epsilon: 0.0, clip: 50.0 };
    let rescale = Transform::Formulas { values: Vec::new(), results: vec!["1000*x1".to_owned()] };
    // The normalised readings are 1, 2, 3, 3 (held) and 20 (beyond the action's limit).
    for (padding, expected) in [
        (None, [111.0, 211.0, 321.0, 332.0, 1000.0]),
        (Some(vec![5.0]), [155.0, 215.0, 321.0, 332.0, 1000.0]),
    ] {
        let stack = Transform::Stack { frame_count: 3, padding };
        let wrappers = Wrappers {
            observations: vec![Transform::Normalise(normaliser.clone()), stack],
            actions: vec![rescale.clone()],
            input_limits: vec![Interval { min: -2000.0, max: 2000.0 }],
            ..Wrappers::new(1)
        };
        let imported =
            Controller::import_wrapped(&network, &create_options_with_limits(-1.0, 1.0), &wrappers);
        let mut controller = Controller::from_bytes(&imported.unwrap().to_bytes()).unwrap();
        for _ in 0..2 {
            controller.reset();
            let u = [12.0, 14.0, 16.0, f32::NAN, 50.0].map(|y| step_once(&mut controller, &[y]));
            assert!(
                u.iter().zip(expected).all(|(u, expected)| (u - expected).abs() < 1e-3),
                "{u:?}"
            );
        }
    }
}

#[test]
fn imported_policy_is_invariant_to_quaternion_sign() {
    let scenario = Scenario::load("hummingbird").unwrap();
    let weights = vec![(1..=13).map(|i| 0.02 * f64::from(i)).collect(); 4];
    let network = Network::from_layers(&[Layer::Dense { weights, bias: vec![1.0; 4] }]).unwrap();
    let options = ImportOptions { scenario: Some(&scenario), ..ImportOptions::default() };
    let mut controller = Controller::import(&network, &options).unwrap();
    for sign in [-1.0, 1.0, -1.0] {
        let mut y = [0.0; 13];
        y[3] = sign * 0.6;
        y[6] = sign * 0.8;
        assert!((step_once(&mut controller, &y) - (1.0 + 0.08 * 0.6 + 0.14 * 0.8)).abs() < 1e-6);
    }
}

#[test]
fn verify_returns_the_largest_error_or_names_the_first_mismatch() {
    let network = Network::from_layers(&[build_dense(&[2.0])]).unwrap();
    let controller =
        Controller::import(&network, &create_options_with_limits(-10.0, 10.0)).unwrap();
    let pairs = RecordedPairs {
        observations: vec![vec![1.0], vec![2.0]],
        actions: vec![vec![2.0], vec![4.25]],
    };
    assert_eq!(controller.verify(&pairs, Some(0.03)).unwrap(), 0.25);
    let error = controller.verify(&pairs, Some(0.02)).unwrap_err();
    assert!(error.to_string().contains("pair 2"), "{error}");
}

#[test]
fn import_job_rejects_output_path_equal_to_model() {
    let directory = tempdir().unwrap();
    let model = directory.path().join("policy.onnx");
    fs::copy(get_data_path("floor_of_y_over_41.onnx"), &model).unwrap();
    let original = fs::read(&model).unwrap();
    let output_path = directory.path().join("./policy.onnx");
    let job = ImportJob {
        model: &model,
        output_name: None,
        normaliser: None,
        verify: None,
        tolerance: None,
        output_path: Some(&output_path),
    };
    assert!(
        job.run(&create_options_with_limits(-1.0, 1.0), &trimtab::Silent)
            .unwrap_err()
            .to_string()
            .contains("is an input")
    );
    assert_eq!(fs::read(&model).unwrap(), original);
}

/// One-step episodes at 0.1 s, behind a normaliser whose mean is the number of steps so far.
struct DriftingSimulation {
    spaces: Spaces,
    step_count: u64,
    reports_wrappers: bool,
}

impl DriftingSimulation {
    fn new(reports_wrappers: bool) -> Self {
        let spaces = Spaces {
            name: "drifting".to_owned(),
            lanes: 1,
            observations: 3,
            actions: vec![Interval { min: -2.0, max: 2.0 }],
            discrete: false,
            autoreset: Autoreset::Disabled,
        };
        Self { spaces, step_count: 0, reports_wrappers }
    }

    fn observe(&self) -> Vec<f32> {
        vec![(self.step_count as f32).sin(); 3]
    }
}

impl Simulation for DriftingSimulation {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn reset(&mut self, _seed: u64) -> Result<Vec<f32>> {
        Ok(self.observe())
    }

    fn restart(&mut self, _lanes: &[bool]) -> Result<Vec<f32>> {
        Ok(self.observe())
    }

    fn step(&mut self, actions: &[f32]) -> Result<Step> {
        let reward = self.observe()[0] * actions[0];
        self.step_count += 1;
        Ok(Step {
            observations: self.observe(),
            rewards: vec![reward.into()],
            terminated: vec![true],
            truncated: vec![false],
            successes: vec![None],
            final_observations: None,
        })
    }

    fn get_period(&self) -> Option<f64> {
        Some(0.1)
    }

    fn get_wrappers(&mut self) -> Result<Option<Wrappers>> {
        let mean = vec![self.step_count as f64; 3];
        let normaliser = Normaliser { mean, variance: vec![4.0; 3], epsilon: 0.0, clip: 9.0 };
        let observations = vec![Transform::Normalise(normaliser)];
        Ok(self.reports_wrappers.then(|| Wrappers { observations, ..Wrappers::new(3) }))
    }
}

#[test]
fn training_stores_final_normaliser_statistics() {
    let [(mut bare, _), (mut wrapped, mean)] = [false, true].map(|reports_wrappers| {
        let mut simulation = DriftingSimulation::new(reports_wrappers);
        let output_path = tempdir().unwrap();
        let training = Table::from_iter([("steps".to_owned(), 8192.into())]);
        let trained =
            outside::train(&mut simulation, &training, &Options::new(output_path.path()), &Silent);
        (Controller::load(trained.unwrap().controller).unwrap(), simulation.step_count as f32)
    });
    assert!(step_once(&mut bare, &[0.5; 3]) > step_once(&mut bare, &[-0.5; 3]) + 0.1);
    for z in [-0.5, 0.0, 0.25] {
        let expected = step_once(&mut bare, &[z; 3]);
        assert!((step_once(&mut wrapped, &[mean + 2.0 * z; 3]) - expected).abs() < 1e-5);
    }
}

#[test]
fn study_rejects_controller_with_different_period() {
    let scenario = Scenario::load("pendulum").unwrap();
    let network = Network::from_layers(&[build_dense(&[1.0; 3])]).unwrap();
    let options = ImportOptions { scenario: Some(&scenario), ..ImportOptions::default() };
    let controllers =
        [NamedController::new("policy", &Controller::import(&network, &options).unwrap())];
    let mut simulation = DriftingSimulation::new(false);
    let plant = Box::new(SimulationPlant::new(&mut simulation, None).unwrap());
    let plant =
        EvaluationPlant::External { plants: vec![("case".to_owned(), plant)], faults: None };
    let error = trimtab::study(plant, &controllers, &StudyOptions::default(), &Silent).unwrap_err();
    assert!(error.to_string().contains("a period of 0.05 s, but `drifting` has 0.1 s"), "{error}");
}

#[test]
fn undiscounted_gridworld_values_equal_distance_to_corner() {
    let mut changes = Arrays::new("the options");
    changes.set("discount", Entry::Matrix(Matrix::full(1, 1, 1.0)));
    let process = Process::open(get_data_path("gridworld.csv"), &changes).unwrap();
    let solve = |method, samples| {
        process.solve(&Settings { method, samples, ..Settings::default() }, &Silent)
    };
    let count_moves = |state: i32| (state / 4 + state % 4).min(6 - state / 4 - state % 4);
    for (method, samples) in [
        (None, None),
        (Some(Method::ValueIteration), None),
        (Some(Method::PolicyIteration), None),
        (Some(Method::QLearning), Some(50_000)),
    ] {
        let solution = solve(method, samples).unwrap();
        let expected: Vec<_> = (0..16).map(|state| -f64::from(count_moves(state))).collect();
        assert_eq!(solution.values, expected);
        assert!(solution.error_bound.unwrap() < 1e-12 && solution.warnings.is_empty());
    }
    // The uniform policy's values, from Sutton and Barto's figure 4.1.
    let uniform = solve(Some(Method::Evaluate), None).unwrap();
    let first_row = uniform.values.iter().zip([0.0, -14.0, -20.0, -22.0]);
    assert!(first_row.into_iter().all(|(value, expected)| (value - expected).abs() < 1e-12));
    assert!((uniform.error_bound.unwrap() - 19.0).abs() < 1e-9);
    for method in [Method::Gradient, Method::Natural, Method::LogLinear, Method::Conservative] {
        assert!(solve(Some(method), None).unwrap_err().to_string().contains("discount under 1"));
    }
}
