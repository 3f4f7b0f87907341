//! An entry of `signers`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Duration, PluginConfig};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SignerConfig {
    /// The entry of `authorities` that signs. Default: nodeseal only approves.
    pub(crate) authority: Option<String>,
    /// For a custom signer: the CA Secrets that a policy may choose, as `NAMESPACE/NAME`, or `NAMESPACE` for
    /// all there.
    pub(crate) authority_secrets: Vec<nodeseal_decision::SecretScope>,
    /// How long a denial waits for facts that may still be arriving. Default: `30s`.
    pub(crate) grace: Option<Duration>,
    /// A longer lifetime is cut when nodeseal signs, and denied when it only approves.
    pub(crate) max_lifetime: Option<Duration>,
    /// For `kubernetes.io/kube-apiserver-client-kubelet`: the groups that may ask for a new node's first
    /// certificate.
    pub(crate) bootstrap_groups: Vec<String>,
    /// The plugins that judge requests. A request needs one approval and no denial.
    pub(crate) policies: Vec<PluginConfig>,
}
