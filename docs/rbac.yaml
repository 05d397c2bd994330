# What Treacle needs on an existing cluster; see existing-clusters.md. These roles are bound to nobody.
# Whoever may create a privileged pod is root on every node, so grant them as you would cluster-admin.

# Every run. With a helper namespace of your own, a RoleBinding there is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: treacle-helper-pods}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]} # get is for WebSocket
---
# Every run that has not been given a helper namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: treacle-helper-namespace}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, list, delete]}
---
# `treacle audit`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: treacle-audit}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [chaos-mesh.org, chaosblade.io], resources: ["*"], verbs: [list]}
---
# Fixtures, `treacle run` and `treacle inject`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: treacle-test}
rules:
  # Teardown proves that no object of any kind is left.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, update, patch, delete]}
  - {apiGroups: [""], resources: [pods, persistentvolumes], verbs: [get, watch, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, patch, delete]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [create, get]} # get is for WebSocket
  - {apiGroups: [""], resources: [nodes, pods/log, serviceaccounts], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
---
# Fixtures and `treacle run`: the kinds that your tests deploy, or that their controllers make.
# Add your own. This role is not checked beforehand.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: treacle-workloads}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, services, endpoints, configmaps, secrets, serviceaccounts]
    verbs: [create, get, patch, delete]
  - apiGroups: [apps, batch, policy, discovery.k8s.io]
    resources: ["*"]
    verbs: [create, get, patch, delete]
