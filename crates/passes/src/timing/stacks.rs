//! Reads the compiler's stacks as perf and gdb print them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use perfsect_model::task::{CompilerFrame, Stacks};
use regex::Regex;

use crate::symbol;

/// Prints a stack at each SIGPROF until the program ends.
pub const GDB_SCRIPT: &str = r"set pagination off
set width 0
set print frame-arguments presence
set print frame-info location-and-address
handle SIGPROF stop print nopass
run
set $samples = 0
while $_isvoid($_exitcode) && $_isvoid($_exitsignal)
  if $samples++ % 32 == 0
    info sharedlibrary
  end
  echo @sample\n
  backtrace 400
  continue
end
";

/// A stack is whole if it has one of these, where every thread starts or every pass is called.
const ROOTS: [&str; 9] = [
    "main",
    "_start",
    "__libc_start_main",
    "start_thread",
    "toplev::main",
    "execute_one_pass",
    "clang::ParseAST",
    "llvm::PassManager::run",
    "llvm::FPPassManager::runOnFunction",
];

#[derive(Default)]
struct StackCounter {
    frames: Vec<CompilerFrame>,
    indices: HashMap<(String, String), usize>,
    samples: BTreeMap<Vec<usize>, u32>,
    /// Innermost first.
    current: Vec<usize>,
}

impl StackCounter {
    fn frame(&mut self, function: &str, path: &str) {
        let index =
            self.indices.entry((function.to_owned(), path.to_owned())).or_insert_with(|| {
                let is_named = !matches!(function, "[unknown]" | "??");
                // Versioned symbols and stubs end in `@something`.
                let symbol = function.split('@').next().unwrap_or_default();
                let name = || {
                    if symbol.starts_with("_Z") { symbol::readable(symbol) } else { symbol.into() }
                };
                let binary = path.rsplit('/').next().filter(|name| *name != "[unknown]");
                self.frames.push(CompilerFrame {
                    function: is_named.then(name),
                    binary: binary.unwrap_or_default().to_owned(),
                });
                self.frames.len() - 1
            });
        self.current.push(*index);
    }

    fn end_sample(&mut self) {
        if !self.current.is_empty() {
            *self.samples.entry(self.current.drain(..).rev().collect()).or_default() += 1;
        }
    }

    fn finish(mut self, seconds_per_sample: f64) -> Stacks {
        self.end_sample();
        Stacks {
            frames: self.frames,
            samples: self.samples.into_iter().collect(),
            seconds_per_sample,
        }
    }
}

/// From `perf script --no-demangle -F comm,ip,sym,dso`.
pub fn read_perf(script: &str, seconds_per_sample: f64) -> Stacks {
    static FRAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\t *[0-9a-f]+ (.+?) \((.*)\)$").unwrap());
    let mut folder = StackCounter::default();
    for line in script.lines() {
        match FRAME.captures(line) {
            Some(frame) => folder.frame(&frame[1], &frame[2]),
            // A frame that cannot be read must not make two samples of one.
            None if line.starts_with('\t') => folder.frame("[unknown]", "[unknown]"),
            None => folder.end_sample(),
        }
    }
    folder.finish(seconds_per_sample)
}

/// From what [`GDB_SCRIPT`] prints. `program` is the file that gdb ran.
pub fn read_gdb(log: &str, program: &str, seconds_per_sample: f64) -> Stacks {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^#\d+ +(?:0x([0-9a-f]+) in )?(.*?) \((?:\.\.\.)?\)(?: from (.*)| at .*)?$")
            .unwrap()
    });
    static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^0x([0-9a-f]+) +0x([0-9a-f]+) +(?:Yes|No)(?: \(\*\))? +(.*)$").unwrap()
    });
    // Where a library has debug information, a frame names its source in place of it.
    let address = |hex: &str| u64::from_str_radix(hex, 16).unwrap_or_default();
    // The script lists them again and again, in case more have been loaded.
    let libraries: BTreeSet<_> = LIBRARY
        .captures_iter(log)
        .map(|row| (address(&row[1]), address(&row[2]), row[3].to_owned()))
        .collect();
    let mut folder = StackCounter::default();
    for line in log.lines() {
        if line.ends_with("@sample") {
            folder.end_sample();
        } else if let Some(frame) = FRAME.captures(line) {
            let at = frame.get(1).map_or(0, |hex| address(hex.as_str()));
            let library = libraries.iter().find(|(start, end, _)| (*start..*end).contains(&at));
            let library = library.map(|(_, _, path)| &**path);
            folder.frame(
                &frame[2],
                frame.get(3).map(|path| path.as_str()).or(library).unwrap_or(program),
            );
        }
    }
    folder.finish(seconds_per_sample)
}

/// The part of the samples whose stacks lead back to where they must. A failed unwinding stops
/// after a frame or two, or wanders off into data.
pub fn unwound_share(stacks: &Stacks) -> f64 {
    let is_root = |frame: &CompilerFrame| {
        frame
            .function
            .as_ref()
            .is_some_and(|name| ROOTS.contains(&&*symbol::without_arguments(name)))
    };
    let roots: Vec<bool> = stacks.frames.iter().map(is_root).collect();
    let whole =
        stacks.samples.iter().filter(|(frames, _)| frames.iter().any(|frame| roots[*frame]));
    let all: u32 = stacks.samples.iter().map(|(_, count)| count).sum();
    f64::from(whole.map(|(_, count)| count).sum::<u32>()) / f64::from(all.max(1))
}

/// The command that does the compiling, from what a driver prints for `-###`. One of its
/// first two words has the `mark`.
pub fn compiler_proper(jobs: &str, mark: &str) -> Option<Vec<String>> {
    let mut commands = jobs.lines().filter(|line| line.starts_with(' ')).filter_map(shlex::split);
    commands.find(|words| words.iter().take(2).any(|word| word.contains(mark)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::damaged;

    const GDB: &str = "0x0000000000001000  0x0000000000002000  Yes         /p/plugin.so\n@sample
#0  0x0000000000009000 in ?? () from /lib/libLLVM.so
#1  0x0000000000001500 in (anonymous namespace)::key (...) at p.cpp:3
#2  0x0000000000000500 in main ()\n";

    fn folded(stacks: &Stacks) -> Vec<String> {
        let name = |index: &usize| {
            let CompilerFrame { function, binary } = &stacks.frames[*index];
            format!("{}@{binary}", function.as_deref().unwrap_or("?"))
        };
        let line = |(frames, count): &(Vec<usize>, u32)| {
            format!("{} {count}", frames.iter().map(name).collect::<Vec<_>>().join(";"))
        };
        stacks.samples.iter().map(line).collect()
    }

    #[test]
    fn perf_stacks_fold_and_garbage_is_noticed() {
        let whole = "cc1 \n\t   12 _ZN1n1fEi (/a b/libx.so)\n\t   34 main (/bin/cc1)\n\n";
        let lost = "cc1 \n\t   12 _ZN1n1fEi (/a b/libx.so)\n\t   ff [unknown] ([unknown])\n\n";
        let stacks = read_perf(&[whole, lost, lost, lost].concat(), 0.1);
        assert_eq!(folded(&stacks), ["main@cc1;n::f@libx.so 1", "?@;n::f@libx.so 3"]);
        assert_eq!(unwound_share(&stacks), 0.25);
    }

    #[test]
    fn gdb_frames_get_their_binary_with_or_without_debug_information() {
        let expected = "main@clang;(anonymous namespace)::key@plugin.so;?@libLLVM.so 1";
        assert_eq!(folded(&read_gdb(GDB, "/bin/clang", 0.1)), [expected]);
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn a_damaged_frame_does_not_split_its_sample(frame in damaged("   12 _ZN1n1fEi (/lib/x.so)")) {
            let script = format!("cc1\n\t1 a (b)\n\t{}\n\t3 main (b)\n\n", frame.replace('\n', ""));
            let samples = read_perf(&script, 0.1).samples;
            prop_assert!(matches!(&samples[..], [(frames, 1)] if frames.len() == 3));
        }

        #[test]
        fn a_damaged_log_has_no_more_frames_than_lines_for_them(log in damaged(GDB)) {
            let stacks = read_gdb(&log, "clang", 0.1);
            prop_assert!(stacks.frames.len() <= log.matches('#').count());
            prop_assert!((0.0..=1.0).contains(&unwound_share(&stacks)));
        }
    }
}
