//! Each cloud's [`Identity`](super::Identity): the token that nodeup sends there.

mod azure;
mod digitalocean;
mod hetzner;
mod linode;
mod metadata;
mod openstack;
mod scaleway;

pub use azure::{Azure, AzureTokenForm};
pub use digitalocean::DigitalOcean;
pub use hetzner::Hetzner;
pub use linode::Linode;
pub use metadata::{Metadata, MetadataError};
pub use openstack::{OpenStack, OpenStackDocument};
pub use scaleway::Scaleway;
