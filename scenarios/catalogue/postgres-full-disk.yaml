apiVersion: treacle/v1
kind: Scenario
name: PostgreSQL on a full disk
description: Inserts fail while the table cannot grow, and work again once there is space.
deploy: [builtin:postgres]
load: {postgres: {statefulSet: postgres, secret: postgres, valueSize: 1024}}
steps:
  - observe: {name: baseline, for: 2s}
  - inject: {name: full, target: {statefulSet: postgres}, free: 0}
  - wait: {hit: full}
  - observe:
      for: 3s
      expect: {errors: {atLeast: 1}}
  - remove: full
  - wait: {recovered: true}
  - observe:
      for: 2s
      expect: {errors: {atMost: 0}}
