//! Which nodes have a record, and which have a Node.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use nodeseal_cluster::Update;
use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Census(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each record, with the expiry of its certificates.
    records: HashMap<String, Option<Timestamp>>,
    /// None before the first listing.
    nodes: Option<HashSet<String>>,
}

impl Census {
    /// Follows the watch of Nodes, and reports each record that may have lost its Node.
    pub(super) fn updater(&self, departed: impl Fn(&str)) -> impl FnMut(Update<PartialObjectMeta<Node>>) {
        let mut listing = None;
        move |update| {
            let State { records, nodes } = &mut *self.0.lock();
            match update {
                Update::Listing => listing = Some(HashSet::new()),
                Update::Present(node) => {
                    _ = listing.as_mut().or(nodes.as_mut()).map(|names| names.insert(node.name_any()))
                }
                Update::Deleted(node) => {
                    _ = nodes.as_mut().map(|names| names.remove(&node.name_any()));
                    departed(&node.name_any());
                }
                Update::Listed => {
                    let names = nodes.insert(listing.take().unwrap_or_default());
                    records.keys().filter(|name| !names.contains(*name)).for_each(|name| departed(name));
                }
            }
        }
    }

    pub(super) fn enter(&self, name: &str, expiry: Option<Timestamp>) {
        self.0.lock().records.insert(name.to_owned(), expiry);
    }

    pub(super) fn strike(&self, name: &str) {
        self.0.lock().records.remove(name);
    }

    pub(super) fn lacks_node(&self, name: &str) -> bool {
        self.0.lock().nodes.as_ref().is_some_and(|names| !names.contains(name))
    }

    /// In seconds since the epoch, among the records whose Node exists.
    pub(super) fn earliest_expiry(&self) -> Option<i64> {
        let State { records, nodes } = &*self.0.lock();
        nodes.as_ref()?.iter().filter_map(|name| *records.get(name)?).min().map(Timestamp::as_second)
    }
}
