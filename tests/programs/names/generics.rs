//! Rust names: a trait's method on a generic type, with a call inlined in it.
trait Work {
    fn work(&self);
}

struct Queue<T>(T);

#[allow(named_asm_labels)]
#[inline(always)]
fn step<T>(_item: &T) {
    unsafe { std::arch::asm!(".globl marker", "marker: nop") }
}

impl<T> Work for Queue<T> {
    #[inline(never)]
    fn work(&self) {
        step(&self.0);
    }
}

fn main() {
    Queue(vec![1u8]).work();
}
