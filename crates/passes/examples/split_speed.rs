//! Times splitting a large `-print-after-all` log against copying it, and prints the peak memory.
//!
//! `cargo run --release -p perfsect-passes --example split_speed -- SAMPLE_LOG [MEGABYTES]`
//!
//! The sample is repeated up to the size, 1000 MB by default, under `$TMPDIR`. The time depends on
//! the size of its dumps, since each becomes a file.

use std::error::Error;
use std::fs::{self, File};
use std::io;
use std::process::Command;
use std::time::Instant;

use perfsect_passes::dump;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let sample =
        arguments.next().ok_or("give a log from `clang -O2 -c x.c -mllvm -print-after-all`")?;
    let wanted =
        arguments.next().map_or(Ok(1000), |megabytes| megabytes.parse::<u64>())? * 1_000_000;
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("log");
    let mut log = File::create(&path)?;
    let mut size = 0;
    while size < wanted {
        match io::copy(&mut io::Read::take(File::open(&sample)?, wanted - size), &mut log)? {
            0 => return Err("the sample is empty".into()),
            copied => size += copied,
        }
    }
    // Neither contender should wait for the other's data to reach the disk.
    log.sync_all()?;

    let copy = directory.path().join("copy");
    let start = Instant::now();
    if !Command::new("cp").arg("--reflink=never").arg(&path).arg(&copy).status()?.success() {
        return Err("cp failed".into());
    }
    let copying = start.elapsed().as_secs_f64();
    File::open(&copy)?.sync_all()?;

    let start = Instant::now();
    let summary = dump::run(
        &dump::DumpOptions {
            out: directory.path().join("out"),
            log: Some(path),
            ..Default::default()
        },
        None,
    )?;
    let splitting = start.elapsed().as_secs_f64();

    let status = fs::read_to_string("/proc/self/status")?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?.trim();
    println!("{} MB into {} files", size / 1_000_000, summary.files);
    println!(
        "copy {copying:.2} s, split {splitting:.2} s, ratio {:.2}, peak memory {peak}",
        splitting / copying
    );
    Ok(())
}
