//! The objectives of exploration.

/// A smooth, concave function of the density `d`. `E` is the error of a user-defined objective.
pub trait Objective<E> {
    /// The value at `density`.
    fn value(&self, density: &[f64]) -> Result<f64, E>;
    /// The gradient at `density`.
    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>, E>;
}

/// The entropy `−Σ d log d`, in nats.
pub fn compute_entropy(density: &[f64]) -> f64 {
    density.iter().filter(|d| **d > 0.0).fold(0.0, |sum, d| sum - d * d.ln())
}

/// The smoothed entropy `−Σ d log(d + σ)`.
#[derive(Clone, Copy, Debug)]
pub struct Entropy {
    /// σ, which bounds the reward of a state that is never visited.
    pub smoothing: f64,
}

impl Entropy {
    fn compute_value(self, density: &[f64]) -> f64 {
        density.iter().map(|d| -d * (d + self.smoothing).ln()).sum()
    }

    fn compute_derivative(self, d: f64) -> f64 {
        -(d + self.smoothing).ln() - d / (d + self.smoothing)
    }

    fn compute_gradient(self, density: &[f64]) -> Vec<f64> {
        density.iter().map(|d| self.compute_derivative(*d)).collect()
    }
}

impl<E> Objective<E> for Entropy {
    fn value(&self, density: &[f64]) -> Result<f64, E> {
        Ok(self.compute_value(density))
    }

    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>, E> {
        Ok(self.compute_gradient(density))
    }
}

/// `−Σ d log((d + σ)/(q + σ))`: the negative smoothed Kullback–Leibler divergence from a target.
#[derive(Clone, Debug)]
pub struct RelativeEntropy {
    /// The target density `q`.
    pub target: Vec<f64>,
    /// σ, as in [`Entropy`].
    pub smoothing: f64,
}

impl RelativeEntropy {
    fn compute_value(&self, density: &[f64]) -> f64 {
        let terms = density.iter().zip(&self.target);
        terms.map(|(d, q)| -d * ((d + self.smoothing) / (q + self.smoothing)).ln()).sum()
    }

    fn compute_gradient(&self, density: &[f64]) -> Vec<f64> {
        let entropy = Entropy { smoothing: self.smoothing };
        let terms = density.iter().zip(&self.target);
        terms.map(|(d, q)| entropy.compute_derivative(*d) + (q + self.smoothing).ln()).collect()
    }
}

impl<E> Objective<E> for RelativeEntropy {
    fn value(&self, density: &[f64]) -> Result<f64, E> {
        Ok(self.compute_value(density))
    }

    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>, E> {
        Ok(self.compute_gradient(density))
    }
}
