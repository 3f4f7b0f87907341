//! Everything that talks to Kubernetes: clients, caches, records, the Lease and Events.
//!
//! Decisions read through a [`View`], which serves from trimmed watch caches or live, and remembers
//! what was read. Provisioning writes through an [`Estate`], which touches only one [`Owner`]'s objects.

mod caches;
mod client;
mod error;
mod estate;
mod events;
mod json;
mod lease;
mod node;
mod owner;
mod permission;
mod raw;
mod record;
mod refusals;
mod store;
mod view;
mod watch;

pub use caches::{Caches, Want};
pub use client::{Clusters, Connection, bounded};
pub use error::Error;
pub use estate::{Change, Estate, Kind, Lag};
pub use events::{Events, Severity};
pub use json::Fields;
pub use lease::Lease;
pub use node::RegisteredNode;
pub use owner::Owner;
pub use permission::Permission;
pub use record::{
    BAN_POLICY, Ban, JoinRequest, NodeIdentity, RECORD_CRD, RecordSpec, Records, Source, SpentToken,
};
pub use refusals::{Claims, EVENT_POLICY, Refusals, RefusedJoin};
pub use store::{Key, Subscription};
pub use view::{Freshness, View};
pub use watch::{Update, follow, revision};
