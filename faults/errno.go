package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Errno is an error number as Linux counts them, whatever the host. Do not convert a
// [syscall.Errno] to it: on macOS the numbers differ.
type Errno int

// The errors that disks most often give. Any other of Linux's numbers works too.
const (
	EPERM     Errno = 1
	ENOENT    Errno = 2
	EINTR     Errno = 4
	EIO       Errno = 5
	EAGAIN    Errno = 11
	ENOMEM    Errno = 12
	EACCES    Errno = 13
	EBUSY     Errno = 16
	EMFILE    Errno = 24
	EFBIG     Errno = 27
	ENOSPC    Errno = 28
	EROFS     Errno = 30
	ETIMEDOUT Errno = 110
	ESTALE    Errno = 116
	EDQUOT    Errno = 122
)

// enosys tells the kernel that a filesystem lacks an operation, and the kernel never asks again.
const enosys Errno = 38

var errnoNames = []string{
	1: "EPERM", 2: "ENOENT", 3: "ESRCH", 4: "EINTR", 5: "EIO", 6: "ENXIO",
	7: "E2BIG", 8: "ENOEXEC", 9: "EBADF", 10: "ECHILD", 11: "EAGAIN", 12: "ENOMEM",
	13: "EACCES", 14: "EFAULT", 15: "ENOTBLK", 16: "EBUSY", 17: "EEXIST", 18: "EXDEV",
	19: "ENODEV", 20: "ENOTDIR", 21: "EISDIR", 22: "EINVAL", 23: "ENFILE", 24: "EMFILE",
	25: "ENOTTY", 26: "ETXTBSY", 27: "EFBIG", 28: "ENOSPC", 29: "ESPIPE", 30: "EROFS",
	31: "EMLINK", 32: "EPIPE", 33: "EDOM", 34: "ERANGE", 35: "EDEADLK", 36: "ENAMETOOLONG",
	37: "ENOLCK", 38: "ENOSYS", 39: "ENOTEMPTY", 40: "ELOOP", 42: "ENOMSG",
	43: "EIDRM", 44: "ECHRNG", 45: "EL2NSYNC", 46: "EL3HLT", 47: "EL3RST", 48: "ELNRNG",
	49: "EUNATCH", 50: "ENOCSI", 51: "EL2HLT", 52: "EBADE", 53: "EBADR", 54: "EXFULL",
	55: "ENOANO", 56: "EBADRQC", 57: "EBADSLT", 59: "EBFONT", 60: "ENOSTR",
	61: "ENODATA", 62: "ETIME", 63: "ENOSR", 64: "ENONET", 65: "ENOPKG", 66: "EREMOTE",
	67: "ENOLINK", 68: "EADV", 69: "ESRMNT", 70: "ECOMM", 71: "EPROTO", 72: "EMULTIHOP",
	73: "EDOTDOT", 74: "EBADMSG", 75: "EOVERFLOW", 76: "ENOTUNIQ", 77: "EBADFD", 78: "EREMCHG",
	79: "ELIBACC", 80: "ELIBBAD", 81: "ELIBSCN", 82: "ELIBMAX", 83: "ELIBEXEC", 84: "EILSEQ",
	85: "ERESTART", 86: "ESTRPIPE", 87: "EUSERS", 88: "ENOTSOCK", 89: "EDESTADDRREQ", 90: "EMSGSIZE",
	91: "EPROTOTYPE", 92: "ENOPROTOOPT", 93: "EPROTONOSUPPORT", 94: "ESOCKTNOSUPPORT", 95: "EOPNOTSUPP", 96: "EPFNOSUPPORT",
	97: "EAFNOSUPPORT", 98: "EADDRINUSE", 99: "EADDRNOTAVAIL", 100: "ENETDOWN", 101: "ENETUNREACH", 102: "ENETRESET",
	103: "ECONNABORTED", 104: "ECONNRESET", 105: "ENOBUFS", 106: "EISCONN", 107: "ENOTCONN", 108: "ESHUTDOWN",
	109: "ETOOMANYREFS", 110: "ETIMEDOUT", 111: "ECONNREFUSED", 112: "EHOSTDOWN", 113: "EHOSTUNREACH", 114: "EALREADY",
	115: "EINPROGRESS", 116: "ESTALE", 117: "EUCLEAN", 118: "ENOTNAM", 119: "ENAVAIL", 120: "EISNAM",
	121: "EREMOTEIO", 122: "EDQUOT", 123: "ENOMEDIUM", 124: "EMEDIUMTYPE", 125: "ECANCELED", 126: "ENOKEY",
	127: "EKEYEXPIRED", 128: "EKEYREVOKED", 129: "EKEYREJECTED", 130: "EOWNERDEAD", 131: "ENOTRECOVERABLE", 132: "ERFKILL",
	133: "EHWPOISON",
}

var errnoAliases = map[string]Errno{"EWOULDBLOCK": 11, "EDEADLOCK": 35, "ENOTSUP": 95}

func (e Errno) known() bool { return e > 0 && int(e) < len(errnoNames) && errnoNames[e] != "" }

// String is the error's name, such as "EIO", or its number if Linux has no such error.
func (e Errno) String() string {
	if !e.known() {
		return strconv.Itoa(int(e))
	}
	return errnoNames[e]
}

// MarshalText writes the error's name.
func (e Errno) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads a name in any letter case, or Linux's number.
func (e *Errno) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	name := strings.ToUpper(word)
	found := errnoAliases[name]
	if n, err := strconv.Atoi(word); err == nil {
		found = Errno(n)
	} else if i := slices.Index(errnoNames, name); i > 0 {
		found = Errno(i)
	}
	if !found.known() {
		return unknownErrno(word)
	}
	*e = found
	return nil
}

func unknownErrno(word string) error {
	var names []string
	if _, err := strconv.Atoi(word); err != nil && word != "" {
		names = slices.DeleteFunc(slices.Clone(errnoNames), func(name string) bool { return name == "" })
	}
	return fmt.Errorf("unknown errno %.64q%s", word, hintOr(word, names, "use a name such as EIO, or Linux's number, from 1 to 133"))
}
