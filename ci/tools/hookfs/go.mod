module github.com/treacle-test/treacle/ci/tools/hookfs

go 1.26.0

tool github.com/chaosblade-io/chaosblade-operator/cmd/hookfs

require (
	github.com/chaosblade-io/chaosblade-operator v1.8.0 // indirect
	github.com/chaosblade-io/chaosblade-spec-go v1.8.0 // indirect
	github.com/ethercflow/hookfs v0.3.0 // indirect
	github.com/hanwen/go-fuse v1.0.0 // indirect
	github.com/sirupsen/logrus v1.8.1 // indirect
	golang.org/x/sys v0.1.0 // indirect
	gopkg.in/natefinch/lumberjack.v2 v2.0.0 // indirect
	gopkg.in/yaml.v2 v2.4.0 // indirect
	sigs.k8s.io/controller-runtime v0.6.0 // indirect
)
