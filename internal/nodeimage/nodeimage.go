// Package nodeimage builds a kind node image from Debian, conda-forge and Go modules.
package nodeimage

// EtcdLabel marks a node image that was built here. Its value is the tag of the image's etcd.
const EtcdLabel = "treacle.etcd-tag"
