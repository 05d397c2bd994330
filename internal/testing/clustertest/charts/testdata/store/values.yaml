image: example.test/store:1 # It does not exist, so the tests have to replace it.
replicas: 1
legacy: true
migration: "true"
