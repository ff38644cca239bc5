//! Prints the seconds that one step of a controller takes.
//!
//! `cargo run --release --example step_time -- CONTROLLER`

use std::time::Instant;

use trimtab::Controller;

const STEP_COUNT: u32 = 50_000;
/// The fastest trial is reported.
const TRIAL_COUNT: u32 = 9;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut controller =
        Controller::load(std::env::args().nth(1).ok_or("usage: step_time CONTROLLER")?)?;
    let mut y = vec![0.1; controller.description().measurements.len()];
    let mut min_seconds = f64::INFINITY;
    for _ in 0..TRIAL_COUNT {
        let start = Instant::now();
        for step in 0..STEP_COUNT {
            // Each reading depends on the last input, as in a closed loop.
            y[0] = 0.001 * controller.step(&y)?.0[0] + 0.01 * (step % 7) as f32;
        }
        min_seconds = min_seconds.min(start.elapsed().as_secs_f64() / f64::from(STEP_COUNT));
    }
    println!("{min_seconds}");
    Ok(())
}
