//! Work on other machines. A job is split into shards, each a pure function of the job's bytes and the shard's index.

use std::fmt::{Debug, Display};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trimtab_support::check_interrupted;

use crate::{Error, Monitor, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A shard's index, and what [`work`](crate::work) returned for it.
pub type ShardResult = (usize, Vec<u8>);

/// A set of machines that compute shards.
pub trait Cluster: Debug + Send + Sync {
    /// Calls [`work`](crate::work) for each of the `shards` of `job`, in any order, and again if a worker is lost.
    ///
    /// Passes each result to `report`, and `None` several times a second while it waits. Stops when `report`
    /// returns an error.
    ///
    /// # Errors
    /// The error of `report`, or one of the cluster.
    fn perform(
        &self,
        job: &[u8],
        shards: usize,
        report: &mut dyn FnMut(Option<ShardResult>) -> Result<()>,
    ) -> Result<()>;
}

/// Tells a worker how to decode a job's payload.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum JobKind {
    Study,
    Sweep,
}

/// Bytes that CBOR encodes as one string.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bytes(#[serde(with = "serde_bytes")] pub(crate) Vec<u8>);

/// Encodes `value` as CBOR.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("the value is plain data");
    bytes
}

/// Decodes CBOR from another machine of the cluster.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    ciborium::from_reader(bytes).map_err(|error| build_mismatch_error(&error))
}

fn build_mismatch_error(cause: &dyn Display) -> Error {
    Error::Failed {
        message: format!("the machines of the cluster do not agree: {cause}"),
        help: "install the same version of Trimtab on all of them".to_owned(),
    }
}

/// The kind and the payload of a `job` from [`distribute`], if it comes from this version.
pub(crate) fn unpack_job(job: &[u8]) -> Result<(JobKind, Vec<u8>)> {
    let (version, Bytes(content)): (String, _) = decode(job)?;
    if version != VERSION {
        return Err(build_mismatch_error(&format!(
            "one has version {version}, and another {VERSION}"
        )));
    }
    decode(&content).map(|(kind, Bytes(payload))| (kind, payload))
}

/// Runs a job on `cluster`, and passes each shard's index and result to `receive` once, as they arrive.
pub(crate) fn distribute(
    cluster: &dyn Cluster,
    kind: JobKind,
    payload: Vec<u8>,
    shard_count: usize,
    monitor: &dyn Monitor,
    receive: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    let job = encode(&(VERSION, Bytes(encode(&(kind, Bytes(payload))))));
    let mut is_pending = vec![true; shard_count];
    cluster.perform(&job, shard_count, &mut |finished| {
        if let Some((shard, result)) = finished
            && std::mem::take(&mut is_pending[shard])
        {
            receive(shard, &result)?;
        }
        check_interrupted(monitor)
    })?;
    match is_pending.iter().position(|is_pending| *is_pending) {
        Some(shard) => Err(build_mismatch_error(&format!("shard {shard} never came back"))),
        None => Ok(()),
    }
}
