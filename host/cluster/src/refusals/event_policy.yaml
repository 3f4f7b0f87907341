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
