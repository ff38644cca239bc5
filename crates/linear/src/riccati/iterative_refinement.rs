//! The fallback where doubling alone is inaccurate: balancing, and refinement in double-double precision.
//!
//! Doubling from zero needs an invertible `R` and a detectable cost. Doubling on the defect of another
//! approximation needs neither, so several initial guesses are tried. The last method is slower but
//! backward stable: an invariant subspace, refined by Newton's method.

use super::RiccatiSolution;
use super::doubling::DefectEquation;
use super::iterate::Iterate;
use super::pencil::{BOUNDARY_TOLERANCE, Pencil};
use crate::accuracy::MAX_RESIDUAL;
use crate::balancing::{balance, compute_balancing_scales, invert_scales};
use crate::controllability::check_stabilisable;
use crate::dense::{assemble_blocks, positive_or_one, scale_both_sides, symmetrise, try_inverse};
use crate::double_double::{DoubleDouble, Precision};
use crate::error::Mode;
use crate::{Complex, Error, Lqr, Matrix, solve_lyapunov};

const MAX_DOUBLINGS: usize = 56;
const MAX_CORRECTIONS: usize = 24;
/// A pole is stable if it clears the boundary by this fraction of the closed loop's norm.
const STABILITY_MARGIN: f64 = 32.0 * f64::EPSILON;
/// No further guess is tried after a solution with a smaller relative residual.
const TARGET_RESIDUAL: f64 = 1e-12;

/// The source of the first approximation.
#[derive(Clone, Copy, PartialEq)]
enum InitialGuess {
    /// The result of plain doubling.
    Given,
    Zero,
    /// The solution for identity weights.
    IdentityWeights,
    ScaledIdentity,
    StableSubspace,
}

/// Solves `lqr`, starting from the `approximation` that `iteration_count` iterations have produced.
pub(super) fn solve(
    lqr: &Lqr,
    approximation: Option<Matrix>,
    mut iteration_count: usize,
) -> Result<RiccatiSolution, Error> {
    use InitialGuess::{Given, IdentityWeights, ScaledIdentity, StableSubspace, Zero};
    let scales = compute_hamiltonian_scales(lqr);
    let inverses = invert_scales(&scales);
    let balanced = scale_states(lqr, &scales);
    let approximation = approximation.map(|x| scale_both_sides(&scales, &x, &scales));
    let mut best: Option<RiccatiSolution> = None;
    let mut marginal = None;
    for guess in [Given, Zero, IdentityWeights, ScaledIdentity, StableSubspace] {
        if guess == StableSubspace && best.is_none() {
            check_stabilisable(lqr.time, &balanced.a, &balanced.b)?;
        }
        let refined = refine_guess(&balanced, guess, approximation.as_ref(), &mut iteration_count);
        let Some(refined) = refined else { continue };
        let dominant_mode = lqr.time.find_dominant_mode(&refined.closed_loop)?;
        let growth = lqr.time.compute_growth(dominant_mode);
        let norm = balance(&refined.closed_loop).norm_l2();
        let x = scale_both_sides(&inverses, &refined.x, &inverses);
        let Some(unscaled) = Iterate::new::<DoubleDouble>(lqr, x) else { continue };
        let solution = unscaled.into_solution(iteration_count);
        if growth < -STABILITY_MARGIN * norm {
            let is_final = solution.residual < TARGET_RESIDUAL
                || best.as_ref().is_some_and(|best| is_confirmed_by(best, &solution));
            best =
                best.into_iter().chain([solution]).min_by(|a, b| a.residual.total_cmp(&b.residual));
            if is_final {
                break;
            }
        } else if growth <= BOUNDARY_TOLERANCE * norm && solution.residual < TARGET_RESIDUAL {
            marginal = Some((dominant_mode, solution));
            break;
        }
    }
    select_result(&balanced, best, marginal)
}

/// Whether `best` is acceptable, and `other` agrees with it to rounding.
fn is_confirmed_by(best: &RiccatiSolution, other: &RiccatiSolution) -> bool {
    best.residual < MAX_RESIDUAL && (&best.x - &other.x).norm_l2() <= 1e-14 * other.x.norm_l2()
}

/// Returns the `best` stabilising solution if it is accurate, and otherwise diagnoses the failure.
/// `marginal` is an accurate solution that leaves the given mode on the stability boundary.
fn select_result(
    balanced: &Lqr,
    best: Option<RiccatiSolution>,
    marginal: Option<(Complex, RiccatiSolution)>,
) -> Result<RiccatiSolution, Error> {
    let residual = match best {
        Some(best) if best.residual <= MAX_RESIDUAL => return Ok(best),
        Some(best) => best.residual,
        None => 1.0,
    };
    check_stabilisable(balanced.time, &balanced.a, &balanced.b)?;
    match marginal {
        Some((_, solution)) if try_inverse(&balanced.r).is_none() => {
            Ok(RiccatiSolution { is_stabilising: false, ..solution })
        }
        Some((mode, _)) => Err(Error::OnBoundary { mode: Mode(mode) }),
        None => {
            Err(Pencil::new(balanced).diagnose_failure().unwrap_or(Error::Inaccurate { residual }))
        }
    }
}

fn refine_guess(
    lqr: &Lqr,
    guess: InitialGuess,
    given: Option<&Matrix>,
    iteration_count: &mut usize,
) -> Option<Iterate> {
    let n = lqr.a.nrows();
    let x = match guess {
        InitialGuess::Given => given?.clone(),
        InitialGuess::Zero => Matrix::zeros(n, n),
        InitialGuess::IdentityWeights => solve_with_identity_weights(lqr)?,
        InitialGuess::ScaledIdentity => Matrix::identity(n, n) * 0.83,
        InitialGuess::StableSubspace => {
            let x = Pencil::new(lqr).compute_stabilising_solution()?;
            return refine_by_newton(lqr, x, iteration_count);
        }
    };
    correct_defect(lqr, x, iteration_count)
}

/// Corrects `x` until it stops changing: by Newton's method while that converges fast, and otherwise by doubling.
fn correct_defect(lqr: &Lqr, x: Matrix, iteration_count: &mut usize) -> Option<Iterate> {
    let mut iterate = Iterate::new::<DoubleDouble>(lqr, x)?;
    let mut previous_norm = f64::INFINITY;
    let mut is_slow = false;
    for index in 0..MAX_CORRECTIONS {
        let is_near = iterate.residual.relative < 1e-5;
        let by_newton = || iterate.compute_newton_step(lqr.time);
        let by_doubling = || {
            let equation = DefectEquation::at_iterate(lqr, &iterate);
            equation.solve(lqr.time, MAX_DOUBLINGS).map(|result| result.correction)
        };
        let step = if is_near && !is_slow {
            by_newton().or_else(by_doubling)
        } else {
            by_doubling().or_else(by_newton)
        };
        let Some(step) = step else { break };
        let norm = step.norm_l2();
        // An early doubling may be far off, so that the next correction is larger.
        let is_progress = norm < 0.9 * previous_norm || (!is_near && index < 4);
        let next = Iterate::new::<DoubleDouble>(lqr, step.add_signed(1.0, &iterate.x));
        let Some(next) = next.filter(|_| is_progress) else { break };
        // At a double root, each Newton step is only half the previous one.
        is_slow = index > 4 && norm > 0.25 * previous_norm;
        previous_norm = if is_slow { f64::INFINITY } else { norm };
        iterate = next;
        *iteration_count += 1;
        if norm <= f64::EPSILON * iterate.x.norm_l2() {
            break;
        }
    }
    Some(iterate)
}

/// The Newton iterate from `x` with the smallest residual. Each Lyapunov equation is solved with refinement.
fn refine_by_newton(lqr: &Lqr, x: Matrix, iteration_count: &mut usize) -> Option<Iterate> {
    let compute_next = |iterate: &Iterate| {
        let residual = symmetrise(&iterate.residual.matrix);
        let step =
            solve_lyapunov(lqr.time, &iterate.closed_loop.to_transposed(), &residual).ok()?.x;
        *iteration_count += 1;
        (step.norm_l2() > f64::EPSILON * iterate.x.norm_l2())
            .then(|| Iterate::new::<DoubleDouble>(lqr, step.add_signed(1.0, &iterate.x)))?
    };
    let first = Iterate::new::<DoubleDouble>(lqr, x)?;
    // A large residual suggests that no solution exists, and the steps of a large problem are slow.
    let is_promising = first.residual.relative < 1e-3 || lqr.a.nrows() <= 64;
    std::iter::successors(Some(first), compute_next)
        .take(if is_promising { MAX_CORRECTIONS } else { 1 })
        .min_by(|a, b| a.residual.relative.total_cmp(&b.residual.relative))
}

/// The solution for multiples of the identity as weights, which exists if the plant is stabilisable.
fn solve_with_identity_weights(lqr: &Lqr) -> Option<Matrix> {
    let [q, r] = [&lqr.q, &lqr.r].map(|weight| {
        Matrix::identity(weight.nrows(), weight.nrows()) * positive_or_one(weight.norm_l2())
    });
    let zero = Matrix::zeros(q.nrows(), q.nrows());
    let definite = Lqr::new(lqr.time, lqr.a.clone(), lqr.b.clone(), q, r);
    correct_defect(&definite, zero, &mut 0).map(|iterate| iterate.x)
}

/// Scales of the states that balance the Hamiltonian matrix and preserve its structure.
fn compute_hamiltonian_scales(lqr: &Lqr) -> Vec<f64> {
    let (n, m) = lqr.b.shape();
    let g = &lqr.b * try_inverse(&lqr.r).unwrap_or(Matrix::identity(m, m)) * lqr.b.transpose();
    let scales = compute_balancing_scales(&assemble_blocks(
        [n, n],
        [[Some(&lqr.a), Some(&g)], [Some(&lqr.q), Some(&lqr.a.to_transposed())]],
    ));
    (0..n).map(|i| (0.5 * (scales[i] / scales[n + i]).log2()).round().exp2()).collect()
}

/// The problem in the states `xᵢ/scalesᵢ`.
fn scale_states(lqr: &Lqr, scales: &[f64]) -> Lqr {
    let inverses = invert_scales(scales);
    let ones = vec![1.0; lqr.b.ncols()];
    Lqr {
        time: lqr.time,
        a: scale_both_sides(&inverses, &lqr.a, scales),
        b: scale_both_sides(&inverses, &lqr.b, &ones),
        q: scale_both_sides(scales, &lqr.q, scales),
        r: lqr.r.clone(),
        s: lqr.s.as_ref().map(|s| scale_both_sides(scales, s, &ones)),
        initial_covariance: None,
    }
}
