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
