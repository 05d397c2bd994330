package rules

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleepUntil waits on a timerfd, which is exact to tens of microseconds and, unlike nanosleep, ties up no thread.
func sleepUntil(until time.Time) {
	defer func() { time.Sleep(time.Until(until)) }() // does nothing unless the timer failed
	if !time.Now().Before(until) {
		return
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return
	}
	timer := os.NewFile(uintptr(fd), "timerfd")
	defer timer.Close()
	left := time.Until(until)
	if left > 0 && unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil) == nil {
		var ticks [8]byte
		_, _ = timer.Read(ticks[:])
	}
}
