//! A history's states, whatever its form: how each is named and built, and how two are related.

use perfsect_model::{
    Side, Sides,
    finding::Commit,
    history::{Content, History, Release},
    spec::{Bisect, Compiler, Spec},
    task::{CheckOut, Describe, Fault, FetchCompiler, ListBuilds, MakeCompiler},
};
use perfsect_search::Span;
use typed_arena::Arena;

use super::graph::CommitGraph;
use crate::farm::{
    ends::{End, Setting},
    lab::{Lab, Trouble, on_both},
};

/// A commit's hash, or a release's name.
pub type StateName<'a> = &'a str;

pub struct States<'a> {
    pub lab: &'a Lab,
    pub spec: &'a Spec,
    pub bisect: &'a Bisect,
    pub history: &'a History,
    /// Holds the names of the builds that are found between two releases.
    pub finer: &'a Arena<String>,
}

impl<'a> States<'a> {
    /// From the good end to the bad one.
    pub fn line(&self) -> Vec<StateName<'a>> {
        match self.history {
            History::Releases(releases) => releases.iter().map(|release| &*release.name).collect(),
            History::Git(git) => {
                CommitGraph(&git.parents).line(&git.ends.good, &git.base, &git.ends.bad)
            }
        }
    }

    /// Whether going from one neighbour to the other takes a commit away, as it does on the way
    /// back from a good end that the bad one does not descend from.
    pub fn goes_back(&self, neighbours: Sides<StateName>) -> bool {
        matches!(self.history, History::Git(git)
            if CommitGraph(&git.parents).parents(neighbours.good).iter().any(|parent| parent == neighbours.bad))
    }

    /// The commit or release that sets two neighbours apart.
    pub fn change(&self, neighbours: Sides<StateName<'a>>) -> StateName<'a> {
        if self.goes_back(neighbours) { neighbours.good } else { neighbours.bad }
    }

    /// Of two neighbours, the one that lacks their change.
    pub fn older(&self, neighbours: Sides<StateName<'a>>) -> StateName<'a> {
        if self.goes_back(neighbours) { neighbours.bad } else { neighbours.good }
    }

    /// Whether two neighbours on a branch differ only by what `mainlines` had before they merged
    /// it.
    pub fn is_inherited(
        &self,
        neighbours: Sides<StateName<'a>>,
        mainlines: &[StateName<'a>],
    ) -> bool {
        matches!(self.history, History::Git(git) if !mainlines.is_empty()
            && CommitGraph(&git.parents).is_inherited(self.change(neighbours), mainlines))
    }

    /// The later positions of a line that seem to take back a commit of the span.
    pub fn reverts(&self, line: &[StateName<'a>], span: Span) -> Vec<usize> {
        let History::Git(git) = self.history else { return Vec::new() };
        let commits = &line[span.good + 1..=span.bad];
        let reverts = commits.iter().filter_map(|commit| git.reverts.get(*commit)).flatten();
        let mut positions = CommitGraph(&git.parents).arrivals(line, &reverts.cloned().collect());
        positions.retain(|&position| position > span.bad);
        positions
    }

    /// If their change is a merge, the lines that it joins, each leading from fast to slow.
    pub fn branches(&self, neighbours: Sides<StateName<'a>>) -> Vec<Vec<StateName<'a>>> {
        let History::Git(git) = self.history else { return Vec::new() };
        if !self.goes_back(neighbours) {
            return CommitGraph(&git.parents).branches(neighbours.good, neighbours.bad);
        }
        let mut branches = CommitGraph(&git.parents).branches(neighbours.bad, neighbours.good);
        branches.iter_mut().for_each(|branch| branch.reverse());
        branches
    }

    /// The builds that lead from one fetched release to another, from fast to slow: nightlies, or merges.
    /// Empty if there are none.
    pub async fn builds_between(
        &self,
        span: Sides<StateName<'a>>,
    ) -> Result<Vec<StateName<'a>>, Trouble> {
        let History::Releases(releases) = self.history else { return Ok(Vec::new()) };
        let compilers = span.map(|state| self.release(releases, state));
        let has_own_flags = |compiler: &Compiler| compiler.flags != self.bisect.compilers.bad.flags;
        let names =
            compilers.map(|own| own.fetched_as.clone().filter(|_| !has_own_flags(&own)).ok_or(()));
        let Ok(between) = names.transpose() else { return Ok(Vec::new()) };
        let names = self.lab.run(ListBuilds { between }).await?;
        Ok(names.into_iter().map(|name| self.finer.alloc(name).as_str()).collect())
    }

    /// A build that is not among the releases has the flags of the bad one.
    fn release(&self, releases: &[Release], state: StateName) -> Compiler {
        let listed = releases.iter().find(|release| release.name == state);
        listed.map(|release| release.compiler.clone()).unwrap_or_else(|| Compiler {
            fetched_as: Some(state.into()),
            ..Compiler::new(vec![state.into()], self.bisect.compilers.bad.flags.clone())
        })
    }

    /// A change that `--path` leaves out is still looked at, but only when the evidence insists.
    pub fn weight(&self, change: StateName) -> f64 {
        match self.history {
            History::Git(git) if git.likely.as_ref().is_some_and(|l| !l.contains(change)) => 0.0,
            _ => 1.0,
        }
    }

    /// In the program's own history, a pass is only where changed source takes effect. That is
    /// still worth knowing of a compile.
    pub fn can_blame_passes(&self) -> bool {
        !matches!(self.history, History::Git(git) if matches!(git.content, Content::Program(_)))
            || self.spec.benchmark.metric.is_of_the_compile()
    }

    /// A state as messages and headlines give it.
    pub fn short(&self, state: StateName) -> String {
        match self.history {
            History::Releases(_) => state.to_owned(),
            History::Git(_) => perfsect_model::history::short(state),
        }
    }

    /// A state's program and compiler, and the seconds spent making them.
    pub async fn setting(&self, state: StateName<'_>) -> Result<(Setting, f64), Trouble> {
        self.setting_with(state, self.compiler().await).await
    }

    /// Of a C compiler and rustc, the one that the build calls. A script or a Makefile may call
    /// either, so only a build can tell. The ends are built anyway, and the lab keeps the replies.
    async fn compiler(&self) -> &'a Compiler {
        let likely = &self.bisect.compilers.bad;
        let History::Git(git) = self.history else { return likely };
        let Some(other) = &git.other_compiler else { return likely };
        let is_unused = async |compiler: &Compiler| {
            let build = async |side: Side| {
                let (setting, _) = self.setting_with(&git.ends[side], compiler).await?;
                End::build(self.lab, self.bisect, &setting).await
            };
            let built = on_both(build).await;
            matches!(built, Err(Trouble::Broken(broken)) if broken.fault == Fault::NoCompilerCalled)
        };
        if is_unused(likely).await && !is_unused(other).await { other } else { likely }
    }

    async fn setting_with(
        &self,
        state: StateName<'_>,
        compiler: &Compiler,
    ) -> Result<(Setting, f64), Trouble> {
        let (name, source) = (self.short(state), self.spec.source);
        let mut setting = Setting { name, source, compiler: compiler.clone() };
        let git = match self.history {
            History::Git(git) => git,
            History::Releases(releases) => {
                setting.compiler = self.release(releases, state);
                let Some(name) = setting.compiler.to_fetch() else { return Ok((setting, 0.0)) };
                let done = self.lab.run_timed(FetchCompiler { name: name.into() }).await?;
                setting.compiler = setting.compiler.fetched(&done.reply);
                return Ok((setting, done.seconds));
            }
        };
        let (repository, commit) = (git.repository.clone(), state.to_owned());
        let seconds = match &git.content {
            Content::Compiler(recipe) => {
                let task = MakeCompiler { repository, commit, recipe: recipe.clone() };
                let done = self.lab.run_timed(task).await?;
                setting.compiler = setting.compiler.installed_as(done.reply.tree());
                done.seconds
            }
            Content::Program(directory) => {
                let task = CheckOut {
                    repository,
                    commit,
                    directory: directory.clone(),
                    untracked: source.tree,
                };
                let done = self.lab.run_timed(task).await?;
                setting.source = done.reply;
                done.seconds
            }
        };
        Ok((setting, seconds))
    }

    /// What a span of commits changes, and whether that is one of these passes.
    pub async fn describe(
        &self,
        span: Sides<StateName<'_>>,
        passes: Vec<String>,
    ) -> Option<Commit> {
        let History::Git(git) = self.history else { return None };
        let span =
            if self.goes_back(span) { Sides { good: span.bad, bad: span.good } } else { span };
        let task =
            Describe { repository: git.repository.clone(), span: span.map(str::to_owned), passes };
        self.lab.run(task).await.ok()
    }
}
