apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: ordered-example}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
