# What a server needs for the provider `kubernetes`. Run the server's pods in the namespace `s3cfs`, as `s3cfs-server`,
# and give the provider `namespace: "s3cfs-sandboxes"`. The role reaches every pod there, so keep nothing else in it.
apiVersion: v1
kind: Namespace
metadata:
  name: s3cfs
---
apiVersion: v1
kind: Namespace
metadata:
  name: s3cfs-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: s3cfs-server
  namespace: s3cfs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: s3cfs-server
  namespace: s3cfs-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, delete]
  # kubectl asks with GET over WebSockets, and with POST otherwise.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To see that a pod's network is closed.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: s3cfs-server
  namespace: s3cfs-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: s3cfs-server
subjects:
  - kind: ServiceAccount
    name: s3cfs-server
    namespace: s3cfs
