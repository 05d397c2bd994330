{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: loop-chart}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: loop-chart}
spec:
  selector: {matchLabels: {app: loop-chart}}
  template:
    metadata: {labels: {app: loop-chart, level: "{{ .Values.level }}"}}
    spec:
      # No registry has this image, so the pod starts only if its policy is changed.
      initContainers:
        - {name: hello, image: "treacle-hello:test", command: [/hello], imagePullPolicy: Always}
      containers:
        - {name: operator, image: "registry.k8s.io/pause:3.10"}
