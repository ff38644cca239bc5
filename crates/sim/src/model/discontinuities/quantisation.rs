//! Quantisers written with `floor`, whose derivative is zero although their mean follows their argument.

use trimtab_graph::{Binary, Compiled, Expr, Unary, fold_graph, jacobian};

use crate::Point;

/// A gradient counts as zero below this fraction of the gradient that it is compared with.
const ZERO_GRADIENT_RATIO: f64 = 1e-9;

/// A subexpression without quantisers.
#[derive(Clone)]
struct Smoothed {
    value: Expr,
    /// Set if the subexpression is a multiple of `floor(z)`.
    floor: Option<FloorMultiple>,
}

/// A multiple of `floor(z)`, with that floor not yet replaced.
#[derive(Clone)]
struct FloorMultiple {
    value: Expr,
    /// `‖∇z‖`, the reciprocal of the quantiser's step.
    gradient_norm: f64,
}

/// Evaluates gradients with respect to the states and the inputs, at one generic sample.
struct Smoother<'a> {
    point: &'a Point,
    variables: Vec<Expr>,
    sample: &'a [f64],
}

/// Replaces `floor(z)` in `formulas` by its mean `z − ½`, where `z` depends on the state or the input.
/// A floor that is subtracted from its argument, as in `wrap`, forms a remainder and is kept.
///
/// `sample` is a generic value of the flattened `point`.
pub(super) fn smooth_quantisers(point: &Point, formulas: &[Expr], sample: &[f64]) -> Vec<Expr> {
    let smoother = Smoother { point, variables: [&point.x[..], &point.u].concat(), sample };
    let with_remainders =
        fold_graph(formulas, |node, arguments: &[Smoothed]| smoother.smooth_node(node, arguments));
    let without_floors = fold_graph(formulas, |node, arguments: &[Expr]| {
        if smoother.is_variable_floor(node) {
            &arguments[0] - 0.5
        } else {
            node.with_arguments(arguments)
        }
    });
    // A value minus its remainder is also a quantiser.
    let select_form = |(Smoothed { value, .. }, without_floors): (Smoothed, Expr)| {
        let is_quantiser = !value.is_same_node(&without_floors)
            && smoother.has_negligible_gradient(&value, &without_floors);
        if is_quantiser { without_floors } else { value }
    };
    with_remainders.into_iter().zip(without_floors).map(select_form).collect()
}

impl Smoother<'_> {
    fn is_variable_floor(&self, node: &Expr) -> bool {
        node.as_unary() == Some(Unary::Floor) && node.depends_on(&self.variables)
    }

    fn compute_gradient_norm(&self, value: &Expr) -> f64 {
        let gradient = jacobian(std::slice::from_ref(value), &self.variables);
        let program = Compiled::new(&self.point.flatten(), gradient.entries());
        program.evaluate(self.sample).into_iter().fold(0.0, f64::hypot)
    }

    fn has_negligible_gradient(&self, value: &Expr, reference: &Expr) -> bool {
        self.compute_gradient_norm(value)
            < ZERO_GRADIENT_RATIO * self.compute_gradient_norm(reference)
    }

    /// Rebuilds `node` from its smoothed `arguments`.
    fn smooth_node(&self, node: &Expr, arguments: &[Smoothed]) -> Smoothed {
        let mut operands: Vec<_> =
            arguments.iter().map(|argument| argument.value.clone()).collect();
        let value = node.with_arguments(&operands);
        if self.is_variable_floor(node) {
            let gradient_norm = self.compute_gradient_norm(&operands[0]);
            let floor = Some(FloorMultiple { value, gradient_norm });
            return Smoothed { value: &operands[0] - 0.5, floor };
        }
        // Of two floors, as in a wrapped encoder count, the one with the larger step forms the remainder.
        let coarsest_floor = arguments
            .iter()
            .enumerate()
            .filter_map(|(index, argument)| Some((index, argument.floor.clone()?)))
            .min_by(|(_, a), (_, b)| a.gradient_norm.total_cmp(&b.gradient_norm));
        let Some((index, floor)) = coarsest_floor else { return Smoothed { value, floor: None } };
        operands[index] = floor.value;
        let with_floor = node.with_arguments(&operands);
        match (node.as_unary(), node.as_binary()) {
            (Some(Unary::Neg), _) | (_, Some(Binary::Mul | Binary::Div)) => {
                Smoothed { value, floor: Some(FloorMultiple { value: with_floor, ..floor }) }
            }
            (_, Some(Binary::Add | Binary::Sub))
                if self.has_negligible_gradient(&value, &with_floor) =>
            {
                Smoothed { value: with_floor, floor: None }
            }
            _ => Smoothed { value, floor: None },
        }
    }
}
