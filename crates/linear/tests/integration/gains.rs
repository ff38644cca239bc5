//! Intervals of gains against closed forms, and against eigenvalues.

use crate::support::{Random, TIMES};
use faer::mat;
use rand::RngExt;
use trimtab_linear::gains::SisoLoop;
use trimtab_linear::{ContinuousSystem, DiscreteSystem, Matrix, Time, poles};

/// `numerator/(sⁿ + denominator)`, with the coefficients from the lowest power.
fn build_transfer_function(time: Time, numerator: &[f64], denominator: &[f64]) -> SisoLoop {
    let n = denominator.len();
    SisoLoop {
        time,
        a: Matrix::from_fn(
            n,
            n,
            |i, j| if i + 1 == n { -denominator[j] } else { f64::from(j == i + 1) },
        ),
        b: Matrix::from_fn(n, 1, |i, _| f64::from(i + 1 == n)),
        c: Matrix::from_fn(1, n, |_, j| numerator.get(j).copied().unwrap_or(0.0)),
        d: 0.0,
    }
}

#[test]
fn gain_intervals_match_routh_and_jury_criteria() {
    let proper =
        SisoLoop { time: Time::Continuous, a: mat![[1.0]], b: mat![[1.0]], c: mat![[3.0]], d: 1.0 };
    for (plant, bounds, counts) in [
        (
            build_transfer_function(Time::Continuous, &[1.0], &[0.0, 2.0, 3.0]),
            &[0.0, 6.0][..],
            &[1, 0, 2][..],
        ),
        (build_transfer_function(Time::Continuous, &[1.0], &[0.0, 0.0]), &[0.0], &[1, 2]),
        (build_transfer_function(Time::Discrete, &[2.0], &[-1.5]), &[0.25, 1.25], &[1, 0, 1]),
        (build_transfer_function(Time::Continuous, &[0.0], &[1.0]), &[], &[0]),
        // The pole is at 1 − 3k/(1 + k).
        (proper, &[-1.0, 0.5], &[0, 1, 0]),
    ] {
        let intervals = plant.find_gain_intervals(&|| false).unwrap();
        assert_eq!(intervals.iter().map(|gains| gains.unstable).collect::<Vec<_>>(), counts);
        assert!(
            intervals.iter().zip(bounds).all(|(gains, cut)| (gains.high - cut).abs() < 1e-12),
            "{intervals:?}"
        );
    }
}

#[test]
fn ten_thousand_random_plants_agree_with_their_eigenvalues() {
    let mut random = Random::new(0);
    let mut several = 0;
    for index in 0..10_000 {
        let time = TIMES[index % 2];
        let n = random.0.random_range(1..=10);
        let dense = |a: Matrix, random: &mut Random| SisoLoop {
            time,
            a,
            b: random.matrix(n, 1),
            c: random.matrix(1, n),
            d: 0.0,
        };
        let plant = match index / 2 % 4 {
            0 => dense(random.stable(time, n), &mut random),
            1 => dense(random.matrix(n, n), &mut random),
            // Light damping gives many crossings.
            2 => {
                let rotation = random.matrix(n, n);
                let one = Matrix::identity(n, n);
                let a = if time == Time::Discrete {
                    rotation.qr().compute_Q() * 0.9
                } else {
                    &rotation - rotation.transpose() - one * 0.1
                };
                dense(a, &mut random)
            }
            // Any relative degree.
            _ => {
                let zeros = random.0.random_range(1..=n);
                let both = random.matrix(n, 2);
                build_transfer_function(time, &both.col_as_slice(0)[..zeros], both.col_as_slice(1))
            }
        };
        let intervals = plant.find_gain_intervals(&|| false).unwrap();
        let stable = intervals.iter().filter(|gains| gains.unstable == 0).count();
        assert!(stable <= n.div_ceil(2));
        several += usize::from(stable > 1);

        let near_ends = intervals[1..]
            .iter()
            .flat_map(|gains| [1.0 - 1e-6, 1.0 + 1e-6].map(|factor| gains.low * factor));
        let anywhere: Vec<_> =
            (0..20).map(|_| 0.05 * random.0.random_range(-8.0..8.0_f64).sinh()).collect();
        for k in near_ends.chain(anywhere) {
            let growths: Vec<_> = poles(&plant.closed_loop(k))
                .unwrap()
                .into_iter()
                .map(|pole| time.compute_growth(pole))
                .collect();
            let interval = intervals.iter().find(|gains| gains.low < k && k < gains.high);
            if let Some(interval) = interval
                .filter(|_| growths.iter().all(|growth| growth.abs() > 1e-11 * k.abs().max(1.0)))
            {
                assert_eq!(
                    interval.unstable,
                    growths.iter().filter(|growth| **growth > 0.0).count(),
                    "plant {index}, k = {k}"
                );
            }
        }
    }
    assert!(several > 20, "{several}");
}

#[test]
fn gain_interval_approaches_continuous_one_under_fast_sampling() {
    let lags = |poles: &[f64]| {
        let n = poles.len();
        let a = Matrix::from_fn(n, n, |i, j| if i == j { poles[i] } else { f64::from(j == i + 1) });
        SisoLoop { a, ..build_transfer_function(Time::Continuous, &[1.0], poles) }
    };
    let stable = |plant: &SisoLoop| {
        let intervals = plant.find_gain_intervals(&|| false).unwrap();
        intervals.into_iter().filter(|gains| gains.unstable == 0).collect::<Vec<_>>()
    };
    for (plant, period) in [
        (lags(&[-1.0; 4]), 1e-4),
        (lags(&[-1.0; 8]), 1e-2),
        (lags(&[-1.0, -2.0, -3.0, -4.0, -5.0, -6.0]), 1e-4),
        (lags(&[0.2, -1.0, -1.0, -1.0, -1.0]), 1e-3),
        (lags(&[0.0, -1.0, -2.0, -3.0, -4.0]), 1e-4),
        (
            build_transfer_function(Time::Continuous, &[1.0], &[1.0, 6.0, 15.0, 20.0, 15.0, 6.0]),
            1e-5,
        ),
    ] {
        let DiscreteSystem { a, b } =
            ContinuousSystem { a: plant.a.clone(), b: plant.b.clone() }.discretise(period);
        let exact = stable(&plant);
        let sampled = stable(&SisoLoop { time: Time::Discrete, a, b, ..plant });
        // Holding the input is a delay of half a period.
        let near =
            |interval: f64, other: f64| (interval - other).abs() < 2.0 * period * exact[0].high;
        assert!(
            sampled.len() == 1
                && near(sampled[0].low, exact[0].low)
                && near(sampled[0].high, exact[0].high),
            "{sampled:?}, {exact:?}"
        );
    }
}
