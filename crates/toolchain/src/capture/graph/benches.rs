//! Finds the programs that `cargo bench` would run, and gives each a path that is the same with any
//! compiler.

use perfsect_model::{ROOT, build::CargoBench, spec::Tool};

use super::{BuildGraph, file_name};

impl BuildGraph<'_> {
    /// The new path becomes the last of its link's. The built tree does not have it yet.
    pub(super) fn adopt_benches(&mut self) {
        for link in &mut self.assembled.links {
            let own = |path: &String| Some((path.clone(), self.crates.get(file_name(path))?));
            let Some((output, (name, recipe))) = link.paths.iter().find_map(own) else { continue };
            let words = &recipe.arguments;
            let harness = if words.iter().any(|word| word == "--test") {
                Tool::Libtest
            } else if words.windows(2).any(|pair| pair == ["--cfg", "test"]) {
                Tool::Criterion
            } else {
                continue;
            };
            // A library, a program and a benchmark may have one name, but not one source.
            let source = words.iter().find(|word| word.ends_with(".rs")).unwrap_or(name);
            let folder = output.strip_suffix(file_name(&output)).unwrap_or_default();
            let path = format!("{folder}{}.bench", source.replace(ROOT, "").replace('/', "-"));
            let package = recipe.environment.get("CARGO_MANIFEST_DIR");
            let package = package.and_then(|path| path.strip_prefix(ROOT)?.strip_prefix('/'));
            let directory = package.unwrap_or(&recipe.directory).to_owned();
            link.paths.push(path.clone());
            self.assembled.benches.push(CargoBench {
                name: name.clone(),
                path,
                directory,
                harness,
            });
        }
        self.assembled.benches.sort_by(|a, b| a.path.cmp(&b.path));
    }
}
