apiVersion: v2
name: nodeseal
description: Decides which machines and agents may hold a cluster's certificates, and issues them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [certificates, kubelet, attestation, kubeadm, kops]
