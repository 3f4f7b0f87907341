defaults:
  settings: {subscription: 5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3, resourceGroup: demo, tokenForms: [vm-id]}

cases:
  - name: needs explicit token forms
    settings: {tokenForms: null}
    expectLoadError: "missing field `tokenForms`"

  - name: needs at least one token form
    settings: {tokenForms: []}
    expectLoadError: "tokenForms: list scale-set"

  - name: has no use for roots without the attested form
    settings: {signerDomains: [metadata.azure.us]}
    expectLoadError: "tokenForms: add attested"

  - name: says how to name a file of roots
    settings: {tokenForms: [attested], roots: roots.pem}
    expectLoadError: "roots: it holds no PEM certificate; to name a file, use settingFiles"

  - name: passes over no root
    settings: {tokenForms: [attested], extraRoots: "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----"}
    expectLoadError: "extraRoots: block 1 is not a certificate"

  - name: takes no top-level domain for the signers'
    settings: {tokenForms: [attested], signerDomains: [com]}
    expectLoadError: "signerDomains: list lower-case domains"

  - name: names an unknown form
    settings: {tokenForms: [vmss]}
    expectLoadError: "unknown variant `vmss`"

  - name: refuses a subscription's display name
    settings: {subscription: Production}
    expectLoadError: "is not a subscription ID"

  - name: refuses a resource group that would widen the grant
    settings: {resourceGroup: "*"}
    expectLoadError: "resourceGroup"

  - name: refuses an empty tag key
    settings: {tags: {role: ""}}
    expectLoadError: "tags.role: the key is empty"

  - name: names an unknown key
    settings: {tags: {rolePrefix: node}}
    expectLoadError: "unknown field `rolePrefix`"
