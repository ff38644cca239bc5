//! Random streams that do not depend on the order in which work is done.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

/// A random number generator.
pub type Stream = ChaCha8Rng;

/// What a stream is used for. Streams with different purposes are independent.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names describe the purposes")]
pub enum Purpose {
    Start = 1,
    Parameters = 2,
    Faults = 3,
    Noise = 4,
    Weights = 5,
    Exploration = 6,
    Minibatches = 7,
    Training = 8,
    Design = 9,
    Tuning = 10,
    Study = 11,
    Commands = 12,
    Gusts = 13,
    External = 14,
}

/// The seed of a family of streams, which are keyed by purpose and index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// The stream for `purpose` and `index`.
    pub fn create_stream(self, purpose: Purpose, index: u64) -> Stream {
        let mut key = [0; 32];
        for (bytes, word) in key.chunks_exact_mut(8).zip([self.0, purpose as u64, index]) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        Stream::from_seed(key)
    }

    /// The seed of an independent family of streams, for `purpose` and `index`.
    #[must_use]
    pub fn derive(self, purpose: Purpose, index: u64) -> Self {
        Self(rand::Rng::next_u64(&mut self.create_stream(purpose, index)))
    }
}
