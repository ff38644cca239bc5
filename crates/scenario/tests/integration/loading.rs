//! Built-in scenarios, includes, vectors and overrides.

use trimtab_scenario::{BUILTINS, Builtin, Scenario};
use trimtab_sim::Interval;

use crate::parse_scenario;

/// The parts of `scenario` that its text determines, in a form that can be compared.
fn summarise(scenario: &Scenario) -> String {
    let Scenario { title, problem, uncertainty, cases, .. } = scenario;
    format!("{title} {:?} {} {uncertainty:?} {cases:?}", problem.trim, problem.fine_substeps)
}

#[test]
fn builtins_have_a_trim_and_parse_identically_with_crlf_and_a_byte_order_mark() {
    for Builtin { name, text } in BUILTINS {
        let scenario = Scenario::parse(name, text).unwrap();
        assert!(scenario.problem.has_trim() && scenario.require_trim().is_ok(), "{name}");
        let windows_text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(summarise(&Scenario::parse(name, &windows_text).unwrap()), summarise(&scenario));
    }
}

#[test]
fn include_merges_tables_by_key_into_a_self_contained_text() {
    let scenario = parse_scenario("include = \"crane\"\n[plant.parameters]\nrope = 2");
    let edited = Builtin::find("crane").unwrap().text.replace("rope = 1.5", "rope = 2");
    assert_eq!(summarise(&scenario), summarise(&parse_scenario(&edited)));
    assert!(!scenario.text.contains("include"));
    assert_eq!(summarise(&parse_scenario(&scenario.text)), summarise(&scenario));
}

const VECTOR_SCENARIO: &str = "[plant]\nparameters.gain = [1, 2, 3]\n\
    inputs.u = { size = 3, min = -1, max = [1, 2, 3] }\nstates.x = { size = 3, rate = \"gain*u\" }\n\
    [task]\nperiod = 0.1\nduration = 1\ncost = \"dot(x, x)\"\n\
    [[case]]\nname = \"varied\"\nparameters.gain = [4, 5, [6, 7]]\nnoise = { x = 0.1, x2 = 0.2 }";

#[test]
fn vector_entries_apply_to_each_component_without_an_entry() {
    let scenario = parse_scenario(VECTOR_SCENARIO);
    assert_eq!(scenario.problem.plant.input_scales(), [1.0, 1.5, 2.0]);
    let conditions = &scenario.find_case("varied").unwrap().conditions;
    assert_eq!(conditions.noise, [0.1, 0.2, 0.1].map(Interval::point));
    let expected = [Interval::point(4.0), Interval::point(5.0), Interval { min: 6.0, max: 7.0 }];
    assert_eq!(conditions.ranges.parameters, expected);
}

#[test]
fn with_overrides_changes_existing_paths_and_rejects_others() {
    let scenario = parse_scenario(VECTOR_SCENARIO);
    let override_key = |key: &str| scenario.with_overrides(&[(key.to_owned(), 0.5.into())].into());
    let plant = override_key("plant.parameters.gain2").unwrap().problem.plant;
    assert_eq!(plant.nominal_parameters(), [1.0, 0.5, 3.0]);
    let delayed = override_key("case.1.delay").unwrap();
    assert_eq!(delayed.find_case("1").unwrap().conditions.ranges.delay, Interval::point(0.5));
    for key in ["plant.parameters.mass", "case.2.delay", "case.0.delay", "task..period"] {
        assert!(override_key(key).is_err_and(|error| error.to_string().contains(key)), "{key}");
    }
}
