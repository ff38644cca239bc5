//! The steady gain from 1,000 random step tests: `cargo bench --bench steady_gain`.

#[path = "../tests/integration/identification/step_tests.rs"]
mod step_tests;

fn main() {
    let misses = step_tests::check_random_step_tests(20_000..21_000);
    // A model with an integrator has no steady gain, and is a miss without a sign.
    assert!(!misses.iter().any(|(_, ratio)| *ratio < 0.0), "a gain has the wrong sign");
}
