//! Controllers for signing requests, provisioning and records.

pub mod csr;
pub mod provision;
mod queue;
mod reading;
pub mod records;
mod serving;
