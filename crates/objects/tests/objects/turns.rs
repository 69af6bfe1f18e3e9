//! Two variants of a function take turns in one run as a schedule says.

use std::fs;
use std::process::Command;

use perfsect_model::task::{Grain, Schedule, Turn};
use perfsect_model::{Side, Sides};
use perfsect_objects::turns::{Interleaved, interleave, schedule, ticks};
use perfsect_objects::{Error, lay_out};

use crate::subject::{Compiled, linkers, mixer};
use crate::tools::Scratch;

/// It has a jump table, a cold part, a variable, a string and arguments in every register.
const FUNCTION: &str = r#"
void show(const char *, long), rare(void) __attribute__((cold));
static long total;
__attribute__((noinline)) static long mark(long n) { return n * MARK; }
__attribute__((noinline)) static void step(long a, long b, long c, long d, long e, long f, double g) {
  switch (a % 6) {
    case 0: total += b; break;
    case 1: total += c; break;
    case 2: total += d; break;
    case 3: total += e; rare(); break;
    case 4: total += f; break;
    case 5: total += g; break;
  }
  show("total", mark(total));
  __asm__ volatile("" :: "r"(MARK));
}
void (*volatile call)(long, long, long, long, long, long, double) = step;
long seen(void) { return total; }
"#;

/// Prints the total as a variant marks it, and the quarter of a cache line that the call came from.
const MAIN: &str = r#"
#include <stdio.h>
extern void (*volatile call)(long, long, long, long, long, long, double);
long seen(void);
void rare(void) {}
void show(const char *what, long marked) {
  dprintf(1, "%s %ld %ld %ld\n", what, seen(), marked / seen(), (long)__builtin_return_address(0) / 16 % 4);
}
int main(void) { for (int n = 0; n < 12; n++) call(n, 1, 2, 3, 4, 5, 6.0); }
"#;

fn mixes(scratch: &Scratch, compiler: &str) -> Sides<Vec<u8>> {
    let source = scratch.write("step.c", FUNCTION);
    let [good, bad] =
        [2, 3].map(|mark| Compiled::new(&format!("{compiler} -DMARK={mark}"), &source));
    let mixer = mixer([&good, &bad], Grain::Fine).unwrap();
    let all = Vec::from_iter(0..mixer.groups().len());
    Sides { good: mixer.mix(&[]).unwrap(), bad: mixer.mix(&all).unwrap() }
}

#[test]
fn each_call_goes_to_the_copy_whose_turn_it_is_and_the_program_ends_with_the_schedule() {
    let turn = |(side, quarter, calls)| Turn { side, quarter, calls };
    let turns = [(Side::Good, 0, 2), (Side::Bad, 0, 3), (Side::Bad, 1, 1), (Side::Good, 3, 2)];
    let turns = Vec::from(turns.map(turn));
    for (compiler, linker) in
        ["gcc-12 -O2", "clang-14 -O2", "clang-22 -O2 -fPIC"].iter().zip(linkers(""))
    {
        let scratch = Scratch::new();
        let (mixes, path) = (mixes(&scratch, compiler), scratch.path("schedule"));
        let function = Interleaved { entry: "step", helpers: &["mark".into()] };
        let object =
            interleave(mixes.as_ref().map(Vec::as_slice), function, path.to_str().unwrap());
        let object = lay_out(&object.unwrap(), "step", 7).unwrap();
        let main = scratch.compile("gcc-12 -O2", &scratch.write("main.c", MAIN));
        let program = scratch.link(&linker, &[&object, &main], "program").unwrap();
        let run = || {
            let output = Command::new(&program).output().unwrap();
            let numbers = |line: &str| {
                let words = line.strip_prefix("total ").unwrap().split(' ');
                Vec::from_iter(words.map(|word| word.parse::<u64>().unwrap()))
            };
            let lines =
                Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines().map(numbers));
            let columns = [0, 1, 2].map(|at| Vec::from_iter(lines.iter().map(|line| line[at])));
            (output.status.code(), columns)
        };
        let (status, [totals, marks, _]) = run();
        assert_eq!((status, totals[11], marks), (Some(0), 42, vec![2; 12]), "without a schedule");

        fs::write(&path, schedule(&Schedule { turns: turns.clone(), limit: None })).unwrap();
        let (status, [totals, marks, quarters]) = run();
        assert_eq!((status, totals), (Some(1), vec![1, 3, 6, 10, 15, 21, 22, 24]), "{compiler}");
        assert_eq!(marks, [2, 2, 3, 3, 3, 3, 2, 2], "{compiler}");
        assert_eq!([(quarters[2] + 1) % 4, (quarters[0] + 3) % 4], [quarters[5], quarters[6]]);
        assert_eq!(ticks(&fs::read(&path).unwrap()).len(), turns.len());

        fs::write(&path, schedule(&Schedule { turns: turns.clone(), limit: Some(0) })).unwrap();
        assert_eq!(run().1[1], [2, 2], "the time is up after the first turn");
    }
}

#[test]
fn a_function_that_shares_its_section_takes_no_turns() {
    let scratch = Scratch::new();
    let plain = scratch.compile("clang-14 -O2 -DMARK=2", &scratch.write("step.c", FUNCTION));
    let function = Interleaved { entry: "step", helpers: &[] };
    let made = interleave(Sides::from_fn(|_| &plain[..]), function, "schedule");
    assert_eq!(made, Err(Error::Unsupported("step has no section of its own".into())));
}
