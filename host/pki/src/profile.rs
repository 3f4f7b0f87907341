//! The five certificates that a node can ask for when it joins, as kOps defines them, and who signs them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Draft, NodeName, PublicKey, San, Subject, Usage};

/// The name of the authority that the API server trusts.
pub const CLUSTER_CA: &str = "kubernetes-ca";

/// The name of the authority for the join server's own TLS, where that is not to be the cluster's.
pub const JOIN_CA: &str = "join-ca";

/// Kubernetes's signer of a kubelet's client certificate.
pub const KUBELET_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";

/// Kubernetes's signer of a kubelet's serving certificate.
pub const KUBELET_SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// The name that nodes expect in the join server's certificate.
pub fn join_server_name(cluster: &str) -> String {
    format!("kops-controller.internal.{cluster}")
}

/// A certificate of the join protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", rename_all = "kebab-case")]
#[schemars(!try_from)]
pub enum JoinProfile {
    /// The kubelet's client certificate.
    Kubelet,
    /// The kubelet's serving certificate.
    KubeletServer,
    /// kube-proxy's client certificate.
    KubeProxy,
    /// kube-router's client certificate.
    KubeRouter,
    /// Cilium's client certificate for its own etcd.
    EtcdClientCilium,
}

/// A name that is not one of the five.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not one of kubelet, kubelet-server, kube-proxy, kube-router and etcd-client-cilium")]
pub struct UnknownProfile(String);

impl JoinProfile {
    /// Its name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::KubeletServer => "kubelet-server",
            Self::KubeProxy => "kube-proxy",
            Self::KubeRouter => "kube-router",
            Self::EtcdClientCilium => "etcd-client-cilium",
        }
    }

    /// The name of the authority that signs it.
    pub fn authority(self) -> &'static str {
        match self {
            Self::EtcdClientCilium => "etcd-clients-ca-cilium",
            _ => CLUSTER_CA,
        }
    }

    /// What it may be used for.
    pub fn usages(self) -> &'static [Usage] {
        match self {
            Self::KubeletServer => &[Usage::DigitalSignature, Usage::KeyEncipherment, Usage::ServerAuth],
            _ => &[Usage::DigitalSignature, Usage::ClientAuth],
        }
    }

    /// The certificate for one node. Only the serving certificate carries `names`.
    pub fn draft(self, node: &NodeName, names: &BTreeSet<San>, key: PublicKey, lifetime: Duration) -> Draft {
        let subject = match self {
            Self::Kubelet => Subject::kubelet(node),
            Self::KubeletServer => Subject::named(node.as_str()),
            Self::KubeProxy => Subject::named("system:kube-proxy"),
            Self::KubeRouter => Subject::named("system:kube-router"),
            Self::EtcdClientCilium => Subject::named("cilium"),
        };
        let names = if self == Self::KubeletServer { names.clone() } else { BTreeSet::new() };
        let usages = self.usages().iter().copied().collect();
        // A machine that has just booted may not have set its clock yet.
        Draft { subject, names, usages, key, backdate: Duration::from_hours(48), lifetime }
    }

    /// kOps's lifetime: 455 days, and up to 30 more by the name's FNV-1 hash, so that a fleet that
    /// joined together does not expire together.
    pub fn default_lifetime(node: &NodeName) -> Duration {
        let step = |hash: u32, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte);
        Duration::from_hours(455 * 24 + u64::from(node.as_str().bytes().fold(0x811c_9dc5, step) % (30 * 24)))
    }
}

impl FromStr for JoinProfile {
    type Err = UnknownProfile;

    fn from_str(name: &str) -> Result<Self, UnknownProfile> {
        [Self::Kubelet, Self::KubeletServer, Self::KubeProxy, Self::KubeRouter, Self::EtcdClientCilium]
            .into_iter()
            .find(|profile| profile.as_str() == name)
            .ok_or_else(|| UnknownProfile(name.chars().take(64).collect()))
    }
}

impl TryFrom<String> for JoinProfile {
    type Error = UnknownProfile;

    fn try_from(name: String) -> Result<Self, UnknownProfile> {
        name.parse()
    }
}

impl fmt::Display for JoinProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
