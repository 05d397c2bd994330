apiVersion: treacle/v1
kind: Scenario
name: PostgreSQL when an fsync fails
description: One failed fsync of the WAL must not be acknowledged. The server panics, replays its log and loses nothing.
deploy: [builtin:postgres]
load: {postgres: {statefulSet: postgres, secret: postgres}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject:
      name: eio
      target: {statefulSet: postgres}
      ops: [fsync]
      path: pg_wal
      delay: 2s # a failing disk retries first, and commits queue up behind it
      errno: EIO
      count: 1
  - observe:
      for: 3s
      expect: {errors: {atLeast: 1}}
  - wait: {recovered: true}
  - observe:
      for: 2s
      expect: {errors: {atMost: 0}}
