defaults:
  settings: {subscription: 5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3, resourceGroup: demo, tokenForms: [vm-id]}

cases:
  - name: needs explicit token forms
    settings: {tokenForms: null}
    expectLoadError: "missing field `tokenForms`"

  - name: needs at least one token form
    settings: {tokenForms: []}
    expectLoadError: "tokenForms: list scale-set"

  - name: says that the attested form is not supported
    settings: {tokenForms: [attested]}
    expectLoadError: "not supported"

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
