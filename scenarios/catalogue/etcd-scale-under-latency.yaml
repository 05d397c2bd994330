apiVersion: treacle/v1
kind: Scenario
name: etcd scaled from 3 to 1 to 3 on slow disks
description: Quorum is lost and regained. The members come back on their own claims, with every acknowledged write.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16, timeout: 2s}}
steps:
  - inject: {name: slow, target: {statefulSet: etcd}, delay: 20ms, ops: [write, fsync]}
  - observe:
      for: 2s
      expect: {p50: {atLeast: 20ms}}
  # Not a scale step, which waits for ready pods: with no quorum, the last member is not ready.
  - patch: {object: statefulset/etcd, with: {spec: {replicas: 1}}}
  - wait: {gone: pod/etcd-1}
  - wait: {gone: pod/etcd-2}
  - observe:
      for: 1s
      expect: {errors: {atLeast: 1}} # one member of three must refuse writes
  - scale: {statefulSet: etcd, replicas: 3}
  - wait: {recovered: true}
  - observe:
      for: 2s
      expect: {p50: {atLeast: 20ms}, errorPercent: {atMost: 10}} # the fault followed the claims
  - expect: {claims: {count: 3, unchanged: [data-etcd-0, data-etcd-1, data-etcd-2]}}
