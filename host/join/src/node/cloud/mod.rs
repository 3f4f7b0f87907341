//! Each cloud's [`Identity`](super::Identity): the token that nodeup sends there.

mod azure;
mod metadata;

pub use azure::{Azure, AzureTokenForm};
pub use metadata::{Metadata, MetadataError};
