//! What no plugin can override. The limits that hold for every certificate are in [`nodeseal_pki::Draft`].

mod allowance;
mod ban;
mod cluster_cas;
mod kubelet;
mod reserved;

pub use allowance::Allowance;
pub(crate) use ban::ban_on;
pub use cluster_cas::ClusterCas;
pub(crate) use kubelet::KubeletSigner;
pub(crate) use reserved::{Forbidden, is_unicast_beyond_link};
pub use reserved::{Reservation, ReservedNames};
