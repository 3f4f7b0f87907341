# Stands for kops-controller's configuration while manifests.yaml is generated. No cloud needs other rights.
clusterName: demo.example
cloud: hetzner
server:
  Listen: ":3988"
  provider: {hetzner: {}}
  serverCertificatePath: /etc/kubernetes/kops-controller/pki/kops-controller.crt
  serverKeyPath: /etc/kubernetes/kops-controller/pki/kops-controller.key
  caBasePath: /etc/kubernetes/kops-controller/pki
  signingCAs: [kubernetes-ca]
  certNames: [kubelet, kubelet-server, kube-proxy]
