//! Mistakes in a scenario are found at their line, with a remedy.

use miette::Diagnostic;
use trimtab_scenario::{Builtin, Scenario};

/// The text of the built-in `name`, with the first occurrence of `old` replaced by `new`.
fn edit_builtin(name: &str, old: &str, new: &str) -> String {
    let text = Builtin::find(name).unwrap().text;
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}

/// Asserts that `parse` or `require_trim` rejects `text` at the line of `fragment`, with `expected` in the message
/// or its help.
fn assert_rejected(text: &str, fragment: &str, expected: &str) {
    let Err(error) =
        Scenario::parse("test.toml", text).and_then(|scenario| scenario.require_trim())
    else {
        panic!("accepted: {fragment}")
    };
    let line = 1 + text[..text.rfind(fragment).unwrap()].matches('\n').count();
    let report = format!("{error} / {}", error.help().unwrap());
    assert!(
        error.is_bad_input() && report.starts_with(&format!("test.toml, line {line}:")),
        "{fragment}: {report}"
    );
    assert!(report.contains(expected), "{fragment}: {report}");
}

#[test]
fn each_plant_task_or_case_mistake_is_reported_at_its_line() {
    for (old, new, expected) in [
        ("duration = 6", "duraton = 6", "did you mean `duration`"),
        ("hold = 1", "hodl = 1", "did you mean `hold`"),
        ("[uncertainty]", "[uncertanity]", "did you mean `uncertainty`"),
        ("start = [-2, 2]", "Start = [-2, 2]", "did you mean `start`"),
        ("g*sin(swing))/rope", "g*sin(swing))/rop", "did you mean `rope`"),
        ("effectiveness.force = 0.4", "effectiveness.forse = 0.4", "did you mean `force`"),
        ("effectiveness.force = 0.4", "effectiveness.force = 40", "fraction that remains"),
        ("effectiveness.force = 0.4", "effectiveness.any_2 = 0.4", "there is no input"),
        ("start = [-2, 2]", "start = [-2, 0, 2]", "a range has 2 bounds"),
        ("start = [-2, 2]", "start = [2, -2]", "exceeds its upper bound"),
        ("start = [-2, 2]", "start = [-2, nan]", "finite"),
        ("rope = 1.5", "rope = nan", "finite"),
        ("rope = 1.5", "rope = 1,5", "write numbers like 0.5"),
        ("rope = 1.5", "rope = \"2*load\"", "[plant.values]"),
        ("rope = 1.5", "rope = 1.5, t = 2", "already has a meaning"),
        ("rope = 1.5", "rope = 1.5, omega = 2", "declared twice"),
        ("max = 100", "max = -100", "greater than `min`"),
        ("period = 0.05", "period = 0", "greater than 0"),
        ("duration = 6", "duration = 1e9", "1000000 periods"),
        ("hold = 1", "hold = 7", "less than the duration"),
        ("v = { rate = \"acc", "v = { next = \"acc", "mixes `rate` with `next`"),
        (
            "failure = \"abs(x) > 2.5 or abs(swing) > 0.8",
            "failure = \"abs(x) - 2.5",
            "a condition is needed",
        ),
        ("name = \"weak drive\"", "name = \"nominal\" ", "a unique name"),
        ("load = [2, 15], friction", "load = \"25%\", friction", "±25%"),
        ("pull = \"load", "pull = \"acceleration*load", "in terms of itself"),
        ("x = { rate = \"v\"", "x = { rate = \"1\"", "no trim"),
        ("x = { rate = \"v\"", "x = { rate = \"0.1*x\"", "cannot be stabilised"),
        ("x = { rate = \"v\"", "x = { rate = \"v + sqrt(x + 1) - 1\"", "NaN"),
        ("cost = \"x^2", "cost = \"sqrt(x)", "NaN or infinite"),
        ("failure = \"abs(x)", "failure = \"ln(x - 9)", "NaN or infinite"),
        ("effectiveness.force = 0.4", "lag.forse = 0.4", "did you mean `force`"),
        ("effectiveness.force = 0.4", "delay = 50", "32 periods"),
        ("effectiveness.force = 0.4", "dropout = 10", "write 0.1 for 10%"),
        ("effectiveness.force = 0.4", "gust.v = { size = 1, time = 0 }", "greater than 0"),
        ("min = -100", "min = 10", "no trim within its limits"),
    ] {
        assert_rejected(&edit_builtin("crane", old, new), new, expected);
    }
    assert_rejected(&edit_builtin("aircraft", "[0, 1, 0]", "[0, 1]"), "[0, 1]", "there must be 3");
    assert_rejected(
        &edit_builtin("aircraft", "every = 4", "value = 4"),
        "value = 4",
        "not well defined",
    );
    assert_rejected(
        &edit_builtin("levitation", "gap = 0.03 }", "gap = 0.5 }"),
        "gap = 0.5 }",
        "no trim within its limits",
    );
    assert_rejected(
        &edit_builtin("tanks", "pressure_a/rho_g", "pressure_a"),
        "from = \"pressure_a",
        "does not reconstruct",
    );
    assert_rejected(
        &edit_builtin("tanks", "rho_g*b\"", "pump_b + b\""),
        "pump_b + b",
        "cannot depend on an input",
    );
}

#[test]
fn each_invalid_setting_is_reported_at_its_line() {
    for (section, line, expected) in [
        ("ac-rl", "feedback = [[1, 2, 3]]", "there must be 4"),
        ("ac-rl", "feedback = [[1, 2, 3, 4], [1, 2, 3, 4]]", "there must be 1"),
        ("ac-rl", "feedback = [[-50, 0, 0, 0]]", "does not stabilise"),
        ("ac-rl", "lyapunov_weight = [[2, 2, -2, 2]]", "positive definite"),
        ("ac-rl", "outer = \"pid\"", "\"lqr\""),
        ("ac-rl", "outer.force = \"-force\"", "cannot depend on an input"),
        ("ac-rl", "headroom = 1", "under 1"),
        ("training", "hidden = [64, 0]", "whole number"),
        ("training", "activation = \"Tanh\"", "did you mean `tanh`"),
        ("training", "discount = 1.5", "under 1"),
        ("study", "episodes = -3", "whole number"),
    ] {
        assert_rejected(
            &format!("{}\n[{section}]\n{line}\n", Builtin::find("crane").unwrap().text),
            line,
            expected,
        );
    }
}
