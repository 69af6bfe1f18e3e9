use std::cell::Cell;
use std::hint::black_box;
use std::panic;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static DROPS: AtomicU32 = AtomicU32::new(0);
thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPS.fetch_add(1, Relaxed);
    }
}

#[inline(never)]
fn pick(values: &[u32], index: usize) -> u32 {
    CALLS.set(CALLS.get() + 1);
    values[index] * values.iter().sum::<u32>()
}

#[inline(never)]
fn guarded(index: usize, adjust: &dyn Fn(u32) -> u32) -> u32 {
    let _guard = Guard;
    adjust(pick(&black_box(vec![1, 2, 3]), index))
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let attempt = |index| panic::catch_unwind(|| guarded(index, black_box(&|x| x * 3 / 2 + 3)));
    let results = [0, 7, 2].map(|index| attempt(index).ok());
    println!("{results:?} {} {}", DROPS.load(Relaxed), CALLS.get());
}
