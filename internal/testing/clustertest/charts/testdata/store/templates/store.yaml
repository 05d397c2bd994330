apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: chart-store}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: chart-store}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chart-store}
subjects: [{kind: ServiceAccount, name: default, namespace: {{ .Release.Namespace }}}]
---
apiVersion: charts.treacle.test/v1
kind: Shelf
metadata: {name: main}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: db
          image: {{ .Values.image }}
          env:
            - {name: REVISION, value: "{{ .Release.Revision }}"}
            {{- if .Values.legacy }}
            - {name: LEGACY, value: "on"}
            {{- end }}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while :; do dd if=/dev/zero of=/data/beat bs=512 count=1 conv=fsync 2>/dev/null; sleep 0.2; done
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}
