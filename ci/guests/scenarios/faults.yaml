apiVersion: treacle/v1
kind: Scenario
name: Redis through a slow disk, a partition, a pause and a power cut
deploy: [builtin:redis, peer.yaml]
load: {redis: {statefulSet: redis, rate: 20, timeout: 1s}}
steps:
  - inject: {name: slow, target: {statefulSet: redis}, delay: 50ms, ops: [fsync]}
  - observe: {for: 1s, expect: {p50: {atLeast: 50ms}, hits: {slow: {atLeast: 3}}}}
  - remove: slow

  - network: {name: split, target: {pod: peer}, partition: true}
  - exec: {target: {pod: peer}, command: [sh, -c, "echo PING | nc -w 1 redis 6379"], fails: true}
  - remove: split
  - exec: {target: {pod: peer}, command: [sh, -c, "echo PING | nc -w 5 redis 6379"], prints: PONG}

  - pause: {name: stopped, target: {statefulSet: redis}}
  - observe: {for: 1s, expect: {outage: {atLeast: 900ms}}}
  - remove: stopped
  - wait: {recovered: true}

  - powerLoss: {target: {statefulSet: redis}}
  - wait: {ready: {statefulSet: redis}}
  - wait: {recovered: true}
