apiVersion: treacle/v1
kind: Scenario
name: etcd with a slow leader
description: A slow disk under the leader slows every client, but loses nothing.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject:
      name: slow
      target:
        statefulSet: etcd
        # A member's status has two booleans: is it the leader, and is it a learner?
        where: {command: [etcdctl, endpoint, status], prints: ", true, false,"}
      delay: 100ms
      ops: [fsync]
      path: wal
  - observe:
      for: 5s
      expect: {p50: {atLeast: 50ms}, errorPercent: {atMost: 10}, restarts: {atMost: 0}}
  - remove: slow
  - wait: {recovered: true}
  - observe: {for: 2s}
