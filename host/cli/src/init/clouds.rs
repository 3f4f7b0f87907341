//! The starting entry under `verifiers` for each cloud.

/// What differs from one cloud's entry to the next.
pub(super) struct Starter {
    plugin: &'static str,
    /// Completes "A machine joins if its cloud knows it as a worker of this cluster, and".
    proof: &'static str,
    /// Completes "The host's credential comes from".
    credential: &'static str,
    /// The entry's other lines.
    lines: &'static [&'static str],
}

const CALLBACK: &str = "it answers a callback at its address";
const NETWORKS: &str = "# callback: {networks: [10.0.0.0/16]}   # default: the private ranges";

pub(super) const AWS: Starter = Starter {
    plugin: "aws",
    proof: "its role signs the request",
    credential: "the AWS chain: the environment, a web identity or the instance's role",
    lines: &[
        "settings:",
        "  region: us-east-1",
        "  nodesRoles: [nodes.demo.example]   # the workers' IAM roles",
    ],
};

pub(super) const AZURE: Starter = Starter {
    plugin: "azure",
    proof: CALLBACK,
    credential: "the machine's managed identity",
    lines: &[
        "settings:",
        "  subscription: 00000000-0000-0000-0000-000000000000   # yours",
        "  resourceGroup: demo                                  # the workers'",
        "  tokenForms: [vm-id]                                  # kOps 1.34 and older send scale-set",
        NETWORKS,
    ],
};

pub(super) const DIGITALOCEAN: Starter = Starter {
    plugin: "digitalocean",
    proof: CALLBACK,
    credential: "DIGITALOCEAN_ACCESS_TOKEN",
    lines: &["settings:", "  nodeNames: ip   # as under kOps; or name", NETWORKS],
};

pub(super) const GCE: Starter = Starter {
    plugin: "gce",
    proof: "its TPM signs the request",
    credential: "Google's application default credentials",
    lines: &["settings:", "  project: demo-project   # yours", "  region: europe-west4    # the workers'"],
};

pub(super) const HETZNER: Starter =
    Starter { plugin: "hetzner", proof: CALLBACK, credential: "HCLOUD_TOKEN", lines: &[NETWORKS] };

pub(super) const LINODE: Starter =
    Starter { plugin: "linode", proof: CALLBACK, credential: "LINODE_TOKEN", lines: &[NETWORKS] };

pub(super) const OPENSTACK: Starter = Starter {
    plugin: "openstack",
    proof: "it calls from its address and answers a callback",
    credential: "Keystone, by the OS_* variables",
    lines: &["# callback: {required: false}   # only for kOps's nodeup, which answers none on OpenStack"],
};

pub(super) const SCALEWAY: Starter = Starter {
    plugin: "scaleway",
    proof: CALLBACK,
    credential: "SCW_SECRET_KEY",
    lines: &[
        "settings:",
        "  zones: [fr-par-1]   # the workers'",
        "# Workers in no Private Network, such as kOps's, are refused until their public addresses may be called:",
        "# callback: {networks: [0.0.0.0/0]}",
    ],
};

impl Starter {
    pub(super) fn section(&self, cluster: &str) -> String {
        let Self { plugin, proof, credential, lines } = self;
        let lines: String =
            lines.iter().map(|line| format!("    {line}\n").replace("demo.example", cluster)).collect();
        format!(
            "# A machine joins if its cloud knows it as a worker of this cluster,\n\
             # and {proof}.\n\
             # Workers are known by kOps's tags. `settings.tags` names others.\n\
             # The host's credential comes from {credential}.\n\
             # `endpoints.api.credential` names another.\n\
             verifiers:\n  - plugin: builtin:{plugin}\n{lines}"
        )
    }
}
