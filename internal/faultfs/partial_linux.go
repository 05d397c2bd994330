package faultfs

import (
	"os"
	"strconv"
	"sync"

	"github.com/treacle-test/treacle/faults"
)

// maxPartials bounds the memory kept for threads that never came back.
const maxPartials = 4096

// part is one request of a read or write call.
type part struct {
	handle uint64
	op     faults.Op // Read, Write, or the Fsync that ends a synchronous write in page mode
	offset uint64
	size   int
}

// partial is a system call whose next request may belong to it too.
type partial struct {
	last  part
	total int
	calls string // the thread's count of finished calls
}

// partialCalls joins the requests that the kernel makes of one system call, so that a call is
// delayed once. A request's shape shows whether the kernel may have cut it short, and the thread's
// count of finished calls shows whether it did.
type partialCalls struct {
	mu       sync.Mutex
	byThread map[uint32]partial
}

// resume returns the bytes that earlier requests of this call moved, or 0 for a new call.
func (p *partialCalls) resume(tid uint32, next part) int {
	p.mu.Lock()
	call, ok := p.byThread[tid]
	delete(p.byThread, tid)
	p.mu.Unlock()
	if !ok || call.last.handle != next.handle {
		return 0
	}
	adjoins := next.op&call.last.op != 0 && next.offset == call.last.offset+uint64(call.last.size) && call.total+next.size <= maxRequest
	syncs := next.op == faults.Fsync && call.last.op&faults.Fsync != 0
	if (adjoins || syncs) && call.calls == finishedCalls(tid) {
		return call.total
	}
	return 0
}

// suspend remembers a request that more may follow. earlier is what resume returned for it.
func (p *partialCalls) suspend(tid uint32, last part, earlier int, cache faults.Cache) {
	page := os.Getpagesize()
	// A request carries 256 pages, and an unaligned megabyte touches 257.
	more := last.size > maxRequest-page && last.size < maxRequest
	if cache == faults.Page && last.op&faults.Write != 0 {
		// A write stops after a first page that it fills only in part, and a synchronous one ends in an FSYNC.
		more = more || last.size < page && (last.offset+uint64(last.size))%uint64(page) == 0 || last.op&faults.Fsync != 0
	}
	if !more || tid == 0 {
		return
	}
	call := partial{last, earlier + last.size, finishedCalls(tid)}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byThread == nil || len(p.byThread) >= maxPartials {
		p.byThread = map[uint32]partial{}
	}
	p.byThread[tid] = call
}

// finishedCalls changes whenever the thread returns from a read or a write. Where the kernel keeps
// no such count it is constant, and the shape alone decides.
func finishedCalls(tid uint32) string {
	counts, _ := readProc(tid, "task/"+strconv.Itoa(int(tid))+"/io", make([]byte, 256))
	return procField(counts, "syscr") + " " + procField(counts, "syscw")
}
