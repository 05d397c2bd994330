apiVersion: treacle/v1
kind: Scenario
name: etcd with a slow follower
description: The other two members make a quorum, so only the follower's own clients wait for its disk.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject:
      name: slow
      target:
        statefulSet: etcd
        # A member's status has two booleans: is it the leader, and is it a learner?
        where: {command: [etcdctl, endpoint, status], prints: ", false, false,"}
        pick: one
      delay: 500ms
      ops: [fsync]
      path: wal
  - observe:
      for: 5s
      expect: {errorPercent: {atMost: 10}, throughput: {atLeast: 4}, restarts: {atMost: 0}}
  - remove: slow
  - wait: {recovered: true}
  - observe: {for: 2s}
