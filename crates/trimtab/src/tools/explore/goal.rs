//! The objective of an exploration.

use trimtab_graph::{Compiled, Formula, create_symbols, derivatives};
use trimtab_learn::SeparableObjective;
use trimtab_linear::flatten_rows;
use trimtab_mdp::entropy::{self, Entropy, RelativeEntropy};

use crate::{Error, Result};
use trimtab_data::arrays::{Arrays, Entry};

/// A smooth, concave function of the occupancy.
#[derive(Default)]
pub enum Objective {
    /// The entropy; or, with a target, the negative KL divergence from the target.
    #[default]
    Entropy,
    /// The sum over the states of a formula in the occupancy `d` and the target `q`.
    Formula(String),
    /// A user-defined function.
    Own(Box<dyn entropy::Objective<Error> + Send + Sync>),
}

/// An objective, and the distribution that it may refer to.
#[derive(Default)]
pub struct Goal {
    /// The function to maximise.
    pub objective: Objective,
    /// The target weight of each state or cell. The weights are normalised to sum to 1.
    pub target: Option<Vec<f64>>,
}

impl Goal {
    /// Reads the entry `target` of `arrays`, or their only entry, in row-major order.
    ///
    /// # Errors
    /// If there is no such entry.
    pub fn read_target(arrays: &Arrays) -> Result<Vec<f64>> {
        let name = match arrays.names().collect::<Vec<_>>()[..] {
            [only] => only,
            _ => "target",
        };
        match arrays.get_entry(name) {
            Some(Ok(Entry::Stack(slices))) => Ok(slices.iter().flat_map(flatten_rows).collect()),
            _ => Ok(flatten_rows(&arrays.require_matrix(name)?)),
        }
    }

    /// Builds and validates the objective for `cell_count` states or cells.
    pub(super) fn build_objective(
        &self,
        cell_count: usize,
        smoothing: f64,
    ) -> Result<CheckedObjective<'_>> {
        let target = self.normalise_target(cell_count)?;
        let source = match &self.objective {
            Objective::Entropy if self.target.is_none() => {
                ObjectiveSource::Owned(Box::new(Entropy { smoothing }))
            }
            Objective::Entropy => {
                ObjectiveSource::Owned(Box::new(RelativeEntropy { target, smoothing }))
            }
            Objective::Formula(text) => ObjectiveSource::Owned(Box::new(SeparableObjective {
                term: compile_term(text, smoothing)?,
                target,
            })),
            Objective::Own(objective) => ObjectiveSource::Borrowed(&**objective),
        };
        let objective = CheckedObjective { source, cell_count };
        objective.check_concavity().map(|()| objective)
    }

    /// The target as a distribution, by default the uniform one.
    fn normalise_target(&self, cell_count: usize) -> Result<Vec<f64>> {
        let reads_target = match &self.objective {
            Objective::Entropy => true,
            Objective::Formula(text) => Formula::list_identifiers(text).any(|name| name == "q"),
            Objective::Own(_) => false,
        };
        if self.target.is_some() && !reads_target {
            let help = "write the objective as a formula in `d` and `q`, or remove `target`";
            return Err(Error::input("the objective does not use `target`", help));
        }
        let weights = self.target.clone().unwrap_or_else(|| vec![1.0; cell_count]);
        let total: f64 = weights.iter().sum();
        if weights.len() != cell_count
            || !total.is_normal()
            || weights.iter().any(|weight| *weight < 0.0)
        {
            return Err(Error::input(
                format!("the target has {} weights, which sum to {total}", weights.len()),
                format!("give {cell_count} non-negative weights with a positive sum"),
            ));
        }
        Ok(weights.iter().map(|weight| weight / total).collect())
    }
}

enum ObjectiveSource<'a> {
    Owned(Box<dyn entropy::Objective<Error> + Sync>),
    Borrowed(&'a (dyn entropy::Objective<Error> + Sync)),
}

/// An objective whose gradients are validated. It ignores entries past `cell_count`, which belong
/// to the absorbing state after the end of an episode.
pub(super) struct CheckedObjective<'a> {
    source: ObjectiveSource<'a>,
    pub(super) cell_count: usize,
}

impl CheckedObjective<'_> {
    fn inner(&self) -> &dyn entropy::Objective<Error> {
        match &self.source {
            ObjectiveSource::Owned(objective) => &**objective,
            ObjectiveSource::Borrowed(objective) => *objective,
        }
    }

    /// Checks concavity along one line through the uniform density, which detects a wrong sign.
    fn check_concavity(&self) -> Result<()> {
        let direction: Vec<_> = (0..self.cell_count)
            .map(|index| (index as f64 + 0.5) / self.cell_count as f64 - 0.5)
            .collect();
        let compute_derivative = |step: f64| -> Result<f64> {
            let density: Vec<_> = direction
                .iter()
                .map(|component| (1.0 + step * component) / self.cell_count as f64)
                .collect();
            Ok(entropy::Objective::gradient(self, &density)?
                .iter()
                .zip(&direction)
                .map(|(derivative, component)| derivative * component)
                .sum())
        };
        let left_slope = compute_derivative(-1.0)?;
        let right_slope = compute_derivative(1.0)?;
        if right_slope > left_slope + 1e-9 * left_slope.abs() {
            return Err(Error::input(
                "the objective is not concave",
                "it is maximised, so check its sign",
            ));
        }
        Ok(())
    }
}

impl entropy::Objective<Error> for CheckedObjective<'_> {
    fn value(&self, density: &[f64]) -> Result<f64> {
        self.inner().value(&density[..self.cell_count])
    }

    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>> {
        let mut gradient = self.inner().gradient(&density[..self.cell_count])?;
        trimtab_support::validate::check_count(
            "entries in the objective's gradient",
            gradient.len(),
            self.cell_count,
        )?;
        gradient.resize(density.len(), 0.0);
        match gradient.iter().position(|entry| !entry.is_finite()) {
            None => Ok(gradient),
            Some(index) => Err(Error::input(
                format!(
                    "the objective's gradient is {} in state {index}, whose occupancy is {}",
                    gradient[index], density[index]
                ),
                "smooth it, as in log(d + 1e-6)",
            )),
        }
    }
}

/// Compiles `(d, q) → (f, ∂f/∂d)`, where `f` is the formula `text` at `(d + smoothing, q)`.
fn compile_term(text: &str, smoothing: f64) -> Result<Compiled> {
    let inputs = create_symbols(2);
    let scope = [
        ("d".to_owned(), (&inputs[0] + smoothing).into()),
        ("q".to_owned(), inputs[1].clone().into()),
    ];
    let formula = Formula::parse(text, &scope)
        .map_err(|error| Error::input(format!("in the objective: {error}"), error.help))?;
    let value = [formula.value];
    Ok(Compiled::new(&inputs, &[&value[..], &derivatives(&value, &inputs[0])].concat()))
}
