// Package ptrace freezes running processes and makes system calls in their name, unnoticed.
//
// A tracer that dies while a thread has borrowed registers would leave that thread to crash. So calls
// are made from a few instructions written into the unused end of the process's vDSO, and the
// instructions after the call put the signal mask and the registers back and return to where the thread
// was. A live tracer never lets them run. When the tracer dies the kernel resumes every thread, and the
// borrowed one repairs itself. No SIGSTOP is sent, so nothing can stay stopped, and neither a parent nor
// a shell sees the freeze.
package ptrace
