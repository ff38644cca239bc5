//! H∞ state feedback: the gain that minimises the cost under the worst disturbance.

use crate::dense::assemble_blocks;
use crate::{Error, Lqr, Matrix, Time, hstack, symmetric_eigenvalues};

/// The design level relative to the optimal level, at which the gain may be infinite.
const LEVEL_MARGIN: f64 = 1.02;

/// A gain that bounds the total cost by `level²·Σ‖w‖²`, for `x⁺ = Ax + Bu + w` from `x = 0`.
#[derive(Clone, Debug)]
pub struct HInfinitySolution {
    /// The gain in `u = −Kx`.
    pub k: Matrix,
    /// The attenuation level γ, about 2% above the infimum over all gains.
    pub level: f64,
}

impl Lqr {
    /// The H∞ gain of a discrete problem, by bisection on the Riccati equation of the game between `u` and `w`.
    ///
    /// # Errors
    /// As [`solve`](Self::solve), or if the problem is continuous.
    pub fn solve_h_infinity(&self) -> Result<HInfinitySolution, Error> {
        if self.time != Time::Discrete {
            let property = "discrete for an H∞ gain";
            return Err(Error::Property { name: "the plant", property });
        }
        let regulator = self.solve()?;
        // An impulse w costs at least wᵀXw under any gain, which bounds the level from below.
        let mut low = symmetric_eigenvalues(&regulator.x)?[self.a.nrows() - 1].sqrt();
        if low == 0.0 {
            return Ok(HInfinitySolution { k: regulator.k, level: 0.0 });
        }
        let is_feasible = |level: &f64| self.solve_game(*level).is_some();
        let mut levels = (1..40).map(|exponent| low * 2.0_f64.powi(exponent));
        let mut high = levels.find(is_feasible).ok_or(Error::Eigenvalues)?;
        while high > 1.002 * low {
            let middle = (low * high).sqrt();
            if is_feasible(&middle) { high = middle } else { low = middle }
        }
        let level = LEVEL_MARGIN * high;
        Ok(HInfinitySolution { k: self.solve_game(level).ok_or(Error::Eigenvalues)?, level })
    }

    /// The gain at the saddle point of the game whose cost includes `−level²‖w‖²`, if there is one.
    fn solve_game(&self, level: f64) -> Option<Matrix> {
        let (n, m) = self.b.shape();
        let identity = Matrix::identity(n, n);
        let game = Self {
            b: hstack(&[self.b.clone(), &identity / level]),
            r: assemble_blocks([m, n], [[Some(&self.r), None], [None, Some(&-&identity)]]),
            s: self.s.as_ref().map(|s| hstack(&[s.clone(), Matrix::zeros(n, n)])),
            ..self.clone()
        };
        let solution = game.solve().ok()?;
        let eigenvalues = symmetric_eigenvalues(&solution.x).ok()?;
        let k = solution.k.subrows(0, m).to_owned();
        let squared_level = level * level;
        let is_saddle =
            eigenvalues[0] >= -1e-9 * squared_level && eigenvalues[n - 1] < squared_level;
        (is_saddle && Time::Discrete.is_stable(&self.closed_loop(&k))).then_some(k)
    }
}
