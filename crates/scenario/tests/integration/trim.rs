//! The trim and its linearisation, against closed forms.

use trimtab_scenario::Scenario;
use trimtab_sim::Trim;

use crate::{assert_close, format_scenario, parse_scenario};

fn find_trim(text: &str) -> Trim {
    let scenario = parse_scenario(text);
    scenario.require_trim().unwrap();
    scenario.problem.trim
}

#[test]
fn input_with_zero_gain_at_mid_range_is_trimmed_with_or_without_a_guess() {
    for text in [include_str!("../data/ball.toml"), include_str!("../data/ball-hint.toml")] {
        assert_close(find_trim(text).u[0], 0.026367 * (9.81_f64 / 1.565e-3).sqrt(), 1e-9);
    }
}

#[test]
fn reactor_is_trimmed_within_its_limits() {
    let Trim { x, u, .. } = find_trim(include_str!("../data/reactor.toml"));
    let [a, b, temperature, jacket] = x[..] else { panic!("expected four states") };
    assert!((5.0..=100.0).contains(&u[0]) && (-8500.0..=0.0).contains(&u[1]) && b == 0.6);
    let rate = 1.287e12 * (-9758.3 / (temperature + 273.15)).exp();
    assert_close(rate * (a - b), u[0] * b, 1e-7);
    assert_close(866.88 * (temperature - jacket), -u[1], 1e-5);
}

#[test]
fn trim_is_the_equilibrium_at_the_goal_of_the_task() {
    let tanks = find_trim(include_str!("../data/tanks.toml"));
    assert_close(tanks.x[1], 3.0, 1e-6);
    assert_close(tanks.u[0], 3.0_f64.sqrt(), 1e-6);

    for cost in ["", "cost = \"(h - 10000)^2 + 25*v^2 + 25*a^2\""] {
        let altitude = format!(
            "[plant]\ninputs.a = {{ min = -1, max = 1 }}\n\
             states.h = {{ rate = \"v\", start = [9000, 9100] }}\nstates.v = {{ rate = \"a - 0.1*v\" }}\n\
             [task]\nperiod = 0.01\nduration = 60\nsuccess = \"abs(h - 10000) < 0.05\"\n{cost}"
        );
        assert_close(find_trim(&altitude).x[0], 10_000.0, 1e-3);
    }
}

#[test]
fn swing_up_is_trimmed_upright_although_the_cost_is_flat_at_zero() {
    let text = "[plant]\ninputs.u = { min = -3, max = 3 }\n\
        states.x = { rate = \"v\", angle = true, start = [-3.14, 3.14] }\n\
        states.v = { rate = \"u - 9.81*sin(x)\" }\n\
        [task]\nperiod = 0.05\nduration = 10\ncost = \"1 + cos(x)\"\nsuccess = \"cos(x) < -0.99\"";
    assert_close(find_trim(text).x[0].cos(), -1.0, 1e-6);
}

#[test]
fn quadrotor_trims_at_hover_with_the_linearisation_of_the_thesis() {
    let Trim { x, u, rates, .. } = Scenario::load("landing").unwrap().problem.trim;
    assert_eq!(x, [0.0; 12]);
    u.iter().for_each(|thrust| assert_close(*thrust, 1.2 * 9.81 / 4.0, 1e-9));
    assert_close(rates.a[(6, 4)], 9.81, 1e-9);
    assert_close(rates.a[(7, 3)], -9.81, 1e-9);
    assert_close(rates.b[(8, 0)], 1.0 / 1.2, 1e-9);
    assert_close(rates.b[(9, 2)], -0.3 / 0.22, 1e-9);
    assert_close(rates.b[(11, 1)], -0.05 / 0.44, 1e-9);
}

#[test]
fn encoder_has_a_unit_derivative_in_each_formulation() {
    for encoder in [
        "wrap(0.001*floor(x/0.001))",
        "0.001*floor(wrap(x)/0.001)",
        "2*pi/4096*(floor(x*4096/(2*pi)) - 4096*floor(x/(2*pi)))",
        "x - (x - 0.001*floor(x/0.001))",
    ] {
        let states = format!(
            "states.x = {{ rate = \"u\", start = [0.1, 0.3] }}\n\
             states.integral = {{ rate = \"{encoder} - 0.2\" }}"
        );
        assert_close(find_trim(&format_scenario(&states, 0.1)).rates.a[(1, 0)], 1.0, 1e-9);
    }
}
