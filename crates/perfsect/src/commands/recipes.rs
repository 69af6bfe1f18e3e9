//! The recipes of `coordinator --recipes`. A push starts one round of its recipe's watch.
//!
//! That round is an ordinary client in a process of its own. It fetches the branch itself and keeps
//! its state on the farm, so pushes may come twice, out of order or not at all, and a round that is
//! killed with the coordinator carries on where it was.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use perfsect_client::delivery;
use perfsect_coordinator::{Hook, RecipePushes};
use perfsect_proto::Address;
use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::sync::oneshot;

use super::watch::WatchCommand;
use crate::{
    arguments::{SearchOptions, values},
    config::CommandLine,
};

/// In seconds, before each try of a round. After the last, the next push takes up what is left.
const PAUSES: [u64; 5] = [0, 5, 60, 600, 3600];

/// The statuses of a round that did its work: with a verdict, and with a commit that does not build.
const DONE: [i32; 2] = [0, 3];

pub struct RecipeFile {
    pub hook: Hook,
    file: PathBuf,
}

pub fn read(cli: &clap::Command, folder: &Path) -> Result<Vec<RecipeFile>> {
    let listed = folder.canonicalize().and_then(fs::read_dir);
    let mut recipes = Vec::new();
    for entry in listed.with_context(|| format!("cannot read --recipes {}", folder.display()))? {
        let file = entry?.path();
        // Editors leave hidden files beside those that they have open.
        let name = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml"));
        if let Some(name) = name.filter(|name| !name.starts_with('.')) {
            let hook = hook(cli, name, &file)
                .with_context(|| format!("cannot use the recipe `{name}`"))?;
            recipes.push(RecipeFile { hook, file });
        }
    }
    ensure!(!recipes.is_empty(), "--recipes {} has no file NAME.toml", folder.display());
    Ok(recipes)
}

fn hook(cli: &clap::Command, name: &str, file: &Path) -> Result<Hook> {
    let name = values::name(name).map_err(|why| anyhow!("in its name: {why}"))?;
    let words = vec!["perfsect".into(), "watch".into(), "--config".into(), file.into()];
    let line = CommandLine::parse(cli.clone(), words)?;
    let watch: WatchCommand = line.options()?;
    let SearchOptions { commits, common, .. } = &watch.search;
    ensure!(commits.source().is_some(), "give `remote`, the URL to fetch");
    ensure!(!common.output.gate, "nobody would see its exit status; take out `gate`");
    for (benchmark, search) in line.benchmarks::<SearchOptions>()? {
        ensure!(search.build.is_some(), "give `build` for `{benchmark}`");
        // A program's tree travels to the workers.
        let tree = search.program.dir.as_ref().and_then(|tree| tree.canonicalize().ok());
        ensure!(
            search.commits.make_compiler.is_none()
                || tree.is_some_and(|tree| !file.starts_with(tree)),
            "give `dir`, the program's tree, which must not hold the recipes and their secrets"
        );
    }
    common.output.delivery()?;
    let secret = delivery::read_secret(&file.with_extension("secret"))?;
    Ok(Hook { name, secret, branch: watch.schedule.branch })
}

impl RecipeFile {
    /// Runs one round at a time, for all the pushes that have come by then. Ends only if the journal
    /// fails.
    pub async fn serve(self, pushes: RecipePushes, farm: Address, state: PathBuf) -> Result<()> {
        let recipe = &self.hook.name;
        loop {
            let pending = pushes.more_than(0).await?;
            for (tries, pause) in (1..).zip(PAUSES.map(Duration::from_secs)) {
                tokio::select! {
                    () = tokio::time::sleep(pause) => {}
                    // Whoever pushes again may have fixed it.
                    more = pushes.more_than(pending.len()) => drop(more?),
                }
                // This very release, even after its file has been replaced.
                let mut round = Command::new("/proc/self/exe");
                round.arg0("perfsect");
                round.args(["watch", "--once", "--name", recipe, "--farm", &farm.to_string()]);
                round.arg("--config").arg(&self.file).arg("--state").arg(&state);
                let before = pending.first().and_then(|push| push.before.as_ref());
                round.args(before.map(|commit| format!("--pushed-from={commit}")));
                round.args((tries < PAUSES.len()).then_some("--will-retry"));
                round.current_dir(self.file.parent().unwrap_or(Path::new("/")));
                let (name, (sender, ended)) = (recipe.clone(), oneshot::channel());
                thread::spawn(move || sender.send(logged(round, &name)));
                match ended.await? {
                    Ok(status) if status.code().is_some_and(|code| DONE.contains(&code)) => break,
                    Ok(status) => tracing::error!(recipe, "its round ended with {status}"),
                    Err(error) => tracing::error!(recipe, "cannot start its round: {error}"),
                }
            }
            pushes.finish(pending).await?;
            tracing::info!(recipe, "its pushes are dealt with");
        }
    }
}

fn logged(mut round: Command, recipe: &str) -> io::Result<ExitStatus> {
    // SIGTERM would make it cancel its investigation.
    // SAFETY: the closure makes one system call.
    unsafe { round.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    round.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let mut child = round.spawn()?;
    let lines = BufReader::new(child.stderr.take().expect("it was piped")).split(b'\n');
    for line in lines.map_while(Result::ok) {
        tracing::info!(recipe, "{}", perfsect_report::printable(&String::from_utf8_lossy(&line)));
    }
    child.wait()
}
