// Goes from Go to C, back to Go and to C again, and spends time at each level.
package main

/*
void c_spin(void);
void c_outer(void);
*/
import "C"

import (
	"os"
	"strconv"
	"time"
)

var sink int

//go:noinline
func goSpin() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

//export goCallback
func goCallback() {
	goSpin()
	C.c_spin()
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for start := time.Now(); time.Since(start).Milliseconds() < int64(milliseconds); {
		C.c_outer()
	}
}
