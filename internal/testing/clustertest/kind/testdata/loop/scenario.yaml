apiVersion: treacle/v1
kind: Scenario
loadImages: ["treacle-hello:loop"]
setup: [operator.yaml]
steps:
  - observe: {for: 100ms}
