kind: DaemonSet
hostNetwork: true
# kubeadm puts the node's address in the API server's certificate, and not 127.0.0.1.
apiServer: {host: $(HOST_IP), port: 6443}
runAsUser: 65532
nodeSelector: {node-role.kubernetes.io/control-plane: ""}
mounts:
  join-ca: {secret: {secretName: nodeseal-join-ca}}
