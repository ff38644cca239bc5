//! Deployment: import of policies, export of firmware, and replay of logs.

pub mod export;
pub mod import;
pub mod replay;
mod serve;
