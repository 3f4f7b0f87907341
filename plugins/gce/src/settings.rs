use nodeseal_plugin_sdk::cloud::TagKeys;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster_api::ClusterApi;
use crate::name::{is_label, is_project};

/// Attests the Compute Engine instances of one project and region.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Gce {
    /// The ID of the project that holds the cluster.
    pub(crate) project: String,
    /// The cluster's region, such as `us-central1`.
    pub(crate) region: String,
    /// How many seconds a token's time may lie from the host's, either way.
    #[serde(default = "five_minutes")]
    #[schemars(range(min = 1, max = 3600))]
    pub(crate) max_time_skew: u32,
    /// Also attest an instance's custom `hostname`. Whoever creates one chooses it, and it may be another host's.
    #[serde(default)]
    pub(crate) trust_editable_names: bool,
    /// The metadata items or labels that mark an instance as a worker of the cluster.
    #[serde(default)]
    pub(crate) tags: TagKeys,
    /// Also admits the instances of Cluster API's Machines.
    pub(crate) cluster_api: Option<ClusterApi>,
}

impl Gce {
    pub(crate) fn checked(self) -> Result<Self, String> {
        let Self { project, region, max_time_skew, tags, cluster_api, .. } = &self;
        if !is_project(project) {
            return Err(format!(
                "project: {project:?} is not a project's ID; give neither its name nor its number"
            ));
        }
        if !is_label(region) || !region.ends_with(|last: char| last.is_ascii_digit()) {
            return Err(format!("region: {region:?} is not a region, such as us-central1"));
        }
        if !(1..=3600).contains(max_time_skew) {
            return Err("maxTimeSkew: must be from 1 to 3600 seconds".into());
        }
        tags.check()?;
        cluster_api.iter().try_for_each(ClusterApi::check)?;
        Ok(self)
    }
}

fn five_minutes() -> u32 {
    300
}
