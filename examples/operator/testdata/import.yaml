# A temporary claim, filled by a pod, whose volume is meant for the claim named final.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: temporary
  annotations: {example.com/hand-to: final}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Mi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: import
spec:
  ttlSecondsAfterFinished: 0 # a Completed pod would hold the claim
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: import
          image: busybox:1.37
          command: [sh, -c, echo rows > /data/table]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: temporary}
