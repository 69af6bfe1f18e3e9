//! Runs `--make-compiler`: on top of the last build, and again from nothing if that is in doubt.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Result, anyhow};
use perfsect_model::{
    Digest, Entry, TREE,
    history::{CHECKOUT, CompilerRecipe},
    spec::environment::forget_session,
    task::{Failure, Fault, MadeCompiler, MakeCompiler, Reply},
};
use perfsect_toolchain::{environment::Used, observe::dependencies::Dependencies};

use super::workshop::{SOURCE, Workshop, Workshops};
use crate::{
    build::own_directories,
    context::{Context, shell},
    environment,
    launcher::remove_tree,
};

/// The clock that stamps files moves at least this often.
const TICK: Duration = Duration::from_millis(11);

pub fn make_compiler(
    context: &mut Context,
    workshops: &Workshops,
    task: &MakeCompiler,
    earlier: Option<Digest>,
) -> Result<MadeCompiler> {
    let earlier = earlier.map(|blob| context.get_value(blob)).transpose()?;
    if let Some(Reply::MakeCompiler(made @ MadeCompiler::Reusable { surroundings, .. })) = earlier
        && context.has_surroundings(surroundings)?
    {
        return Ok(made);
    }
    let mut recipe = task.recipe.clone();
    forget_session(&mut recipe.environment);
    workshops.with(Some(Digest::of_value(&recipe)), |workshop| {
        if workshop.session.is_some_and(|session| session != Digest::of_value(&task.recipe)) {
            workshop.clear()?;
        }
        let source = workshop.root().join(SOURCE);
        workshop.leftovers.tidy(&source, &workshop.tracked)?;
        workshop.check_out(context, &task.repository, &task.commit)?;
        if workshop.leftovers.exist() {
            if !workshop.leftovers.have_other_rules(&context.worker.hashes) {
                let built = build(context, workshop, task);
                let is_believed = match built.as_ref().map_err(complaint) {
                    Ok(_) => !workshop.leftovers.are_stale(),
                    Err(Some(complaint)) => workshop.complaints.contains(&complaint),
                    Err(None) => true,
                };
                if is_believed {
                    return built;
                }
            }
            workshop.clear()?;
            workshop.check_out(context, &task.repository, &task.commit)?;
        }
        let built = build(context, workshop, task);
        workshop.complaints.extend(built.as_ref().err().and_then(complaint));
        built
    })
}

/// What a broken build said, without the progress that differs from one build to the next.
fn complaint(error: &anyhow::Error) -> Option<String> {
    let Failure::Broken(breakage) = error.downcast_ref()? else { return None };
    let errors = breakage.log.lines().filter(|line| line.to_lowercase().contains("error"));
    let errors: Vec<&str> = errors.collect();
    let said = if errors.is_empty() { breakage.log.clone() } else { errors.join("\n") };
    Some(format!("{}\n{said}", breakage.what))
}

fn build(
    context: &mut Context,
    workshop: &mut Workshop,
    task: &MakeCompiler,
) -> Result<MadeCompiler> {
    let root = workshop.root().clone();
    for directory in [root.tree(), root.join("tmp")] {
        if directory.exists() {
            remove_tree(&directory)?;
        }
        fs::create_dir(directory)?;
    }
    let command = place_scripts(context, workshop, &task.recipe)?;
    let build = (&*task.recipe.command, &task.recipe.environment);
    // That spares a build which would be in vain.
    environment::check_build(context, &root, build, [])?;
    let mut environment = task.recipe.environment.clone();
    environment.insert("PERFSECT_PREFIX".into(), root.tree().display().to_string());
    environment.insert("PERFSECT_COMMIT".into(), task.commit.clone());
    environment.insert(CHECKOUT.into(), root.join(SOURCE).display().to_string());
    // A file's times must tell the checkout's doings from the build's.
    thread::sleep(TICK);
    workshop.leftovers.begin(File::create(root.join("began"))?.metadata()?.modified()?);
    let report = root.join("dependencies.json");
    fs::write(&report, "")?;
    let traced = [context.helper("depend"), vec![report.display().to_string()], shell(command)];
    let ran = workshop.run(context, traced.concat(), &environment, "--make-compiler");
    // Without a report it was stopped, and the next build removes what it wrote.
    let Ok(mut read) = serde_json::from_slice::<Dependencies>(&fs::read(report)?) else {
        return Err(ran.err().unwrap_or_else(|| anyhow!("the tracer left no report")));
    };
    let own = own_directories(context);
    read.host.retain(|path| !own.iter().any(|directory| path.starts_with(directory)));
    let how =
        |path: &PathBuf| if read.executed.contains(path) { Used::Executed } else { Used::Read };
    let used =
        Vec::from_iter(read.files.iter().chain(&read.host).map(|path| (path.clone(), how(path))));
    workshop.leftovers.end(&workshop.tracked, read, &context.worker.hashes);
    thread::sleep(TICK);
    // An incremental build need not read these files again, so this is remembered or undone.
    match environment::check_build(context, &root, build, used) {
        Ok(references) if references.has_session => {
            workshop.session = Some(Digest::of_value(&task.recipe));
        }
        Ok(_) => {}
        Err(lacking) => return workshop.clear().and(Err(lacking.into())),
    }
    context.suits_any_session = workshop.session.is_none();
    ran?;
    let installed = workshop.scan(context, TREE)?;
    if installed.values().all(|entry| *entry == Entry::Directory) {
        let what = "--make-compiler put nothing under $PERFSECT_PREFIX";
        return Err(Failure::broken(Fault::MakeCompiler, what, String::new()).into());
    }
    let tree = context.publish(&installed)?;
    let Some(surroundings) = &workshop.leftovers.surroundings else {
        return Ok(MadeCompiler::Once(tree));
    };
    let surroundings = context.worker.store.put_value(surroundings)?;
    context.produced.insert(surroundings);
    Ok(MadeCompiler::Reusable { tree, surroundings })
}

/// Puts the user's files where the command, which is returned, finds them.
fn place_scripts(
    context: &mut Context,
    workshop: &Workshop,
    recipe: &CompilerRecipe,
) -> Result<String> {
    let (root, mut command) = (workshop.root(), recipe.command.clone());
    // The longest first, since one path may start with another.
    for (path, blob) in recipe.scripts.iter().rev() {
        if Path::new(path).is_relative() {
            let place = root.join(SOURCE).join(path);
            if !place.exists() {
                write_script(&place, &context.get(*blob)?)?;
            }
        // Where the client's own file is here too, it can find the files beside it.
        } else if !fs::read(path).is_ok_and(|bytes| Digest::of(&bytes) == *blob) {
            let name = path.rsplit('/').next().unwrap_or_default();
            let copy = root.join(format!("tmp/{blob:?}-{name}"));
            write_script(&copy, &context.get(*blob)?)?;
            command = command.replace(path, &copy.to_string_lossy());
        }
    }
    Ok(command)
}

/// It is dated long ago, so that a build that generates such a file makes its own.
fn write_script(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.set_permissions(fs::Permissions::from_mode(0o755))?;
    Ok(file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1))?)
}
