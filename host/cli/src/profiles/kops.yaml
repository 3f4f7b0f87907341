# yaml-language-server: $schema=nodeseal.schema.json
# nodeseal's configuration, to go with --kops-config. kops-controller's file gives the cluster's name, the
# verifier, the keys and the state store. What is set here goes over that.

# kops-controller keeps port 3988. deploy/kops/redirect.sh sends its connections here.
join:
  listen: "[::]:13988"

# /metrics, /healthz and /readyz
admin:
  listen: 127.0.0.1:13989
