// Go names: a method with a call inlined in it.
package main

type queue struct{ total int }

func step(n int) int {
	return n*n + 7
}

//go:noinline
func (q *queue) work(n int) {
	q.total += step(n)
}

func main() {
	new(queue).work(3)
}
