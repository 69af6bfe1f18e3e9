//! Counts instructions with cachegrind, where the hardware does not.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use perfsect_model::{Entry, Tree};
use perfsect_store::Root;

use crate::launcher::Launch;

/// Puts `valgrind` in front of a command. Returns the directory that will have its reports.
pub fn attach(valgrind: &str, root: &Root, tree: &Tree, launch: &mut Launch) -> Result<PathBuf> {
    hide_debug_information(root, tree)?;
    let reports = root.join("valgrind");
    fs::create_dir(&reports)?;
    let options = "--tool=cachegrind --cache-sim=no --trace-children=yes --vgdb=no --quiet";
    let output = format!("--cachegrind-out-file={}/counts.%p", reports.display());
    let words = [valgrind].into_iter().chain(options.split(' ')).chain([output.as_str()]);
    launch.words.splice(..0, words.map(str::to_owned));
    Ok(reports)
}

/// Of all the processes of a run.
pub fn instructions(reports: &Path) -> Result<u64> {
    let mut sum = 0;
    for report in fs::read_dir(reports)? {
        let path = report?.path();
        let report = fs::read(&path)?;
        sum += total(&String::from_utf8_lossy(&report))
            .with_context(|| format!("valgrind's report {} has no total", path.display()))?;
    }
    ensure!(sum > 0, "valgrind wrote no report to {}", reports.display());
    Ok(sum)
}

/// A line that has no end may have lost digits.
fn total(report: &str) -> Option<u64> {
    let (line, _) = report.rsplit_once("\nsummary:")?.1.split_once('\n')?;
    line.trim().parse().ok()
}

/// Valgrind 3.19 gives up on clang's DWARF 5. It needs none to count, so rename those sections.
fn hide_debug_information(root: &Root, tree: &Tree) -> Result<()> {
    let programs = tree.iter().filter(|(path, entry)| match entry {
        Entry::Executable(_) => true,
        Entry::File(_) => path.contains(".so"),
        _ => false,
    });
    for (path, _) in programs {
        let Ok(mut bytes) = fs::read(root.join(path)) else { continue };
        let names = object::File::parse(&bytes[..])
            .ok()
            .and_then(|file| file.section_by_name(".shstrtab")?.file_range());
        let names = names
            .and_then(|(start, size)| bytes.get_mut(start as usize..)?.get_mut(..size as usize));
        let Some(names) = names else { continue };
        let starts: Vec<usize> = memchr::memmem::find_iter(names, ".debug_").collect();
        if !starts.is_empty() {
            starts.into_iter().for_each(|start| names[start] = b'_');
            fs::write(root.join(path), bytes)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_report_has_a_total() {
        let report =
            "cmd: ./bench summary: 7\nevents: Ir\nfl=a.c\nfn=main\n3 12345\nsummary: 12345\n";
        assert_eq!(total(report), Some(12345));
        (0..report.len()).for_each(|length| assert_eq!(total(&report[..length]), None, "{length}"));
    }
}
