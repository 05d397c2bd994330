// Package framework runs tests of stateful workloads on a Kubernetes cluster. It returns errors and
// imports no test framework; packages spec, gotest and e2e fit it to one.
//
// A [Cluster] lasts for a suite, and owns what is deployed once. A [Fixture] lasts for a test: it has a
// namespace of its own, deploys the workload, injects faults under its volumes, and at the end proves
// that deletion was prompt and that nothing was left.
//
// On kind, a claim is on FUSE before its container's first instruction, so injecting and removing a
// fault only change rules. A baseline to compare a fault with is therefore taken in the same fixture.
package framework
