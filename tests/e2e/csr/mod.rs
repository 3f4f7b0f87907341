//! The CSR door.

mod attested;
pub(crate) mod desk;
mod gardener;
mod leases;
mod limits;
mod name_rules;
mod policy_sets;
pub(crate) mod relay;
mod reporting;
mod resilience;
mod signers;
mod verdicts;
