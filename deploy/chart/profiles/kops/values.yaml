kind: DaemonSet
hostNetwork: true
apiServer: {host: 127.0.0.1, port: 443}
# The owner of kops-controller's keys.
runAsUser: 10011
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
            - {key: kops.k8s.io/kops-controller-pki, operator: Exists}
