# The parts of an operator's installation: a namespace, something cluster-scoped, settings and a pod.
{apiVersion: v1, kind: Namespace, metadata: {name: loop-operator}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: loop-operator}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: loop-operator}, data: {level: "1"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: loop-operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers:
        - {name: operator, image: "registry.k8s.io/pause:3.10"}
