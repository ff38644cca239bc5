//! What `check` reports about valid scenarios.

mod no_trim;

use trimtab::{Builtin, Scenario, check};

#[test]
fn check_reports_the_reference_limits_and_the_substeps_of_the_quadrotor() {
    let report = check(&Scenario::load("landing").unwrap()).unwrap();
    let hover_thrust = 1.2 * 9.81 / 4.0;
    // Half of 3 times hover leaves 0.5 times hover above the trim, of which the reference gets 80%.
    for limits in &report.reference_limits {
        assert!((limits.max - 1.4 * hover_thrust).abs() < 1e-9, "{limits:?}");
    }
    assert_eq!(report.substeps, [1, 50]);
    assert!(matches!(&report.warnings[..], [warning] if warning.contains("any one input at 25%")));
}

#[test]
fn check_gives_one_warning_for_each_questionable_edit() {
    for (name, old, new, expected) in [
        (
            "crane",
            "effectiveness.force = 0.4",
            "effectiveness.force = 0.1",
            "goes beyond [uncertainty]",
        ),
        ("crane", "abs(x) < 0.05", "abs(v - 1) < 0.05", "the trim is not a success"),
        ("crane", "abs(x) > 2.5", "abs(x) > 1.5", "start in the failure set"),
        ("crane", "cost =", "# cost =", "only success is rewarded"),
        ("tanks", "from = \"pressure_a/rho_g\", ", "", "ac-rl is left out"),
    ] {
        let text = Builtin::find(name).unwrap().text.replacen(old, new, 1);
        let warnings = check(&Scenario::parse(name, &text).unwrap()).unwrap().warnings;
        assert!(matches!(&warnings[..], [warning] if warning.contains(expected)), "{warnings:?}");
    }
}
