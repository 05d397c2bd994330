# Helm itself would leave this behind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chart-store-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: {{ .Values.image }}, command: [sh, -c, {{ quote .Values.migration }}]}]
---
# It fails unless the store has written to its claim, and the claim is still there.
apiVersion: v1
kind: Pod
metadata:
  name: backup
  annotations: {helm.sh/hook: pre-delete}
spec:
  restartPolicy: Never
  containers: [{name: backup, image: {{ .Values.image }}, command: [test, -e, /data/beat], volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]
