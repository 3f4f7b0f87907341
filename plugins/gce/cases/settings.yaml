defaults:
  settings: {project: demo-project, region: europe-west4}

cases:
  - name: takes a project's ID, not its number
    settings: {project: "123456789012"}
    expectLoadError: "is not a project's ID"

  - name: takes a region, not a zone
    settings: {region: europe-west4-b}
    expectLoadError: "is not a region"

  - name: bounds the window
    settings: {maxTimeSkew: 3601}
    expectLoadError: "maxTimeSkew: must be from 1 to 3600"

  - name: needs a namespace for Machines
    settings: {clusterApi: {machineNamespace: ""}}
    expectLoadError: "clusterApi.machineNamespace:"
