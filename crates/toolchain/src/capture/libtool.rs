//! libtool may put off the link of a program until its first run, when the side's compiler is gone.

use std::{fs::File, io::Read, os::unix::fs::PermissionsExt, path::Path, process::Command};

/// A wrapper's command for the link lies in its first lines.
const HEAD: u64 = 4096;

/// If this file is such a wrapper, a command that makes it link, and end before it runs the program.
pub fn delayed_link(path: &Path) -> Option<Command> {
    path.symlink_metadata().ok().filter(|f| f.is_file() && f.permissions().mode() & 0o100 != 0)?;
    let mut head = Vec::new();
    File::open(path).ok()?.take(HEAD).read_to_end(&mut head).ok()?;
    let head = String::from_utf8_lossy(&head);
    let marks = ["- temporary wrapper script for ", "\nrelink_command=\"("];
    marks.iter().all(|mark| head.contains(mark)).then(|| {
        let mut command = Command::new(path);
        // As `libtool --mode=execute` calls it. It needs only the directory of `file`. A wrapper that
        // lacked `ECHO` would execute that, so it must not be the wrapper's own path.
        command.env("libtool_execute_magic", "%%%MAGIC variable%%%").env("ECHO", r"printf %s\n");
        command.env("file", path.with_file_name("."));
        command
    })
}
