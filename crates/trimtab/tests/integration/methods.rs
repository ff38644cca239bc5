//! The thesis's methods, each through its example, and the evidence of `check` against closed forms.

use tempfile::{TempDir, tempdir};
use trimtab::{Check, Controller, Options, Results, Scenario, Silent, check, fly};

/// Parses a file of `examples/`, after replacing the first string of each of `edits` by the second.
fn load_example(name: &str, edits: &[(&str, &str)]) -> Scenario {
    let path = format!("{}/../../examples/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let apply_edit = |text: String, (old, new): &(&str, &str)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    };
    Scenario::parse(name, &edits.iter().fold(std::fs::read_to_string(path).unwrap(), apply_edit))
        .unwrap()
}

fn run_study(scenario: &Scenario) -> (TempDir, Results) {
    let directory = tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.episodes = Some(32);
    let results = trimtab::run(scenario, &options, &Silent).unwrap();
    (directory, results)
}

#[test]
fn each_method_succeeds_where_fixed_gains_fail() {
    for name in ["mrac", "estimator", "first-order", "modifications", "non-affine"] {
        let short_search = [("[ac-rl]", "[ac-rl]\ngenerations = 4")];
        let cells = run_study(&load_example(&format!("methods/{name}"), &short_search)).1.cells;
        let [fixed, adapted] = &cells[..] else { panic!("{name}") };
        assert!(
            adapted.success > 0.95 && fixed.success < 0.5 && adapted.regret < fixed.regret,
            "{name}: {cells:?}"
        );
    }
}

/// Theorem 5.
#[test]
fn parameters_converge_under_persistent_excitation_and_not_without() {
    for tuner in ["high-order", "first-order"] {
        let learn_gains = |probing: &str| {
            let settings = format!("probing = {probing}\ntuner = \"{tuner}\"");
            run_study(&load_example("methods/learning", &[("probing = 0.6", &settings)]))
                .1
                .learned
                .gains
        };
        let excited = learn_gains("0.6");
        let unexcited = learn_gains("0");
        assert!(
            (excited[0].truth - 2.0).abs() < 1e-9,
            "half the effectiveness needs twice the gain"
        );
        assert!(
            excited.iter().all(|gain| gain.trusted && (gain.value - gain.truth).abs() < 0.1),
            "{excited:?}"
        );
        assert!(
            !unexcited[0].trusted && (unexcited[0].value - unexcited[0].truth).abs() > 0.5,
            "{unexcited:?}"
        );
    }
}

/// Theorem 3.
#[test]
fn regret_stops_growing_with_adaptation_and_not_without() {
    let compute_regrets = |duration: &str| {
        let cells =
            run_study(&load_example("methods/learning", &[("duration = 600", duration)])).1.cells;
        [0, 1].map(|column| cells[column].regret.unwrap())
    };
    let short = compute_regrets("duration = 600");
    let long = compute_regrets("duration = 2400");
    assert!(long[0] > 3.9 * short[0] && long[1] < 1.05 * short[1], "{short:?} and {long:?}");
}

#[test]
fn each_equilibrium_has_its_own_law_and_switching_waits_for_the_dwell_time() {
    // The reference stays where it starts, so only the error feedback changes the input.
    let settings = "dwell = 0.1\nouter.current = \"(gap + offset)*sqrt(g*mass/pull)\"\nfeedback = [[-300, -5]]\n\
        lyapunov_weight = [[2000, 2]]\ngamma = 1\nbeta = 1e9\n[study]\ncontrollers = [\"ac-rl\"]";
    let (directory, _) = run_study(&load_example("levitation", &[("dwell = 0.1", settings)]));
    let mut controller =
        Controller::load(directory.path().join("controllers/ac-rl.safetensors")).unwrap();
    let mut hold_gap = |gap: f32, steps: usize| {
        (0..steps).map(|_| controller.step(&[gap, 0.0, 0.02]).unwrap().0[0]).collect::<Vec<_>>()
    };
    // The regimes meet at 0.025. An error makes the estimates, and so the current, rise slowly.
    hold_gap(0.0249, 2);
    let currents = hold_gap(0.0251, 20);
    let jumps: Vec<_> = (1..20).filter(|k| (currents[*k] - currents[k - 1]).abs() > 1e-3).collect();
    assert_eq!(
        jumps,
        [8],
        "the second regime starts from its initial estimates, after ten periods: {currents:?}"
    );
}

/// Checks the plant `ẋ = u − 1`, with the uncontrollable state `ẇ = −w`.
fn check_integrator(uncertainty: &str) -> Check {
    let text = format!(
        "[plant]\ninputs.u = {{ min = -1, max = 3 }}\nstates.x = {{ rate = \"u - 1\" }}\nstates.w = {{ rate = \"-w\" }}\n\
        [task]\nperiod = 0.1\nduration = 1\ncost = \"x^2\"\n[ac-rl]\nfeedback = [[10, 0]]\n[uncertainty]\n{uncertainty}"
    );
    check(&Scenario::parse("integrator", &text).unwrap()).unwrap()
}

#[test]
fn check_matches_closed_forms_on_an_integrator() {
    let weak = check_integrator("effectiveness.u = 0.5");
    assert_eq!((weak.controllable_states, weak.unmatched), (1, Some(0.0)));
    // Half of 3 leaves 0.5 above the trim of 1, in a range of 4.
    assert!((weak.faults[0].headroom.unwrap() - 0.125).abs() < 1e-9);
    // Deadbeat feedback with a delay of d periods gives z² − dz + d, which is stable up to d = 1.
    assert!((weak.delay_margin.unwrap() - 0.1).abs() < 1e-4);

    let untrimmable = check_integrator("effectiveness.u = 0.3");
    assert!(
        untrimmable.faults[0].headroom.is_none()
            && untrimmable.warnings.iter().any(|warning| warning.contains("cannot be held"))
    );
    assert_eq!(check_integrator("disturbance.w = [-1, 1]").unmatched, Some(1.0));
}

#[test]
fn check_warns_of_a_weak_actuator_a_long_period_and_a_missing_sensor() {
    let list_warnings = |limit: f64, period: f64, measured: &str| {
        let text = format!(
            "[plant]\ninputs.u = {{ min = -9, max = {limit} }}\nmeasurements.y = \"{measured}\"\n\
            states.x = {{ rate = \"2*x + u\", start = [-1, 1] }}\nstates.w = {{ rate = \"-w\" }}\n\
            [task]\nperiod = {period}\nduration = 5\ncost = \"x^2\"\nfailure = \"abs(x) > 5\""
        );
        check(&Scenario::parse("unstable", &text).unwrap()).unwrap().warnings.join("\n")
    };
    // From x = −1 it takes u > 2, and a period multiplies x by exp(2·period).
    assert!(list_warnings(0.5, 0.1, "x").contains("lie 4.00 times as far"));
    assert!(list_warnings(3.0, 1.0, "x").contains("grows 7.39 times"));
    assert!(list_warnings(3.0, 0.1, "w").contains("add a sensor"));
    assert!(
        !list_warnings(2.1, 0.1, "x").contains("the trim")
            && !list_warnings(2.1, 0.1, "x").contains("as far")
    );
}

#[test]
fn pendulum_matches_the_step_equation_of_gymnasium() {
    let scenario = load_example(
        "pendulum",
        &[(
            "[uncertainty]",
            "[study]\ncontrollers = [\"policy\"]\n[training]\nsteps = 1e5\n[uncertainty]",
        )],
    );
    let (directory, results) = run_study(&scenario);
    let controller =
        Controller::load(directory.path().join("controllers/policy.safetensors")).unwrap();
    let worst = results.cells[1].worst;
    let mut was_clipped = false;
    for episode in (0..8).chain([worst.episode]) {
        let replay = fly(&scenario, &controller, Some("short rod"), episode, 0).unwrap();
        assert!(
            replay.rows.len() == 201
                && (episode != worst.episode || replay.outcome == worst.outcome)
        );
        for pair in replay.rows.windows(2) {
            let [_, theta, speed, torque] = pair[0][..] else { panic!("expected four columns") };
            let speed = (speed + (30.0 * theta.sin() + 12.0 * torque) * 0.05).clamp(-8.0, 8.0);
            assert!(
                (pair[1][2] - speed).abs() < 1e-5
                    && ((pair[1][1] - theta - 0.05 * speed) / 2.0).sin().abs() < 1e-5
            );
            was_clipped |= speed.abs() == 8.0;
        }
    }
    assert!(was_clipped);
}
