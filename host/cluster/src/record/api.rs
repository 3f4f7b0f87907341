//! Records on the API server.

use std::borrow::Cow;

use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use nodeseal_pki::NodeName;
use serde_json::json;

use super::{BANNED, NodeIdentity, PLURAL};
use crate::{Error, bounded};

/// Reads and writes records on the API server.
#[derive(Clone)]
pub struct Records(Api<NodeIdentity>);

impl Records {
    /// The records of one cluster.
    pub fn new(client: Client) -> Self {
        Self(Api::all(client))
    }

    /// One record.
    pub async fn get(&self, node: &NodeName) -> Result<Option<NodeIdentity>, Error> {
        match bounded(self.0.get(node.as_str())).await {
            Err(error) if error.is_absent() => Ok(None),
            found => found.map(Some).map_err(|error| error.about(PLURAL)),
        }
    }

    /// Every record, by name.
    pub async fn list(&self) -> Result<Vec<NodeIdentity>, Error> {
        Ok(bounded(self.0.list(&ListParams::default())).await.map_err(|error| error.about(PLURAL))?.items)
    }

    /// Stores a record, unless the stored one has changed since this one was read or found absent.
    pub async fn put(&self, record: &NodeIdentity) -> Result<NodeIdentity, Error> {
        let (name, params, mut record) = (record.name_any(), PostParams::default(), Cow::Borrowed(record));
        if record.is_mislabelled() {
            let (value, labels) = (record.ban_label(), record.to_mut().labels_mut());
            labels.remove(BANNED);
            labels.extend(value.map(|value| (BANNED.to_owned(), value.to_owned())));
        }
        let record = record.as_ref();
        let written = match record.metadata.resource_version {
            Some(_) => bounded(self.0.replace(&name, &params, record)).await,
            None => bounded(self.0.create(&params, record)).await,
        };
        written.map_err(|error| write_error(error, &name))
    }

    /// Mends its label, unless it has changed since it was read. Whoever applied the ban keeps the sole
    /// ownership of its fields, and so can take it away again.
    pub async fn relabel(&self, record: &NodeIdentity) -> Result<(), Error> {
        let (name, labels) = (record.name_any(), json!({BANNED: record.ban_label()}));
        let patch = json!({"metadata": {"resourceVersion": record.resource_version(), "labels": labels}});
        let patched = bounded(self.0.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await;
        patched.map(drop).map_err(|error| write_error(error, &name))
    }

    /// Deletes a record, unless it has changed since it was read.
    pub async fn delete(&self, record: &NodeIdentity) -> Result<(), Error> {
        let name = record.name_any();
        let unchanged = Preconditions { resource_version: record.resource_version(), uid: record.uid() };
        let deleted = bounded(self.0.delete(&name, &DeleteParams::default().preconditions(unchanged))).await;
        deleted.map(drop).map_err(|error| write_error(error, &name))
    }
}

fn write_error(error: Error, name: &str) -> Error {
    if error.is_conflict() || error.is_absent() {
        Error::Conflict(format!("the record of {name}"))
    } else {
        error.about(PLURAL)
    }
}
