# It notes SIGTERM on its claim, and goes on writing there for as long as it is allowed.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: stubborn}
spec:
  serviceName: stubborn
  selector: {matchLabels: {app: stubborn}}
  template:
    metadata: {labels: {app: stubborn}}
    spec:
      terminationGracePeriodSeconds: 600
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              [ -f /data/first ] && trap exit TERM || trap 'touch /data/term' TERM
              touch /data/first /tmp/ready
              while true; do echo row > /data/log; sleep 0.2; done
          readinessProbe: {exec: {command: [test, -f, /tmp/ready]}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
