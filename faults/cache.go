package faults

// Cache is how a wrapped volume uses the kernel's page cache. The empty value takes [Direct] where
// the kernel allows it, and [Page] elsewhere.
type Cache string

// The cache modes.
const (
	// Direct sends every read and write to the fault. Memory mappings go to the real file, and no
	// fault reaches them. It needs Linux 6.9 and root on the host.
	Direct Cache = "direct"
	// Page caches reads, so a fault on reads hits only misses and page faults, as a slow disk does.
	// It works on any kernel, and is safe only while every user of the files goes through the wrap.
	Page Cache = "page"
)

// UnmarshalText reads "direct", "page" or nothing.
func (c *Cache) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*c = ""
		return nil
	}
	return choose(c, "cache mode", text, Direct, Page)
}
