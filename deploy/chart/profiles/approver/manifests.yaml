# nodeseal 0.1.0 printed this for the configuration aa63e61a9b12ae9b62a16fc5511ddb659be51dc4eac0be3f60667bd319772cd1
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeseal-bans
spec:
  # Without the CRD this policy cannot run, and must not stop the cluster.
  failurePolicy: Ignore
  paramKind: {apiVersion: nodeseal.dev/v1alpha1, kind: NodeIdentity}
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}
  # This runs for each ban at every write in the cluster, and spares nearly all of them the rest.
  matchConditions:
    - name: may-concern-the-ban
      expression: >-
        (request.userInfo.username == 'system:node:' + params.metadata.name ||
        request.resource.resource == 'certificatesigningrequests') && has(params.spec.ban)
  # Errors are ignored, so no expression may have a cost or a failure that a requester can choose.
  validations:
    - expression: request.userInfo.username != 'system:node:' + params.metadata.name
      messageExpression: "'the node ' + params.metadata.name + ' is banned'"
      reason: Forbidden
    - expression: >-
        request.resource.group != 'certificates.k8s.io' ||
        request.resource.resource != 'certificatesigningrequests' ||
        request.operation != 'UPDATE' ||
        oldObject.spec.username != 'system:node:' + params.metadata.name ||
        !has(object.status.certificate) || has(oldObject.status.certificate)
      messageExpression: "'the node ' + params.metadata.name + ' is banned, and gets no certificate'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeseal-bans
spec:
  policyName: nodeseal-bans
  validationActions: [Deny]
  paramRef:
    selector:
      matchLabels: {nodeseal.dev/banned: "true"}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeseal-events
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: default}
    resourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: read-by-explain
      expression: >-
        [dyn(object), dyn(oldObject)].exists(it, it != null && (
        it.metadata.?labels['nodeseal.dev/refusal'].hasValue() ||
        it.?reportingController.or(it.?reportingComponent).orValue('') == 'nodeseal' &&
        it.?regarding.or(it.?involvedObject).kind.orValue('') == 'CertificateSigningRequest'))
  validations:
    # Every host that judges joins or signing requests has this right, whatever it is called.
    - expression: authorizer.group('nodeseal.dev').resource('nodeidentities').check('watch').allowed()
      message: only nodeseal may write the Events that `nodeseal explain` shows
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeseal-events
spec:
  policyName: nodeseal-events
  validationActions: [Deny]
---
apiVersion: v1
kind: Namespace
metadata:
  name: release-namespace
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeseal
  namespace: release-namespace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal:release-namespace
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests
  verbs:
  - list
  - watch
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests/approval
  verbs:
  - update
- apiGroups:
  - certificates.k8s.io
  resourceNames:
  - kubernetes.io/kubelet-serving
  resources:
  - signers
  verbs:
  - approve
- apiGroups:
  - nodeseal.dev
  resources:
  - nodeidentities
  verbs:
  - get
  - list
  - patch
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeseal:release-namespace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeseal:release-namespace
subjects:
- kind: ServiceAccount
  name: nodeseal
  namespace: release-namespace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeseal:release-namespace
  namespace: default
rules:
- apiGroups:
  - ""
  resourceNames:
  - kubernetes
  resources:
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resourceNames:
  - kubernetes
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeseal:release-namespace
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodeseal:release-namespace
subjects:
- kind: ServiceAccount
  name: nodeseal
  namespace: release-namespace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeseal:release-namespace
  namespace: release-namespace
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - nodeseal-csr
  resources:
  - leases
  verbs:
  - get
  - list
  - update
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - nodeseal-records
  resources:
  - leases
  verbs:
  - get
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeseal:release-namespace
  namespace: release-namespace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodeseal:release-namespace
subjects:
- kind: ServiceAccount
  name: nodeseal
  namespace: release-namespace
