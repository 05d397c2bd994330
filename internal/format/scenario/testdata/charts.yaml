apiVersion: treacle/v1
kind: Scenario
vars: {REPLICAS: 3}
setup:
  - {chart: operator, repo: "https://me:s3cret-word@charts.example.com", version: ^1.2}
deploy:
  - secrets.yaml
  - chart: ./chart
    release: db-${TREACLE_NAMESPACE}
    valuesFiles: [small.yaml]
    values:
      replicas: ${REPLICAS}
      tag: "1.10"
      peers: db.${TREACLE_NAMESPACE}.svc
      probe: null
steps:
  - upgrade: {values: {tag: "1.11", probe: null}}
  - parallel:
      - upgrade: {release: "db-${TREACLE_NAMESPACE}", chart: "oci://registry.example.com/db", version: 2.0.0}
      - apply: {chart: client-1.0.0.tgz}
