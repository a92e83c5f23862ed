// Spends time on a goroutine's stack, on the system stack, in the vDSO and in the scheduler.
package main

import (
	"os"
	"strconv"
	"time"
)

var sink int
var kept []byte

//go:noinline
func inner() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

//go:noinline
func compute() { inner() }

//go:noinline
func allocate() { kept = make([]byte, 1<<16) }

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func converse() {
	channel := make(chan int)
	go func() {
		for i := 0; i < 100; i++ {
			channel <- i
		}
		close(channel)
	}()
	for i := range channel {
		sink += i
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for _, work := range []func(){compute, allocate, readClock, converse} {
		for start := time.Now(); time.Since(start).Milliseconds() < int64(milliseconds); {
			work()
		}
	}
}
