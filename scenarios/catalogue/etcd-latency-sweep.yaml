apiVersion: treacle/v1
kind: Scenario
name: etcd from fast disks to very slow ones
description: Finds the fsync delay at which clients with a one-second timeout start to fail.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16, timeout: 1s}}
sweep:
  variable: DELAY
  values: [1ms, 10ms, 100ms, 2s]
  mayBreak: [100ms, 2s]
steps:
  - inject: {name: slow, target: {statefulSet: etcd}, delay: "${DELAY}", ops: [fsync], path: wal}
  - observe:
      for: 3s
      expect: {errorPercent: {atMost: 25}}
