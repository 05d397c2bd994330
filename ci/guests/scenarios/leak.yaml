apiVersion: treacle/v1
kind: Scenario
name: a planted leak
description: It makes the directory that toda leaves, so its verdict must be dirty.
deploy: [peer.yaml]
steps:
  - exec: {target: {pod: peer}, command: [mkdir, /__chaosfs__data__]}
