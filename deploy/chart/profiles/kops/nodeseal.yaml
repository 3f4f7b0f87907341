# Serves joins beside kops-controller, whose own configuration supplies all the rest.
kubernetes:
  namespace: release-namespace
admin:
  listen: "0.0.0.0:13989"
join:
  listen: "[::]:13988"
