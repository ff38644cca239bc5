//! Linear state-space systems. The time domain is part of the type.

use crate::{Error, Lqr, Matrix, RiccatiSolution, Time, expm, hstack};

/// `ẋ = Ax + Bu`.
#[derive(Clone, Debug)]
pub struct ContinuousSystem {
    /// The state matrix, n×n.
    pub a: Matrix,
    /// The input matrix, n×m.
    pub b: Matrix,
}

/// `x⁺ = Ax + Bu`.
#[derive(Clone, Debug)]
pub struct DiscreteSystem {
    /// The state matrix, n×n.
    pub a: Matrix,
    /// The input matrix, n×m.
    pub b: Matrix,
}

impl ContinuousSystem {
    /// The exact discretisation with a zero-order hold over each `period`.
    pub fn discretise(&self, period: f64) -> DiscreteSystem {
        let (n, m) = self.b.shape();
        let mut augmented = Matrix::zeros(n + m, n + m);
        augmented.get_mut(..n, ..n).copy_from(&self.a);
        augmented.get_mut(..n, n..).copy_from(&self.b);
        let transition = expm(&(augmented * period));
        DiscreteSystem {
            a: transition.get(..n, ..n).to_owned(),
            b: transition.get(..n, n..).to_owned(),
        }
    }
}

impl DiscreteSystem {
    /// `[A B]ᵀ`, in which each state's coefficients are one contiguous column.
    pub fn stack_transposed(&self) -> Matrix {
        hstack(&[self.a.clone(), self.b.clone()]).transpose().to_owned()
    }

    /// `A − BK`.
    pub fn closed_loop(&self, k: &Matrix) -> Matrix {
        &self.a - &self.b * k
    }

    /// Solves the regulator problem with the cost `Σ xᵀQx + uᵀRu`.
    ///
    /// # Errors
    /// As [`Lqr::solve`].
    pub fn solve_lqr(&self, q: &Matrix, r: &Matrix) -> Result<RiccatiSolution, Error> {
        Lqr::new(Time::Discrete, self.a.clone(), self.b.clone(), q.clone(), r.clone()).solve()
    }

    /// Whether `u = −Kx` is stabilising with a fractional delay: the input acts through `b_newer` after
    /// `delay_steps` periods, and through `B − b_newer` one period later.
    pub fn is_stable_with_delay(&self, k: &Matrix, delay_steps: usize, b_newer: &Matrix) -> bool {
        // The state is x, then the commands of the last periods, newest first.
        let (n, m) = self.b.shape();
        let size = n + m * (delay_steps + 1);
        let mut commands = Matrix::from_fn(m * (delay_steps + 2), size, |i, j| {
            f64::from(i >= m && j == n + i - m)
        });
        commands.get_mut(..m, ..n).copy_from(-k);
        let mut closed_loop = Matrix::zeros(size, size);
        closed_loop.get_mut(..n, ..n).copy_from(&self.a);
        let input_effect = b_newer * commands.subrows(m * delay_steps, m)
            + (&self.b - b_newer) * commands.subrows(m * (delay_steps + 1), m);
        let mut plant_rows = closed_loop.get_mut(..n, ..);
        plant_rows += input_effect;
        closed_loop.get_mut(n.., ..).copy_from(commands.subrows(0, size - n));
        Time::Discrete.is_stable(&closed_loop)
    }
}
