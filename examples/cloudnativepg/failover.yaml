apiVersion: treacle/v1
kind: Scenario
name: CloudNativePG fails over when the primary's WAL cannot be synced
description: The standby takes over, the old primary follows it, and both have every acknowledged write.
loadImages: [ghcr.io/cloudnative-pg/cloudnative-pg:1.30.0]
setup: ["${CNPG}/releases/cnpg-1.30.0.yaml"]
deploy: [cluster.yaml]
load: {postgres: {service: pg-rw, secret: pg-app, database: app, rate: 20}}
steps:
  - observe: {name: baseline, for: 3s}
  - inject:
      name: eio
      target: {ownedBy: cluster/pg, ordinal: 1, volume: pg-wal}
      ops: [fsync]
      errno: EIO
  - wait: {object: cluster/pg, field: .status.currentPrimary, equals: pg-2, within: 3m}
  - remove: eio
  - wait: {ready: {ownedBy: cluster/pg}, within: 3m}
  - wait: {recovered: true}
  - observe: {for: 3s, expect: {errors: {atMost: 0}}}
