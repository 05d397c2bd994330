apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shelves.charts.treacle.test}
spec:
  group: charts.treacle.test
  names: {kind: Shelf, plural: shelves}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
