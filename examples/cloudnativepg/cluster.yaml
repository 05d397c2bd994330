# A small PostgreSQL cluster. With two instances, a commit waits for the standby, so a failover may lose nothing.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: pg}
spec:
  instances: 2
  imageName: postgres:17
  postgresUID: 999
  postgresGID: 999
  storage: {size: 256Mi}
  walStorage: {size: 256Mi}
  bootstrap:
    initdb: {walSegmentSize: 1}
  postgresql:
    synchronous: {method: any, number: 1}
    parameters: {shared_buffers: 16MB, min_wal_size: 4MB, max_wal_size: 64MB, wal_keep_size: 64MB}
  smartShutdownTimeout: 5 # or an idle client would keep a server from stopping for three minutes
  probes:
    startup: {periodSeconds: 1}
    readiness: {periodSeconds: 2}
