// Package cleanup holds what a teardown is judged by and what it found, and checks on claims that work
// with any Kubernetes client.
package cleanup
