//! What `-march=native` and its like resolve to. Compilers ask the processor, which no file shows.

use std::{collections::BTreeSet, fs, path::PathBuf};

use perfsect_model::{Digest, options::asks_for_native};

/// The fields of /proc/cpuinfo that a compiler goes by, on x86, Arm, POWER, RISC-V and s390.
const FIELDS: &str = "vendor_id,cpu family,model,stepping,cache size,flags,CPU implementer,\
    CPU part,CPU variant,Features,cpu,isa,uarch,facilities";

/// No wrapper script or configuration file of a compiler is larger.
const LARGEST_SCRIPT: u64 = 64 << 10;

/// Equal on two hosts for which a compiler picks the same instructions and tuning.
pub fn identity(cpuinfo: &str) -> Digest {
    let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
    let fields = fields.map(|(name, value)| (name.trim(), value.trim()));
    let counts = |(name, _): &(&str, &str)| FIELDS.split(',').any(|field| field == *name);
    Digest::of_value(&BTreeSet::from_iter(fields.filter(counts)))
}

/// Whether a script that a step ran, or a configuration file of clang's that it read, asks for the
/// host's processor.
pub fn is_asked_for_in(executed: &BTreeSet<PathBuf>, read: &BTreeSet<PathBuf>) -> bool {
    let configurations = read.iter().filter(|path| path.extension().is_some_and(|e| e == "cfg"));
    let is_small = |path: &&PathBuf| path.metadata().is_ok_and(|f| f.len() <= LARGEST_SCRIPT);
    let mut texts =
        executed.iter().chain(configurations).filter(is_small).flat_map(fs::read_to_string);
    texts.any(|text| asks_for_native(&Vec::from_iter(text.split_whitespace())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_of_processor_counts_and_its_number_and_speed_do_not() {
        let core = |flags: &str, speed: u32| {
            format!("processor\t: {speed}\nmodel\t: 85\ncpu MHz\t: {speed}\nflags\t: {flags}\n\n")
        };
        let one = identity(&core("avx2", 2000));
        assert_eq!(one, identity(&[core("avx2", 800), core("avx2", 3000)].concat()));
        assert_ne!(one, identity(&core("avx2 avx512f", 2000)));
    }
}
