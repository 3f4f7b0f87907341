# Approves each kubelet's serving certificate against its node's record. The cluster's own signer signs it.
cluster: cluster-name.invalid
kubernetes:
  namespace: release-namespace
admin:
  listen: "0.0.0.0:13989"
signers:
  kubernetes.io/kubelet-serving:
    policies: [{plugin: builtin:attested-node}]
