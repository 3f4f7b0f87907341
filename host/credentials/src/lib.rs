//! Credentials that nodeseal presents to clouds, and the HTTP client that presents them.
//!
//! A [`Service`] is a server together with its [`Credential`]. Files and token services are asked only
//! when a request needs them, so a configuration can be checked away from its cluster.

mod aws;
mod azure;
pub mod client;
mod credential;
pub mod files;
mod google;
mod keystone;
mod refresh;
mod reqsign;
mod secret;
mod service;
mod token;

pub use aws::aws_origin;
pub use credential::{Credential, CredentialConfig};
pub use secret::{Secret, SecretConfig, variable};
pub use service::Service;
