apiVersion: treacle/v1
kind: Scenario
name: etcd's leader killed during an fsync
description: The leader dies with a write half done. The others take over, it rejoins, and no acknowledged write is lost.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16, timeout: 2s}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject:
      name: stuck
      target:
        statefulSet: etcd
        where: {command: [etcdctl, endpoint, status], prints: ", true, false,"}
      hold: true
      ops: [fsync]
      path: wal
  - wait: {held: stuck}
  - kill: {target: {sameAs: stuck}}
  - remove: stuck
  - wait: {ready: {statefulSet: etcd}}
  - wait: {recovered: true}
  - observe:
      for: 2s
      expect: {errorPercent: {atMost: 10}}
  - expect: {claims: {unchanged: [data-etcd-0, data-etcd-1, data-etcd-2]}}
