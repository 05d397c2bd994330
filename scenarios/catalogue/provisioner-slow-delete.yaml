apiVersion: treacle/v1
kind: Scenario
name: a provisioner deleting on a slow disk
description: Each unlink by the provisioner's helper pod is slow. The claim, its volume and its directory still go in time.
deploy: [builtin:provisioner]
wrap: {hostPaths: [/var/local-path-provisioner]}
steps:
  - inject:
      name: slow
      target: {selector: {app: provisioner-helper}, future: true}
      delay: 20ms
      ops: [unlink, rmdir]
  - delete: {objects: [job/writer, pvc/files], within: 90s}
  - expect: {claims: {count: 0}}
