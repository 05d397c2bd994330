apiVersion: treacle/v1
kind: Scenario
name: PostgreSQL with a slow WAL
description: Every commit waits for the WAL's fsync, and none fails.
deploy: [builtin:postgres]
load: {postgres: {statefulSet: postgres, secret: postgres}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject: {name: slow, target: {statefulSet: postgres}, delay: 100ms, ops: [fsync], path: pg_wal}
  - observe:
      for: 5s
      expect: {p50: {atLeast: 100ms}, errors: {atMost: 0}, restarts: {atMost: 0}}
  - remove: slow
  - observe:
      for: 2s
      expect: {errors: {atMost: 0}}
