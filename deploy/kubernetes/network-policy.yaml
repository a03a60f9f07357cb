# A sandbox needs no network: the server reaches it by `exec`, which also carries `network.allow`, secrets and ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3cfs-isolated
  namespace: s3cfs-sandboxes
spec:
  podSelector:
    matchLabels:
      s3-bun-cached-fs/network: isolated
  policyTypes: [Ingress, Egress]
---
# One with `network: "host"` may call out, and still nothing may call it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3cfs-open
  namespace: s3cfs-sandboxes
spec:
  podSelector:
    matchLabels:
      s3-bun-cached-fs/network: open
  policyTypes: [Ingress]
