//! Taking over from kops-controller.

mod config;
mod controller;
mod cutover;
mod releases;
