apiVersion: treacle/v1
kind: Scenario
name: Redis with a stalled append-only file
description: With appendfsync always, a stuck fsync stops every client. They go on when it returns, and nothing is lost.
deploy: [builtin:redis]
load: {redis: {statefulSet: redis, timeout: 2s}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject: {name: stall, target: {statefulSet: redis}, hold: true, ops: [fsync], path: "*.aof"}
  - wait: {held: stall}
  - observe:
      for: 3s
      expect: {outage: {atLeast: 2s}, restarts: {atMost: 0}}
  - remove: stall
  - wait: {recovered: true}
  - observe:
      for: 2s
      expect: {errorPercent: {atMost: 10}}
