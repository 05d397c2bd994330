apiVersion: treacle/v1
kind: Scenario
images: {example.test/store: "busybox:1.37"}
deploy:
  - {chart: store, values: {replicas: 1}}
steps:
  - inject: {name: slow, target: {statefulSet: db}, ops: [fsync], delay: 50ms}
  - upgrade: {values: {legacy: false}}
  - exec: {target: {statefulSet: db}, command: [sh, -c, 'echo "$REVISION-$LEGACY-"'], prints: "2--"}
  - observe: {for: 1s}
