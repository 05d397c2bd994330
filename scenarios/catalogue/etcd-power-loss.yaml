apiVersion: treacle/v1
kind: Scenario
name: etcd when every member loses power
description: All three members lose power at one instant, under load. They form a cluster again, and no acknowledged write is lost.
deploy: [builtin:etcd]
load: {etcd: {statefulSet: etcd, rate: 10, connections: 16, timeout: 2s}}
steps:
  - observe: {name: baseline, for: 2s}
  - powerLoss: {target: {statefulSet: etcd}}
  - wait: {ready: {statefulSet: etcd}}
  - wait: {recovered: true}
