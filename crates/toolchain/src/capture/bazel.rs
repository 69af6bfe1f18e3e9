//! Makes Bazel build as other tools do: in the tree, in processes of its own, and without caches.
//!
//! Left alone it keeps its outputs in the user's home, hands the work to a server that outlives the
//! build, and runs each compile in a sandbox from which the shims cannot report.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use perfsect_store::Root;

pub const PROGRAMS: [&str; 2] = ["bazel", "bazelisk"];
/// In the tree.
const OUTPUTS: &str = ".bazel";
const SETTINGS: &str = "build --spawn_strategy=local --genrule_strategy=local\n\
                        build --disk_cache= --remote_cache= --remote_executor=\n";

/// What goes before the build's own arguments.
pub fn command(root: &Root, program: &Path) -> io::Result<Vec<String>> {
    let settings = root.join("bazelrc");
    fs::write(&settings, SETTINGS)?;
    // `--version` must stand alone.
    let script = r#"for last; do :; done; [ "$#" = 4 ] && [ "$last" = --version ] && set -- "$last"; exec "$0" "$@""#;
    Ok(vec![
        "/bin/sh".into(),
        "-c".into(),
        script.into(),
        program.display().to_string(),
        "--batch".into(),
        format!("--output_base={}", root.tree().join(OUTPUTS).display()),
        format!("--bazelrc={}", settings.display()),
    ])
}

/// Bazel compiles in a directory of symlinks to the user's files.
pub fn original(root: &Root, source: PathBuf) -> PathBuf {
    let real = source.starts_with(root.tree().join(OUTPUTS)).then(|| source.canonicalize().ok());
    real.flatten().unwrap_or(source)
}
