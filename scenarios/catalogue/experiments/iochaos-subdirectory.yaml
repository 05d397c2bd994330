# The shape of chaos-mesh/chaos-mesh#4387: volumePath is a directory inside the volume, and path has no wildcard.
apiVersion: chaos-mesh.org/v1alpha1
kind: IOChaos
metadata:
  name: slow-wal
spec:
  action: latency
  mode: one
  selector:
    labelSelectors:
      statefulset.kubernetes.io/pod-name: etcd-0
  volumePath: /var/lib/etcd/data/member/wal
  path: /var/lib/etcd/data/member/wal
  delay: 20ms
  percent: 100
  duration: 6s
