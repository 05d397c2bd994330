apiVersion: treacle/v1
kind: Scenario
name: the 20 ms IOChaos
description: The IOChaos whose deletion hung for half an hour in Chaos Mesh, here on etcd. It hits, and leaves nothing.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16}}
steps:
  - observe: {name: baseline, for: 2s}
  - chaos:
      file: builtin:iochaos-subdirectory
      expect: {errorPercent: {atMost: 10}, restarts: {atMost: 0}}
  - observe: {for: 2s}
cleanup: {within: 1m}
