apiVersion: v1
kind: Pod
metadata:
  name: peer
spec:
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  containers:
    - name: peer
      image: busybox:1.37
      command: [sleep, "86400"]
