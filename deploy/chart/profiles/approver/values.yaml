kind: Deployment
hostNetwork: false
apiServer: {}
runAsUser: 65532
# Whoever takes over a node gets the tokens of its pods, so stay off the workers where there is a choice.
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
