apiVersion: treacle/v1
kind: Scenario
name: PostgreSQL when an fsync fails
description: One failed fsync of the WAL must not be acknowledged. The server panics, replays its log and loses nothing.
deploy: [builtin:postgres]
load: {postgres: {statefulSet: postgres, secret: postgres}}
steps:
  - observe: {for: 2s}
  - parallel:
      - observe:
          for: 5s
          expect: {errors: {atLeast: 1}}
      - - observe: {for: 500ms}
        - inject: {name: eio, target: {statefulSet: postgres}, errno: EIO, count: 1, ops: [fsync], path: pg_wal}
  - wait: {recovered: true}
  - observe:
      for: 2s
      expect: {errors: {atMost: 0}}
