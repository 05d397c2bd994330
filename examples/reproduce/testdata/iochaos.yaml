# volumePath is a directory inside the volume, and toda needs a mount point. The finalizer and the
# status are what Chaos Mesh's controller writes while it waits for an injection that cannot succeed.
apiVersion: chaos-mesh.org/v1alpha1
kind: IOChaos
metadata: {name: slow-tables, finalizers: [chaos-mesh/records]}
spec:
  action: latency
  mode: one
  selector: {labelSelectors: {statefulset.kubernetes.io/pod-name: store-0}}
  volumePath: /data/primary/tables
  delay: 20ms
status:
  experiment:
    containerRecords: [{id: store-0/store, phase: Not Injected/Wait}]
