# Admits machines by enrolled keys, and approves their renewals. The cluster's own signer signs.
cluster: cluster-name.invalid
kubernetes:
  namespace: release-namespace
admin:
  listen: "0.0.0.0:13989"
authorities:
  join-ca: {cert: join-ca/tls.crt, key: join-ca/tls.key}
verifiers:
  - plugin: builtin:enrolled-key
join:
  listen: "0.0.0.0:3988"
  certificates: [kubelet]
  lifetime: 1h   # the kubelet trades this certificate for its own at once
signers:
  kubernetes.io/kubelet-serving:
    policies: [{plugin: builtin:attested-node}]
  kubernetes.io/kube-apiserver-client-kubelet:
    policies: [{plugin: builtin:attested-node}]
