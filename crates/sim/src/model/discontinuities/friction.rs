//! Dry friction, and any other jump of the rates that holds the state on a surface `s = 0`.
//!
//! `sign(s)` becomes a mode `σ` in [−1, 1], with `ṡ = a − Bσ`. Each substep holds `σ` at its mean
//! over that substep, so a body sticks exactly, as in Filippov's solution, without short steps.

use trimtab_graph::{
    Binary, Compiled, Expr, Function, Unary, create_constants, create_symbols, derivatives, dot,
    fold_graph, jacobian,
};

use crate::Point;

/// The number of projected Gauss–Seidel sweeps over coupled switches.
const SWEEP_COUNT: usize = 16;
/// The distance from a surface at which the rates are compared, relative to the state's magnitude.
const JUMP_DISTANCE: f64 = 1e-9;
/// The number of Newton steps that project a point on a level set of `s`.
const PROJECTION_STEP_COUNT: usize = 8;

/// The rates, with a mode symbol substituted for each switch.
pub(super) struct Switches {
    pub(super) rates: Vec<Expr>,
    pub(super) modes: Vec<Expr>,
    surfaces: Vec<Expr>,
}

/// A comparison that is true where `orientation·s > 0`, for the surface `s` of a switch.
struct Comparison {
    node: Expr,
    switch_index: usize,
    orientation: f64,
}

/// The terms of `ṡ = a − Bσ` for all switches of a plant.
#[derive(Clone)]
pub(super) struct Friction {
    pub(super) switch_count: usize,
    /// `(point, disturbance) → (s, a, B)`, with `B` in row-major order.
    terms: Function,
}

/// Finds the comparisons in `rates` whose surface attracts the state near any of `samples`.
pub(super) fn find_switches(
    point: &Point,
    rates: &[Expr],
    samples: &[Vec<f64>],
) -> Option<Switches> {
    let candidates = list_state_comparisons(point, rates);
    if candidates.is_empty() {
        return None;
    }
    let rate_program = Compiled::new(&point.flatten(), rates);
    let mut surfaces = Vec::new();
    let mut signatures: Vec<Vec<f64>> = Vec::new();
    let mut comparisons = Vec::new();
    for (node, surface) in candidates {
        let gradient = jacobian(std::slice::from_ref(&surface), &point.x);
        let outputs = [std::slice::from_ref(&surface), gradient.entries()].concat();
        let program = Compiled::new(&point.flatten(), &outputs);
        if !samples.iter().any(|sample| is_attracting(&program, &rate_program, sample)) {
            continue;
        }
        // Two expressions define the same surface if their values at the samples are proportional.
        let signature: Vec<_> = samples.iter().map(|sample| program.evaluate(sample)[0]).collect();
        let known_index = signatures.iter().position(|known| are_proportional(known, &signature));
        let switch_index = known_index.unwrap_or_else(|| {
            surfaces.push(surface);
            signatures.push(signature.clone());
            surfaces.len() - 1
        });
        let orientation = (signature[0] * signatures[switch_index][0]).signum();
        comparisons.push(Comparison { node, switch_index, orientation });
    }
    let modes = create_symbols(surfaces.len());
    let rates = substitute_modes(point, rates, &comparisons, &modes);
    (!modes.is_empty()).then_some(Switches { rates, modes, surfaces })
}

/// Each node `a < b` or `a ≤ b` in `rates` that depends on the state, with its surface `b − a`.
fn list_state_comparisons(point: &Point, rates: &[Expr]) -> Vec<(Expr, Expr)> {
    let mut comparisons = Vec::new();
    fold_graph(rates, |node, _: &[()]| {
        if let (Some(Binary::Less | Binary::AtMost), [a, b]) = (node.as_binary(), node.arguments())
        {
            comparisons.push((node.clone(), b - a));
        }
    });
    comparisons.retain(|(_, surface)| surface.depends_on(&point.x));
    comparisons
}

fn are_proportional(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(x, y)| (x * b[0] - y * a[0]).abs() <= 1e-9 * (x * b[0]).abs())
}

/// Whether `ṡ` jumps down across `s = 0` near `sample`. `surface` outputs `s`, then its gradient.
fn is_attracting(surface: &Compiled, rates: &Compiled, sample: &[f64]) -> bool {
    let project_on_level = |level: f64| {
        let mut point = sample.to_vec();
        for _ in 0..PROJECTION_STEP_COUNT {
            let values = surface.evaluate(&point);
            let step = (values[0] - level) / values[1..].iter().map(|g| g * g).sum::<f64>();
            point.iter_mut().zip(&values[1..]).for_each(|(x, gradient)| *x -= step * gradient);
        }
        point
    };
    let compute_surface_rate = |level: f64| {
        let point = project_on_level(level);
        let gradient = &surface.evaluate(&point)[1..];
        gradient.iter().zip(rates.evaluate(&point)).map(|(g, rate)| g * rate).sum::<f64>()
    };
    let gradient = &surface.evaluate(sample)[1..];
    let magnitude: f64 = gradient.iter().zip(sample).map(|(g, x)| (g * x).abs()).sum();
    let [below, above, far_below, far_above] =
        [-1.0, 1.0, -2.0, 2.0].map(|side| compute_surface_rate(side * JUMP_DISTANCE * magnitude));
    // For continuous rates, the difference would double with the distance.
    let jump = below - above;
    jump > 0.9 * (far_below - far_above).abs() && jump > 1e-7 * (below.abs() + above.abs())
}

/// Replaces each comparison in `rates` by the fraction `(1 ± σ)/2` of the time for which it is true.
fn substitute_modes(
    point: &Point,
    rates: &[Expr],
    comparisons: &[Comparison],
    modes: &[Expr],
) -> Vec<Expr> {
    let find_comparison =
        |node: &Expr| comparisons.iter().find(|comparison| comparison.node.is_same_node(node));
    fold_graph(rates, |node, arguments: &[Expr]| {
        if let Some(comparison) = find_comparison(node) {
            return 0.5 + 0.5 * (comparison.orientation * &modes[comparison.switch_index]);
        }
        match (node.as_binary(), node.arguments()) {
            (Some(Binary::Sub), [a, b]) => match find_comparison(a).zip(find_comparison(b)) {
                Some((a, b)) if a.switch_index == b.switch_index => {
                    0.5 * (a.orientation - b.orientation) * &modes[a.switch_index]
                }
                _ => node.with_arguments(arguments),
            },
            (_, [condition, ..]) if node.is_select() => match find_comparison(condition) {
                Some(comparison) if can_blend(point, node) => {
                    blend_branches(arguments, &modes[comparison.switch_index], comparison)
                }
                // `select` would treat any nonzero fraction as true, so it keeps the comparison.
                _ => condition.select(&arguments[1], &arguments[2]),
            },
            _ => node.with_arguments(arguments),
        }
    })
}

/// The mean of a `select` with `arguments` `[fraction, if_true, if_false]`. Each branch is evaluated
/// with `mode` at its value on that side of the surface.
fn blend_branches(arguments: &[Expr], mode: &Expr, comparison: &Comparison) -> Expr {
    let [if_true, if_false] = [(1, 1.0), (2, -1.0)].map(|(index, side)| {
        let branch = Function::new(vec![mode.clone()], vec![arguments[index].clone()]);
        branch.call(&[&[(side * comparison.orientation).into()]]).remove(0)
    });
    &if_false + &arguments[0] * (if_true - &if_false)
}

/// Whether both branches of `select` are certain to be defined on both sides of its condition.
fn can_blend(point: &Point, select: &Expr) -> bool {
    let (condition, branches) = select.arguments().split_at(1);
    let is_compared = |x: &&Expr| condition[0].depends_on(std::slice::from_ref(x));
    let compared_states: Vec<_> = point.x.iter().filter(is_compared).cloned().collect();
    let mut is_defined = true;
    fold_graph(branches, |node, _: &[()]| {
        let restricted_operand = match (node.as_unary(), node.as_binary()) {
            (Some(Unary::Sqrt | Unary::Ln), _) | (_, Some(Binary::Pow)) => &node.arguments()[0],
            (_, Some(Binary::Div)) => &node.arguments()[1],
            _ => return,
        };
        is_defined &= !restricted_operand.depends_on(&compared_states);
    });
    is_defined
}

impl Switches {
    /// The rates with `σ = sign(s)`. On a surface, they are the mean of the rates on its two sides.
    pub(super) fn substitute_signs(&self) -> Vec<Expr> {
        let signs: Vec<_> = self.surfaces.iter().map(Expr::sign).collect();
        Function::new(self.modes.clone(), self.rates.clone()).call(&[&signs])
    }
}

impl Friction {
    pub(super) fn new(point: &Point, Switches { rates, modes, surfaces }: &Switches) -> Self {
        let disturbance = create_symbols(rates.len());
        let rates: Vec<_> = rates.iter().zip(&disturbance).map(|(rate, d)| rate + d).collect();
        let gradients = jacobian(surfaces, &point.x);
        let surface_rates: Vec<_> = derivatives(surfaces, &point.t)
            .into_iter()
            .enumerate()
            .map(|(k, time_derivative)| time_derivative + dot(gradients.row(k), &rates))
            .collect();
        let b = jacobian(&surface_rates, modes).entries().iter().map(|entry| -entry).collect();
        let terms = Function::new(modes.clone(), [surfaces.clone(), surface_rates, b].concat())
            .call(&[&create_constants(&vec![0.0; modes.len()])]);
        Self {
            switch_count: modes.len(),
            terms: Function::new([point.flatten(), disturbance].concat(), terms),
        }
    }

    /// The mean of each mode over the `h` seconds after `point`.
    pub(super) fn compute_modes(&self, point: &Point, disturbance: &[Expr], h: f64) -> Vec<Expr> {
        let count = self.switch_count;
        let terms = self.terms.call(&[&point.flatten(), disturbance]);
        let terms: Vec<_> = terms.iter().map(Expr::round_to_single).collect();
        let s = &terms[..count];
        let a = &terms[count..2 * count];
        let b: Vec<_> = terms[2 * count..].chunks(count).collect();
        // With the lower bound, a switch whose friction force is zero slides.
        let inverse_diagonal: Vec<_> = (0..count).map(|k| 1.0 / b[k][k].max(1e-20)).collect();
        // `ṡₖ` without the friction of switch `k` itself.
        let compute_free_rate = |k: usize, modes: &[Expr]| {
            let coupling = (0..count).filter(|j| *j != k).map(|j| &b[k][j] * &modes[j]);
            &a[k] - coupling.sum::<Expr>()
        };

        // Moreau's step: the modes that minimise each |s| at the end of the substep. Without coupling,
        // the result does not depend on these sweeps.
        let mut modes = vec![Expr::from(0.0); count];
        for k in (0..count).cycle().take(SWEEP_COUNT * count) {
            let unclamped = (compute_free_rate(k, &modes) + &s[k] / h) * &inverse_diagonal[k];
            modes[k] = unclamped.clamp(-1.0, 1.0);
        }
        // A switch slides until `s` reaches zero, and then sticks or reverses.
        let compute_mean_mode = |k: usize| {
            let free_rate = compute_free_rate(k, &modes);
            let sign = s[k].sign();
            let increment = h * (&free_rate - &b[k][k] * &sign);
            let reaches_zero = (&sign * (&s[k] + &increment)).at_most(0.0);
            let sliding_fraction = (-&s[k] / increment).clamp(0.0, 1.0);
            let final_mode = (free_rate * &inverse_diagonal[k]).clamp(-1.0, 1.0);
            reaches_zero.select(&final_mode + sliding_fraction * (&sign - &final_mode), sign)
        };
        (0..count).map(compute_mean_mode).collect()
    }
}
