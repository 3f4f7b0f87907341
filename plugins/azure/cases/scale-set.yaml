defaults:
  settings:
    subscription: 5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3
    resourceGroup: Demo
    tokenForms: [scale-set, vm-id]
  verify:
    scheme: x-azure-id
    peer: 10.0.0.4
    token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 nodes.demo.example 3
  http:
    - &get-vm
      path: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3?api-version=2022-03-01&$expand=instanceView
      body: &vm
        id: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/DEMO/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3
        location: westeurope
        zones: ["2"]
        tags: &tags {KubernetesCluster: demo.example, k8s.io_role_node: "1", kops.k8s.io_instancegroup: nodes}
        properties: &properties
          vmId: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
          provisioningState: Succeeded
          hardwareProfile: {vmSize: Standard_D2s_v3}
          osProfile: {computerName: nodes00000A}
          instanceView: {statuses: [{code: ProvisioningState/succeeded}, {code: PowerState/running}]}
          networkProfile:
            networkInterfaces:
              - id: &nic-id /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourcegroups/DEMO/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3/networkInterfaces/nodes-netconfig
    - &get-nic
      path: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3/networkInterfaces/nodes-netconfig?api-version=2018-10-01
      body:
        properties:
          ipConfigurations:
            - properties: {privateIPAddress: "fd00::4", primary: false}
            - properties: {privateIPAddress: 10.0.0.4, primary: true}

cases:
  - name: attests a worker, with its primary address first
    expect:
      attested:
        instanceId: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
        providerId: azure:///subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/demo/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3
        nodeName: nodes00000a
        group: nodes
        dnsNames: [nodes00000a]
        addresses: [10.0.0.4, "fd00::4"]
        callbackAddress: 10.0.0.4
        attributes: {location: westeurope, zone: "2", size: Standard_D2s_v3, scaleSet: nodes.demo.example}

  - name: reads a public address that the NIC refers to
    http:
      - *get-vm
      - <<: *get-nic
        body:
          properties:
            ipConfigurations:
              - properties:
                  privateIPAddress: 10.0.0.4
                  publicIPAddress:
                    id: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/DEMO/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3/networkInterfaces/nodes-netconfig/ipConfigurations/primary/publicIPAddresses/public
      - path: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/3/networkInterfaces/nodes-netconfig/ipconfigurations/primary/publicipaddresses/public?api-version=2018-10-01
        body: {properties: {ipAddress: 203.0.113.4}}
    expect: {attested: {addresses: [10.0.0.4, 203.0.113.4], callbackAddress: 10.0.0.4}}

  - name: accepts the vm-id form, whatever the case of its keywords and group
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourcegroups/demo/providers/microsoft.compute/virtualmachinescalesets/nodes.demo.example/virtualmachines/3 0F47B100-583C-48E3-A4C0-AEFC2C9BBCC1
    expect: {attested: {instanceId: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1}}

  - name: accepts a scale set of any name in the vm-id form
    verify:
      token: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/pool0/virtualMachines/3 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1
    http:
      - path: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/pool0/virtualMachines/3?api-version=2022-03-01&$expand=instanceView
        body:
          <<: *vm
          id: ""
          properties:
            <<: *properties
            networkProfile:
              networkInterfaces:
                - id: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/pool0/virtualMachines/3/networkInterfaces/nic
      - <<: *get-nic
        path: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/pool0/virtualMachines/3/networkInterfaces/nic?api-version=2018-10-01
    expect: attested

  - name: asks for one VM by one path, however the token spells its name
    verify:
      token: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1 NoDeS.demo.example 3
    expect: {attested: {instanceId: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1}}

  - name: refuses another vmId
    verify:
      token: 11111111-2222-3333-4444-555555555555 nodes.demo.example 3
    expect: {refused: {code: VmIdMismatch}}

  - name: refuses a longer cluster name that ends like this one's
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {<<: *tags, KubernetesCluster: staging.demo.example}
    expect: {refused: {code: WrongCluster}}

  - name: refuses a VM without tags
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: null
    expect: {refused: {code: WrongCluster}}

  - name: refuses a control-plane VM
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {KubernetesCluster: demo.example, k8s.io_role_control-plane: "1", k8s.io_role_master: "1"}
    expect: {refused: {code: NotAWorker}}

  - name: refuses a bastion
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {KubernetesCluster: demo.example, k8s.io_role_bastion: "1"}
    expect: {refused: {code: NotAWorker}}

  - name: refuses a VM with a second role
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {<<: *tags, k8s.io_role_apiserver: "1"}
    expect: {refused: {code: NotAWorker}}

  - name: refuses a VM without a role
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {KubernetesCluster: demo.example, kops.k8s.io_instancegroup: nodes}
    expect: {refused: {code: NotAWorker}}

  - name: refuses a VM without a group
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {KubernetesCluster: demo.example, k8s.io_role_node: "1"}
    expect: {refused: {code: NoInstanceGroup}}

  - name: reads other tag keys, in any case
    settings: {tags: {cluster: cluster, group: pool, role: "role-*"}}
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          tags: {Cluster: demo.example, POOL: gpu, Role-Node: ""}
    expect: {attested: {group: gpu}}

  - name: refuses a deallocated VM
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, instanceView: {statuses: [{code: PowerState/deallocated}]}}
    expect: {refused: {code: NotRunning}}

  - name: refuses a stopped VM
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, instanceView: {statuses: [{code: PowerState/stopped}]}}
    expect: {refused: {code: NotRunning}}

  - name: refuses a VM that is being deleted
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, provisioningState: Deleting}
    expect: {refused: {code: BeingDeleted}}

  - name: attests a running VM that is still being provisioned
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, provisioningState: Creating}
    expect: {attested: {instanceId: 0f47b100-583c-48e3-a4c0-aefc2c9bbcc1}}

  - name: waits for a VM that is starting
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, instanceView: {statuses: [{code: PowerState/starting}]}}
    expect: {retry: {code: NotRunningYet}}

  - name: waits for a power state
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, instanceView: {}}
    expect: {retry: {code: NotRunningYet}}

  - name: refuses a computer name that no Node can have
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, osProfile: {computerName: "node_1"}}
    expect: {refused: {code: BadNodeName}}

  - name: refuses another instance's NIC
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties:
            <<: *properties
            networkProfile:
              networkInterfaces:
                - id: /subscriptions/5f0c1d52-7a3e-4b8f-9c21-6d4e8a90b7c3/resourceGroups/Demo/providers/Microsoft.Compute/virtualMachineScaleSets/nodes.demo.example/virtualMachines/30/networkInterfaces/nodes-netconfig
    expect: {refused: {code: ForeignNic}}

  - name: waits for a VM without a NIC
    http:
      - *get-nic
      - <<: *get-vm
        body:
          <<: *vm
          properties: {<<: *properties, networkProfile: {}}
    expect: {retry: {code: NoAddress}}

  - name: waits for a NIC that is not visible yet
    http: [*get-vm, {<<: *get-nic, status: 404, body: {error: {code: NotFound}}}]
    expect: {retry: {code: NoAddress}}

  - name: waits for a NIC without an address
    http: [*get-vm, {<<: *get-nic, body: {properties: {ipConfigurations: [{properties: {}}]}}}]
    expect: {retry: {code: NoAddress}}

  - name: waits for a VM that is not visible yet
    http: [{<<: *get-vm, status: 404, body: {error: {code: NotFound}}}]
    expect: {retry: {code: MachineNotListed}}

  - name: waits when the host itself is refused
    http: [{<<: *get-vm, status: 403, body: {error: {code: AuthorizationFailed}}}]
    expect: {retry: {code: AccessDenied}}

  - name: waits on any other status
    http: [{<<: *get-vm, status: 409, body: {error: {code: Conflict}}}]
    expect: {retry: {code: UnexpectedReply}}

  - name: waits on a reply that is not a VM
    http: [{<<: *get-vm, body: {value: []}}]
    expect: {retry: {code: UnreadableReply}}

  - name: waits when throttled
    http: [{<<: *get-vm, body: null, error: throttled}]
    expect: {retry: {code: Throttled}}

  - name: waits in an outage
    http: [{<<: *get-vm, body: null, error: unavailable}]
    expect: {retry: {code: EndpointUnavailable}}
