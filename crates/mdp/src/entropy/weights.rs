//! Optimisation of the mixture weights, by pairwise Frank–Wolfe steps.

use crate::vector::{add_scaled, argmax, dot};

const MAX_PAIRWISE_STEPS: usize = 50;
/// The number of gradient evaluations in one line search.
const MAX_BISECTIONS: usize = 16;

/// The gradient of the objective at a density, or `None` if it fails.
type GradientFunction<'a> = dyn FnMut(&[f64]) -> Option<Vec<f64>> + 'a;

/// `Σ weightᵢ·vectorᵢ`.
pub(super) fn compute_weighted_sum(weights: &[f64], vectors: &[Vec<f64>]) -> Vec<f64> {
    let mut sum = vec![0.0; vectors[0].len()];
    weights.iter().zip(vectors).for_each(|(weight, vector)| add_scaled(&mut sum, *weight, vector));
    sum
}

/// The Frank–Wolfe gap `gradient·(vertex − density)`.
pub(super) fn compute_gap(gradient: &[f64], vertex: &[f64], density: &[f64]) -> f64 {
    dot(gradient, vertex) - dot(gradient, density)
}

/// Repeatedly moves weight from the worst policy that has any to the best one, ranked by the
/// linearised objective. `density` is the weighted sum of `densities`. Stops early, with `None`,
/// if `compute_gradient` fails.
pub(super) fn optimise_weights(
    weights: &mut [f64],
    densities: &[Vec<f64>],
    mut density: Vec<f64>,
    compute_gradient: &mut GradientFunction,
) -> Option<()> {
    for _ in 0..MAX_PAIRWISE_STEPS {
        let gradient = compute_gradient(&density)?;
        let returns: Vec<_> = densities.iter().map(|density| dot(&gradient, density)).collect();
        let negate_if_active =
            |(value, weight): (&f64, &f64)| if *weight > 0.0 { -value } else { f64::NEG_INFINITY };
        let best = argmax(&returns);
        let worst =
            argmax(&returns.iter().zip(&*weights).map(negate_if_active).collect::<Vec<_>>());
        if best == worst {
            break;
        }
        let mut direction = densities[best].clone();
        add_scaled(&mut direction, -1.0, &densities[worst]);
        let step = search_line(&density, &direction, weights[worst], compute_gradient)?;
        density = shift_density(&density, step, &direction);
        weights[best] += step;
        weights[worst] -= step;
    }
    Some(())
}

/// Bisects for the longest step up to `max_step` at which the objective still rises along
/// `direction`.
fn search_line(
    density: &[f64],
    direction: &[f64],
    max_step: f64,
    compute_gradient: &mut GradientFunction,
) -> Option<f64> {
    let mut low = 0.0_f64;
    let mut high = max_step;
    for bisection in 0..MAX_BISECTIONS {
        let step = if bisection == 0 { high } else { low.midpoint(high) };
        if dot(&compute_gradient(&shift_density(density, step, direction))?, direction) >= 0.0 {
            low = step;
        } else {
            high = step;
        }
        if low == high {
            break;
        }
    }
    Some(low)
}

/// `max(density + step·direction, 0)`.
fn shift_density(density: &[f64], step: f64, direction: &[f64]) -> Vec<f64> {
    density.iter().zip(direction).map(|(d, change)| (d + step * change).max(0.0)).collect()
}
