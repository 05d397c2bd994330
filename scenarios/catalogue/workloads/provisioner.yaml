# A local-path provisioner of the test's own, and a pod that fills one of its claims with small files.
# What is cluster-scoped is named after the test's namespace, so that tests can run side by side.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: provisioner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ${TREACLE_NAMESPACE}
rules:
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ${TREACLE_NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${TREACLE_NAMESPACE}"}
subjects:
  - {kind: ServiceAccount, name: provisioner, namespace: "${TREACLE_NAMESPACE}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provisioner
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/log, configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provisioner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provisioner}
subjects:
  - {kind: ServiceAccount, name: provisioner}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ${TREACLE_NAMESPACE}
provisioner: treacle.test/${TREACLE_NAMESPACE}
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: local-path-config
data:
  config.json: |
    {"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/var/local-path-provisioner"]}]}
  setup: mkdir -m 0777 -p "$VOL_DIR"
  teardown: rm -rf "$VOL_DIR"
  helperPod.yaml: |
    apiVersion: v1
    kind: Pod
    metadata:
      name: helper
      labels: {app: provisioner-helper}
    spec:
      containers:
        - {name: helper, image: "busybox:1.37", imagePullPolicy: IfNotPresent}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: provisioner
spec:
  selector:
    matchLabels: {app: provisioner}
  template:
    metadata:
      labels: {app: provisioner}
    spec:
      serviceAccountName: provisioner
      terminationGracePeriodSeconds: 2
      containers:
        - name: provisioner
          image: rancher/local-path-provisioner:v0.0.37
          command: [local-path-provisioner, start, --config, /etc/config/config.json]
          env:
            - {name: POD_NAMESPACE, value: "${TREACLE_NAMESPACE}"}
            - {name: PROVISIONER_NAME, value: "treacle.test/${TREACLE_NAMESPACE}"}
            - {name: SERVICE_ACCOUNT_NAME, value: provisioner}
            - {name: CONFIG_MOUNT_PATH, value: /etc/config/}
          volumeMounts:
            - {name: config, mountPath: /etc/config/}
      volumes:
        - name: config
          configMap: {name: local-path-config}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: files
spec:
  storageClassName: ${TREACLE_NAMESPACE}
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 16Mi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: writer
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: writer
          image: busybox:1.37
          command: [sh, -ec, "for i in $(seq 100); do echo $i > /data/$i; done"]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: files}
