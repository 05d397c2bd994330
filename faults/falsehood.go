package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Corruption damages runs of bytes at random places in a read or a write. A corrupted write is
// stored so, and stays damaged after the fault.
type Corruption struct {
	// Filling is what replaces the bytes. Unset is [Random].
	Filling Filling `yaml:"filling,omitempty" json:"filling,omitempty"`
	// MaxOccurrences is the most runs in one call. Unset is 1.
	MaxOccurrences Limit `yaml:"maxOccurrences,omitempty" json:"maxOccurrences,omitempty"`
	// MaxLength is the most bytes in one run. Unset is 1.
	MaxLength Limit `yaml:"maxLength,omitempty" json:"maxLength,omitempty"`
}

// Filling is what a [Corruption] writes.
type Filling string

// The fillings.
const (
	Random Filling = "random" // bytes that each differ from the true one
	Zero   Filling = "zero"
)

// UnmarshalText reads "zero" or "random" in any letter case.
func (f *Filling) UnmarshalText(text []byte) error { return choose(f, "filling", text, Random, Zero) }

// Attr holds the attributes to falsify. Those that are nil or unset stay true.
type Attr struct {
	Ino    *uint64    `yaml:"ino,omitempty" json:"ino,omitempty"`
	Size   *Size      `yaml:"size,omitempty" json:"size,omitempty"`
	Blocks *uint64    `yaml:"blocks,omitempty" json:"blocks,omitempty"`
	Atime  *time.Time `yaml:"atime,omitempty" json:"atime,omitempty"`
	Mtime  *time.Time `yaml:"mtime,omitempty" json:"mtime,omitempty"`
	Ctime  *time.Time `yaml:"ctime,omitempty" json:"ctime,omitempty"`
	// Kind is the type of file. The kernel answers EIO for a file that changes type while it is open.
	Kind  Kind    `yaml:"kind,omitempty" json:"kind,omitempty"`
	Perm  *Perm   `yaml:"perm,omitempty" json:"perm,omitempty"`
	Nlink *uint32 `yaml:"nlink,omitempty" json:"nlink,omitempty"`
	UID   *uint32 `yaml:"uid,omitempty" json:"uid,omitempty"`
	GID   *uint32 `yaml:"gid,omitempty" json:"gid,omitempty"`
	Rdev  *uint32 `yaml:"rdev,omitempty" json:"rdev,omitempty"`
}

// Kind is a type of file.
type Kind string

// The kinds of file, spelt as Chaos Mesh spells them.
const (
	KindFile        Kind = "regularFile"
	KindDirectory   Kind = "directory"
	KindSymlink     Kind = "symlink"
	KindPipe        Kind = "namedPipe"
	KindSocket      Kind = "socket"
	KindCharDevice  Kind = "charDevice"
	KindBlockDevice Kind = "blockDevice"
)

var kinds = []Kind{KindFile, KindDirectory, KindSymlink, KindPipe, KindSocket, KindCharDevice, KindBlockDevice}

// UnmarshalText reads a kind in any letter case.
func (k *Kind) UnmarshalText(text []byte) error { return choose(k, "kind", text, kinds...) }

// Perm is a file's permission bits. As text it is always octal, as for chmod.
type Perm uint32

const maxPerm = 0o7777

// MarshalText writes four octal digits.
func (p Perm) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(p)), nil }

// UnmarshalText reads octal digits: 644, 0644 and 0o644 are the same.
func (p *Perm) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(string(text)), "0o"), 8, 32)
	if err != nil || n > maxPerm {
		return fmt.Errorf("%.64q is not a permission; write it in octal, such as 0644", text)
	}
	*p = Perm(n)
	return nil
}

// choose sets into to the choice that text names, in any letter case.
func choose[T ~string](into *T, noun string, text []byte, choices ...T) error {
	word := strings.TrimSpace(string(text))
	var names []string
	for _, choice := range choices {
		names = append(names, string(choice))
	}
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, word) })
	if i < 0 {
		return fmt.Errorf("unknown %s %.64q%s", noun, word, hintOr(word, names, "use one of "+strings.Join(names, ", ")))
	}
	*into = choices[i]
	return nil
}
