//! Taking over from kops-controller.

mod cutover;
