# No reply is canned here, so each case also shows that Azure is not called.
defaults:
  settings:
    subscription: 5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3
    resourceGroup: Demo
    tokenForms: [scale-set, vm-id]
  verify: {scheme: x-azure-id, peer: 10.0.0.4}

cases:
  - name: names the setting that would admit the scale-set form
    settings: {tokenForms: [vm-id]}
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.demo.example 3
    expect: {refused: {code: TokenFormDisabled, message: "the token has the form scale-set; add it to tokenForms to accept it"}}

  - name: names the setting that would admit the vm-id form
    settings: {tokenForms: [scale-set]}
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachines/worker-1 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: TokenFormDisabled, message: "the token has the form vm-id; add it to tokenForms to accept it"}}

  - name: names the setting that would admit an attested document
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachines/worker-1 MIILswYJKoZIhvcNAQcC
    expect: {refused: {code: TokenFormDisabled, message: "the token has the form attested; add it to tokenForms to accept it"}}

  - name: refuses a scale set with the name of another cluster
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.xdemo.example 3
    expect: {refused: {code: WrongCluster}}

  - name: refuses another resource group
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo2/providers/Microsoft.Compute/virtualMachines/worker-1 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: WrongResourceGroup}}

  - name: refuses another subscription
    verify:
      token: /subscriptions/11111111-2222-3333-4444-555555555555/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachines/worker-1 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: WrongResourceGroup}}

  - name: refuses an empty token
    verify:
      token: ""
    expect: {refused: {code: MalformedToken}}

  - name: refuses one field
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: MalformedToken}}

  - name: refuses four fields
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.demo.example 3 4
    expect: {refused: {code: MalformedToken}}

  - name: refuses a trailing space
    verify:
      token: "0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.demo.example 3 "
    expect: {refused: {code: MalformedToken}}

  - name: refuses a vmId that is not a UUID
    verify:
      token: vm-1 nodes.demo.example 3
    expect: {refused: {code: MalformedToken}}

  - name: refuses an index that is not a number
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.demo.example three
    expect: {refused: {code: MalformedToken}}

  - name: refuses a padded index
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.demo.example 03
    expect: {refused: {code: MalformedToken}}

  - name: refuses a path in the name
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 ../nodes.demo.example 3
    expect: {refused: {code: MalformedToken}}

  - name: refuses a query in the name
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 a?b=.demo.example 3
    expect: {refused: {code: MalformedToken}}

  - name: refuses an escape in the name
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 a%2fnodes.demo.example 3
    expect: {refused: {code: MalformedToken}}

  - name: refuses a resource that is not a VM
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/disks/worker-1 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: MalformedToken}}

  - name: refuses a path below a VM
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachines/worker-1/extensions/x 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: MalformedToken}}

  - name: refuses a dot segment for a name
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachines/.. 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    expect: {refused: {code: MalformedToken}}
