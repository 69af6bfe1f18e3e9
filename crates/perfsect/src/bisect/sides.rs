//! What `--good` and `--bad` stand for: two compilers, or the ends of a history.

use std::{env, path::Path};

use anyhow::{Context, Result, bail, ensure};
use perfsect_model::{
    Side, Sides,
    history::{Commits, Content, History, PREFIX, Release},
    spec::Compiler,
};

use super::Bisect;
use crate::{
    history::{self, Git},
    snapshot::{Files, Origin, Purpose},
    words::{self, compiler},
};

pub struct Subjects {
    pub origin: Origin,
    pub purpose: Purpose,
    pub compilers: Sides<Compiler>,
    pub history: Option<History>,
}

pub fn read(options: &Bisect, files: &mut Files) -> Result<Subjects> {
    let origin = Origin::new(options.method.subject.dir.as_deref())?;
    let given = Sides { good: &options.good, bad: &options.bad };
    let commits = &options.method.commits;
    if commits.repo.is_some() || commits.remote.is_some() {
        ensure!(options.releases.is_empty(), "give --repo or --releases, not both");
        let revision = |side: Side| {
            given[side].as_deref().with_context(|| format!("give --{side}, a revision of --repo"))
        };
        let revisions = Sides::from_fn(revision).transpose()?;
        let git = history::open(commits, &[revisions.good, revisions.bad], &files.state)?;
        return in_repository(options, &git, revisions, origin, files);
    }
    let needs_repo =
        commits.make_compiler.is_some() || commits.cc.is_some() || !commits.path.is_empty();
    ensure!(!needs_repo, "--make-compiler, --cc and --path need --repo");
    if !options.releases.is_empty() {
        return of_releases(options, origin);
    }
    let cxx = Sides { good: &options.good_cxx, bad: &options.bad_cxx };
    let side = |side: Side| -> Result<Compiler> {
        let option = format!("--{side}");
        let command = given[side].as_ref().with_context(|| {
            format!("give {option}, a compiler with optional flags, as in {option} 'gcc -O2'")
        })?;
        let cxx =
            cxx[side].as_ref().map(|cxx| words::split(&format!("{option}-cxx"), cxx, &origin));
        Ok(Compiler { cxx: cxx.transpose()?, ..compiler(&option, command, &origin)? })
    };
    let compilers = Sides::from_fn(side).transpose()?;
    Ok(Subjects { origin, purpose: Purpose::Build, compilers, history: None })
}

fn of_releases(options: &Bisect, origin: Origin) -> Result<Subjects> {
    let mut releases: Vec<Release> = Vec::new();
    for name in options.releases.iter().map(|name| name.trim()) {
        ensure!(
            releases.iter().all(|earlier| earlier.name != name),
            "--releases lists {name} twice"
        );
        releases
            .push(Release { name: name.into(), compiler: compiler("--releases", name, &origin)? });
    }
    let [good, .., bad] = &releases[..] else {
        bail!("--releases needs at least two compilers, with commas between");
    };
    ensure!(
        options.good.is_none() && options.bad.is_none(),
        "--releases takes the place of --good and --bad; its first is good and its last is bad"
    );
    let compilers = Sides { good, bad }.map(|release| release.compiler.clone());
    let history = Some(History::Releases(releases));
    Ok(Subjects { origin, purpose: Purpose::Build, compilers, history })
}

/// What the user's own build takes for `cc` or for `rustc`, which their variables may say.
fn usual(name: &str, origin: &Origin) -> Result<Compiler> {
    let variable = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let own = name.to_uppercase();
    let driver = compiler(&own, variable(&own).as_deref().unwrap_or(name), origin)?;
    let cxx = variable("CXX").filter(|_| name == "cc");
    let cxx = cxx.map(|cxx| words::split("CXX", &cxx, origin)).transpose()?;
    Ok(Compiler { cxx, ..driver })
}

fn in_repository(
    options: &Bisect,
    git: &Git,
    revisions: Sides<&str>,
    mut origin: Origin,
    files: &mut Files,
) -> Result<Subjects> {
    let commits = &options.method.commits;
    let mut other_compiler = None;
    let (content, purpose, compiler) = match &commits.make_compiler {
        Some(command) => {
            let cc = commits.cc.as_ref().context(
                "give --cc, the compiler's path under $PERFSECT_PREFIX, such as bin/clang",
            )?;
            let mut cc = cc.replace("${PERFSECT_PREFIX}", PREFIX);
            if !cc.contains(PREFIX) {
                ensure!(
                    !cc.starts_with('/'),
                    "--cc must be relative to $PERFSECT_PREFIX, or name it"
                );
                cc = format!("{PREFIX}/{}", cc.trim_start());
            }
            // The compiler's checkout is no part of the program, even where it lies in its tree.
            files.own.extend((git.top != origin.path).then(|| git.top.clone()));
            let recipe = history::recipe(command, git, revisions, files)?;
            (Content::Compiler(recipe), Purpose::Build, compiler("--cc", &cc, &origin)?)
        }
        None => {
            if options.method.subject.dir.is_none() && !origin.path.starts_with(&git.top) {
                origin = Origin::new(Some(&git.top))?;
            }
            let directory = origin.path.strip_prefix(&git.top).ok().and_then(Path::to_str);
            let directory = directory.context("--dir is outside --repo; if the repository is a compiler's, give --make-compiler and --cc")?;
            let purpose = Purpose::BesideHistory(history::untracked(git));
            let build = options.method.build.as_deref().unwrap_or_default();
            let cc = match &commits.cc {
                Some(cc) => compiler("--cc", cc, &origin)?,
                None => {
                    let (cc, other) = history::candidates(git, revisions.bad, directory, build);
                    other_compiler = other.map(|other| usual(other, &origin)).transpose()?;
                    usual(cc, &origin)?
                }
            };
            (Content::Program(directory.into()), purpose, cc)
        }
    };
    let history = match options.gauge {
        Some(_) => history::read_ends(git, revisions, content, files),
        None => history::read(git, revisions, &commits.path, content, files),
    };
    let history = Commits { other_compiler, ..history.context(history::Unreadable)? };
    // Only --dir is checked out, so a build would find today's version of any other file.
    if matches!(&history.content, Content::Program(directory) if !directory.is_empty()) {
        let Sides { good, bad } = &history.ends;
        let changed = git.output(&["diff-tree", "-r", "-z", "--name-only", good, bad], "")?;
        let changed = changed.split_terminator('\0').map(|path| git.top.join(path));
        origin.aliases.varying = changed.filter(|path| !path.starts_with(&origin.path)).collect();
    }
    let history = History::Git(Box::new(history));
    Ok(Subjects {
        origin,
        purpose,
        compilers: Sides::from_fn(|_| compiler.clone()),
        history: Some(history),
    })
}
