//! Benchmarks of the join door.

pub(crate) mod burst;
pub(crate) mod cost;
mod fleet;
pub(crate) mod overload;
mod stage;
pub(crate) mod throttled;
