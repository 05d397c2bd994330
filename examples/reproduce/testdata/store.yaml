apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      containers:
        - name: store
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; mkdir -p /data/primary/tables; while :; do date >/data/primary/tables/now; sleep 0.2; done"]
          readinessProbe: {exec: {command: [test, -d, /data/primary/tables]}, periodSeconds: 1, timeoutSeconds: 10}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}
