apiVersion: treacle/v1
kind: Scenario
name: etcd when a node loses power
description: A node goes down with the members that it has, and comes back. No acknowledged write is lost. It needs a kind cluster with workers.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16, timeout: 2s}}
steps:
  - observe: {name: baseline, for: 2s}
  - powerLoss: {name: outage, target: {statefulSet: etcd, ordinal: 0}, node: true}
  - observe: {for: 3s}
  - remove: outage
  - wait: {ready: {statefulSet: etcd}}
  - wait: {recovered: true}
