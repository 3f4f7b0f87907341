# Every built-in policy and provisioner. idle.rs adds two verifiers.
join: {}
signers:
  kubernetes.io/kubelet-serving:
    policies:
      - plugin: builtin:attested-node
      - plugin: builtin:cel
        settings: {rules: [{deny: size(request.dnsNames) > 4, reason: TooManyNames}]}
      - plugin: builtin:gardener
        settings: {machineNamespace: default, addressRanges: [10.0.0.0/16]}
      - plugin: builtin:name-rules
        settings: {providerRegex: 'node-\w+', providerIpPrefixes: [10.0.0.0/16]}
provisioners:
  - plugin: builtin:ocm
  - plugin: builtin:olm
  - plugin: builtin:service-annotations
