apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeidentities.nodeseal.dev
spec:
  group: nodeseal.dev
  scope: Cluster
  names: {kind: NodeIdentity, listKind: NodeIdentityList, plural: nodeidentities, singular: nodeidentity}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Source, type: string, jsonPath: .spec.source}
        - {name: Group, type: string, jsonPath: .spec.group}
        - {name: Instance, type: string, jsonPath: .spec.instanceID}
        - {name: Expires, type: string, jsonPath: .spec.certificateExpiry}
        - {name: Banned, type: date, jsonPath: .spec.ban.time}
      schema:
        openAPIV3Schema:
          description: What is known about the node of this name, from sources that the node cannot write.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                source:
                  description: Where the facts came from. Absent if the record holds only a ban.
                  type: string
                  enum: [join, enroll, lookup, adopt]
                verifier:
                  description: The name of the verifier that vouches for the instance.
                  type: string
                instanceID:
                  description: The instance that the name is bound to.
                  type: string
                providerID:
                  description: The Node's expected spec.providerID.
                  type: string
                group:
                  description: The instance group.
                  type: string
                dnsNames:
                  description: The DNS names that the node's certificates may carry.
                  type: array
                  items: {type: string, maxLength: 253}
                addresses:
                  description: The IP addresses that the node's certificates may carry.
                  type: array
                  items: {type: string, maxLength: 45}
                attributes:
                  description: Further facts, for policies and operators.
                  type: object
                  additionalProperties: {type: string}
                lastJoin:
                  description: When the node last joined.
                  type: string
                  format: date-time
                joinRequest:
                  description: The CertificateSigningRequest that nodeseal filed for the last join, if it holds no CA key.
                  type: object
                  properties:
                    name: {type: string}
                    requester: {type: string}
                    key: {type: string}
                spentTokens:
                  description: The newest signed tokens that got something, oldest first. None is accepted again.
                  type: array
                  items:
                    type: object
                    required: [signedAt, body]
                    properties:
                      signedAt: {type: string, format: date-time}
                      body: {type: string}
                certificateExpiry:
                  description: When the longest-lived of its certificates expires, at the latest.
                  type: string
                  format: date-time
                certificateGranted:
                  description: When that certificate was granted.
                  type: string
                  format: date-time
                publicKey:
                  description: The key that the node was enrolled with, as PEM.
                  type: string
                ban:
                  description: Refuses the name and the instance at every door. It revokes nothing already issued.
                  type: object
                  properties:
                    reason: {type: string}
                    time: {type: string, format: date-time}
