//! Running a host from day to day: bans, old records, and finding out why a node has not joined.

mod bans;
mod expiry;
mod explain;
mod records;

use nodeseal_tests::{Cluster, yaml};

/// Writes a record as `kubectl apply` would, with its `spec` in YAML.
async fn write_record(cluster: &Cluster, name: &str, spec: &str) {
    let head = "apiVersion: nodeseal.dev/v1alpha1, kind: NodeIdentity";
    cluster.apply(yaml(&format!("{{{head}, metadata: {{name: {name}}}, spec: {{{spec}}}}}"))).await;
}
