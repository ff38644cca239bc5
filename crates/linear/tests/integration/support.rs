//! Seeded random plants.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_linear::{Lqr, Matrix, Time};

pub const TIMES: [Time; 2] = [Time::Continuous, Time::Discrete];

pub struct Random(pub ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn matrix(&mut self, rows: usize, columns: usize) -> Matrix {
        Matrix::from_fn(rows, columns, |_, _| self.0.random_range(-1.0..1.0))
    }

    pub fn definite(&mut self, n: usize) -> Matrix {
        let root = self.matrix(n, n);
        let square = &root * root.transpose() / n as f64 + Matrix::identity(n, n);
        (&square + square.transpose()) * 0.5
    }

    /// A matrix whose dominant mode has a growth of −0.2.
    pub fn stable(&mut self, time: Time, n: usize) -> Matrix {
        let a = self.matrix(n, n);
        let growth = time.compute_growth(time.find_dominant_mode(&a).unwrap());
        if time == Time::Discrete {
            a * (0.8 / (1.0 + growth))
        } else {
            a - Matrix::identity(n, n) * (growth + 0.2)
        }
    }

    /// A plant that may be unstable, with every weight in use.
    pub fn problem(&mut self, time: Time, n: usize, m: usize) -> Lqr {
        let plain = Lqr::new(
            time,
            self.matrix(n, n),
            self.matrix(n, m) * 2.0,
            self.definite(n),
            self.definite(m),
        );
        Lqr {
            s: Some(self.matrix(n, m) * 0.2),
            initial_covariance: Some(self.definite(n)),
            ..plain
        }
    }
}

#[track_caller]
pub fn assert_close(found: &Matrix, expected: &Matrix, tolerance: f64) {
    let error = (found - expected).norm_l2() / expected.norm_l2();
    assert!(error <= tolerance, "the relative error is {error:e}");
}
