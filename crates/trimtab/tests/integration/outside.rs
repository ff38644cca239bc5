//! Imported policies and external simulators, from Rust. The Python tests bring the real libraries.

use tempfile::tempdir;
use trimtab::import::{
    ActionScaling, Activation, ImportOptions, Layer, Network, Normaliser, RecordedPairs,
};
use trimtab::outside::{self, Autoreset, ComparisonOptions, SimulationPlant};
use trimtab::{
    Controller, Environments, EvaluationPlant, Interval, NamedController, Options, Scenario,
    Silent, Status, StudyOptions, Table,
};

/// Two actuators push one mass, which must stop at the origin.
const SLIDER: &str = r#"
[plant]
parameters = { mass = 1.0 }
inputs = { left = { min = -4, max = 4 }, right = { min = -4, max = 4 } }
states.x = { rate = "v", start = [-1, 1] }
states.v = { rate = "(left + right)/mass" }
[task]
period = 0.05
duration = 5
cost = "x^2 + 0.1*v^2"
success = { when = "abs(x) < 0.05", hold = 1, at_end = true }
failure = "abs(x) > 3"
[uncertainty]
parameters.mass = [1, 2]
effectiveness.left = [0.1, 1]
disturbance.v = [-1, 1]
[[case]]
name = "nominal"
[[case]]
name = "all at once"
parameters.mass = 2
effectiveness.left = 0.1
disturbance.v = 1
"#;

fn parse_slider() -> Scenario {
    Scenario::parse("slider", SLIDER).unwrap()
}

fn create_import_options(min: f64, max: f64) -> ImportOptions<'static> {
    ImportOptions { limits: Some(vec![Interval { min, max }]), ..ImportOptions::default() }
}

/// Both actuators give `−2x − 2v`.
fn create_linear_policy() -> Controller {
    let layer = Layer::Dense { weights: vec![vec![-2.0; 2]; 2], bias: vec![0.0; 2] };
    Controller::import(&Network::from_layers(&[layer]).unwrap(), &create_import_options(-4.0, 4.0))
        .unwrap()
}

#[test]
fn import_matches_its_closed_form_for_any_finite_reading() {
    let layers = [
        Layer::Dense { weights: vec![vec![0.5]], bias: vec![0.1] },
        Layer::Activation(Activation::Tanh),
    ];
    let network = Network::from_layers(&layers).unwrap();
    let mut import = create_import_options(-1.0, 5.0);
    assert!(Controller::import(&network, &import).unwrap_err().to_string().contains("within ±1"));
    import.actions = Some(ActionScaling::Scaled);
    import.normaliser =
        Some(Normaliser { mean: vec![1000.3], variance: vec![1e-4], epsilon: 0.0, clip: 3.0 });
    let mut controller = Controller::import(&network, &import).unwrap();

    let action =
        |y: f32| 2.0 + 3.0 * (0.5 * ((f64::from(y) - 1000.3) / 0.01).clamp(-3.0, 3.0) + 0.1).tanh();
    let readings = [1000.31, 1000.29, -3e38, 3e38_f32];
    let (observations, actions) =
        readings.iter().map(|y| (vec![(*y).into()], vec![action(*y)])).unzip();
    let mut pairs = RecordedPairs { observations, actions };
    assert!(controller.verify(&pairs, None).unwrap() < 2e-6);
    pairs.actions[2][0] += 0.01;
    assert!(controller.verify(&pairs, None).unwrap_err().to_string().contains("pair 3"));

    let (held, status) = controller.step(&[1e30]).map(|(u, status)| (u[0], status)).unwrap();
    assert_eq!(status, Status::OK);
    assert_eq!(controller.step(&[f32::NAN]).unwrap(), (&[held][..], Status::LOST_READING));
}

#[test]
fn adaptive_makes_a_faulty_plant_move_like_the_nominal_one() {
    let scenario = parse_slider();
    let policy = create_linear_policy();
    let adaptive = trimtab::adapt(&scenario, &policy).unwrap();
    let fly =
        |controller, case| trimtab::fly(&scenario, controller, Some(case), 0, 0).unwrap().rows;
    let distance = |a: &[Vec<f32>], b: &[Vec<f32>]| {
        a.iter().zip(b).map(|(a, b)| (a[1] - b[1]).abs()).fold(0.0, f32::max)
    };
    let ideal = fly(&policy, "nominal");
    assert!(distance(&fly(&adaptive, "nominal"), &ideal) < 1e-4);

    // Without adaptation, the disturbance of 1 is balanced at (0.1 + 1)·2x/2 = 1.
    let bare = fly(&policy, "all at once");
    let adapted = fly(&adaptive, "all at once");
    assert!((bare.last().unwrap()[1] - 1.0 / 1.1).abs() < 0.1);
    assert!(
        adapted.last().unwrap()[1].abs() < 0.02
            && distance(&adapted, &ideal) < 0.25 * distance(&bare, &ideal)
    );
}

#[test]
fn training_learns_in_every_autoreset_mode_and_a_study_does_not_depend_on_the_create_environments()
{
    let scenario = parse_slider();
    let create_environments =
        |count, mode| Environments::new(&scenario, None, count, mode).unwrap();
    let mut controllers = Vec::new();
    for mode in [Autoreset::NextStep, Autoreset::SameStep, Autoreset::Disabled] {
        let out = tempdir().unwrap();
        let training = Table::from_iter([("steps".to_owned(), 100_000.into())]);
        let trained = outside::train(
            &mut create_environments(16, mode),
            &training,
            &Options::new(out.path()),
            &Silent,
        );
        controllers
            .push((format!("{mode:?}"), Controller::load(trained.unwrap().controller).unwrap()));
    }
    // These two modes give the trainer identical experience.
    assert!(controllers[1].1.to_bytes() == controllers[2].1.to_bytes());

    let run_study = |mut simulation: Environments, judge| {
        let plant = Box::new(SimulationPlant::new(&mut simulation, judge).unwrap());
        let plant =
            EvaluationPlant::External { plants: vec![("slider".to_owned(), plant)], faults: None };
        let named =
            controllers.iter().map(|(name, controller)| NamedController::new(name, controller));
        let options = StudyOptions { episodes: Some(20), ..StudyOptions::default() };
        trimtab::study(plant, &named.collect::<Vec<_>>(), &options, &Silent).unwrap().cells
    };
    let cells = run_study(create_environments(1, Autoreset::Disabled), None);
    assert!(cells.iter().all(|cell| cell.success > 0.9), "{cells:?}");
    assert_eq!(run_study(create_environments(7, Autoreset::NextStep), None), cells);
    assert_eq!(run_study(create_environments(32, Autoreset::SameStep), Some(&scenario)), cells);
}

#[test]
fn compare_finds_the_size_of_a_wrong_term() {
    let scenario = parse_slider();
    let compare = |case| {
        let mut simulation =
            Environments::new(&scenario, Some(case), 3, Autoreset::NextStep).unwrap();
        outside::compare(&scenario, &mut simulation, &ComparisonOptions::default(), &Silent)
            .unwrap()
    };
    assert!(compare("nominal").first_mismatch.is_none());
    let mismatch = compare("all at once").first_mismatch.unwrap();
    let left = mismatch.from["left"];
    let right = mismatch.from["right"];
    let missing = 0.05 * ((0.1 * left + right) / 2.0 + 1.0 - (left + right));
    assert_eq!((mismatch.episode, mismatch.step, mismatch.signal.as_str()), (0, 0, "v"));
    assert!((mismatch.simulator - mismatch.model - missing).abs() < 1e-6);
}

#[test]
fn from_table_keeps_the_order_of_its_signals() {
    let measured = r#"measurements = { b = "v", a = { value = "x", unit = "m" }, c = "x + v" }"#;
    let table: Table = SLIDER.replace("[task]", &format!("{measured}\n[task]")).parse().unwrap();
    let scenario = Scenario::from_table(None, &table).unwrap();
    let names: Vec<_> = trimtab::check(&scenario)
        .unwrap()
        .measurements
        .into_iter()
        .map(|signal| signal.name)
        .collect();
    assert_eq!(names, ["b", "a", "c"]);
    assert_eq!(scenario.text.parse::<Table>().unwrap(), table);
}
