//! What a machine of a cluster runs.

use super::sweep::SweepJob;
use crate::Result;
use crate::job::cluster::{JobKind, decode, encode, unpack_job};
use crate::study::simulated::StudyJob;

/// Computes one `shard` of a `job` that a [`Cluster`](crate::Cluster) was given, on one thread.
///
/// # Errors
/// If another version of Trimtab created the job, or temporary files cannot be written.
pub fn work(job: &[u8], shard: usize) -> Result<Vec<u8>> {
    let (kind, payload) = unpack_job(job)?;
    Ok(match kind {
        JobKind::Study => encode(&decode::<StudyJob>(&payload)?.run_shard(shard)?),
        JobKind::Sweep => encode(&decode::<SweepJob>(&payload)?.run_shard(shard)?),
    })
}
