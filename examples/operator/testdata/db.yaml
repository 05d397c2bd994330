apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: db
          image: busybox:1.37
          command: [sleep, "3600"]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: wal, mountPath: /wal}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: &claim
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Mi}
    - metadata: {name: wal}
      spec: *claim
