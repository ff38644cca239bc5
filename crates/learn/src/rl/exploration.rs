//! The per-sample and per-cell loops of maximum-entropy exploration that run compiled formulas.

use trimtab_graph::Compiled;
use trimtab_mdp::entropy::Objective;

/// Maps observations to the cells of a grid.
#[derive(Clone)]
pub struct StateDiscretiser {
    /// A program from one observation to its cell index.
    pub program: Compiled,
    /// The number of cells, which exceeds every index.
    pub cell_count: usize,
}

impl StateDiscretiser {
    /// The cell index of each row of `observations`.
    fn list_cells(&self, observations: &[f32]) -> impl Iterator<Item = usize> {
        let program = self.program.as_f32();
        let mut registers = vec![0.0; program.register_count as usize];
        observations.chunks(self.program.input_count()).map(move |y| {
            registers[..y.len()].copy_from_slice(y);
            program.run(&mut registers);
            registers[program.output_registers[0] as usize] as usize
        })
    }

    /// The entry of `cell_rewards` for each row of `observations`.
    pub fn look_up_rewards(&self, cell_rewards: &[f64], observations: &[f32]) -> Vec<f64> {
        self.list_cells(observations).map(|cell| cell_rewards[cell]).collect()
    }

    /// The fraction of the rows of `observations` in each cell.
    pub fn compute_density(&self, observations: &[f32]) -> Vec<f64> {
        let mut counts = vec![0.0; self.cell_count];
        self.list_cells(observations).for_each(|cell| counts[cell] += 1.0);
        let total: f64 = counts.iter().sum();
        counts.iter().map(|count| count / total).collect()
    }
}

/// The objective `Σ f(d, q)` over the states, for the density `d` and a target `q`.
pub struct SeparableObjective {
    /// The program `(d, q) → (f, ∂f/∂d)`.
    pub term: Compiled,
    /// The target density `q`.
    pub target: Vec<f64>,
}

impl SeparableObjective {
    /// Output `output_index` of `term`, for each state.
    fn evaluate_terms(&self, density: &[f64], output_index: usize) -> Vec<f64> {
        let pairs = density.iter().zip(&self.target);
        pairs.map(|(d, q)| self.term.evaluate(&[*d, *q])[output_index]).collect()
    }
}

impl<E> Objective<E> for SeparableObjective {
    fn value(&self, density: &[f64]) -> Result<f64, E> {
        Ok(self.evaluate_terms(density, 0).iter().sum())
    }

    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>, E> {
        Ok(self.evaluate_terms(density, 1))
    }
}
