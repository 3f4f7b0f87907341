defaults:
  settings: {region: eu-west-1, nodesRoles: [nodes, gpu], account: "123456789012"}

cases:
  - name: needs a region
    settings: {region: null}
    expectLoadError: "missing field `region`"

  - name: refuses a zone as the region
    settings: {region: eu-west-1a}
    expectLoadError: "is not a region"

  - name: keeps the region out of the host name
    settings: {region: "evil.example/1"}
    expectLoadError: "is not a region"

  - name: needs a role
    settings: {nodesRoles: []}
    expectLoadError: "nodesRoles: list"

  - name: refuses a role's ARN
    settings: {nodesRoles: ["arn:aws:iam::123456789012:role/nodes"]}
    expectLoadError: "leave out its ARN"

  - name: refuses a profile whose role is not listed
    settings: {instanceProfiles: {custom: masters}}
    expectLoadError: "hold one of nodesRoles"

  - name: refuses a short account
    settings: {account: "1234"}
    expectLoadError: "twelve digits"

  - name: refuses a partition without an account
    settings: {account: null, partition: aws}
    expectLoadError: "needs `account`"

  - name: refuses a skew that STS would not take
    settings: {maxTimeSkew: 901}
    expectLoadError: "from 1 to 900"
