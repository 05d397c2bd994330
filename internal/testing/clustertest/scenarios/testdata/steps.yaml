apiVersion: treacle/v1
kind: Scenario
name: every step, and every expectation met
vars: {REPLICAS: 2, COLOUR: red}
setup: shared.yaml
deploy: store.yaml
load: {command: {statefulSet: store, ordinal: 0, write: ["true"], rate: 1, timeout: 30s}}
steps:
  - observe: {name: baseline, for: 1s}
  - exec: {target: {pod: store-1}, command: [touch, /tmp/leader]}
  - exec: {target: {pod: store-0}, command: [test, -f, /tmp/leader], fails: true}
  - inject:
      name: slow
      target: {statefulSet: store, where: {command: [test, -f, /tmp/leader]}}
      delay: 1ms
  - inject: {name: half, target: {selector: app=store, pick: 50%}, delay: 1ms}
  - wait: {hit: slow}
  - update: {name: slow, hold: true}
  - wait: {held: slow}
  - parallel:
      - observe: {for: 3s, expect: {hits: {slow: {atLeast: 1}}, ready: {atLeast: 1}, restarts: {atMost: 0}, errors: {atMost: 1x}, recovery: {atMost: 1m}}}
      - - observe: {for: 1s}
        - update: {name: slow, hold: false}
  - exec: {target: {sameAs: slow}, command: [hostname], prints: store-1}
  - kill: {target: {sameAs: slow}, grace: 1s}
  - wait: {ready: {statefulSet: store}}
  - exec: {target: {pod: store-1}, command: [test, -f, /tmp/leader], fails: true}
  - apply: settings.yaml
  - wait: {object: configmap/settings, field: .data.colour, equals: red}
  - patch: {object: configmap/settings, with: {data: {colour: blue}}}
  - wait: {object: configmap/settings, field: "{.data.colour}", equals: blue}
  - wait: {object: pod/store-0, condition: Ready}
  - finish: command
  - scale: {statefulSet: store, replicas: 1}
  - wait: {gone: pod/store-1}
  - expect: {claims: {count: 2, bound: data-store-1, orphans: {statefulSet: store, exactly: data-store-1}}}
  - delete: {objects: pvc/data-store-1}
  - expect: {claims: {count: 1, gone: data-store-1, unchanged: data-store-0, orphans: {statefulSet: store}}}
