//! Benchmarks of the join door.

pub(crate) mod burst;
pub(crate) mod cost;
mod fleet;
mod key_shares;
pub(crate) mod overload;
mod stage;
pub(crate) mod throttled;
