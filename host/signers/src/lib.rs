//! Keys that are held outside the process.
