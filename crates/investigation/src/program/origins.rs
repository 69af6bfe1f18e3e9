//! Checks that the code which the benchmark runs is what each side built. If it were not, every
//! variant would time the same, and the verdict would be a false `no-change`.

use std::collections::HashSet;

use perfsect_model::{
    Side, Sides,
    build::{Build, LinkInput, Unbuilt},
    finding::{Doubt, Warning},
    shown,
    spec::Metric,
    task::{Breakage, Fault, Opened},
};

use crate::{
    farm::{
        Stop, advice,
        ends::{End, Tried},
        lab::{Lab, Trouble},
        linking::Linker,
    },
    shared::findings::listed,
};

pub fn check(
    lab: &Lab,
    ends: &Sides<End>,
    tried: &Tried,
    names: &Sides<String>,
) -> Result<(), Stop> {
    for side in Side::BOTH {
        let build = &ends[side].build;
        let wrong = wrong_copies(build, tried, side).find(|copy| copy.is_certain);
        let wrong = wrong
            .map(|copy| format!("uses {}, not the {} that the build made", copy.used, copy.made));
        if let Some(what) = wrong.or_else(|| nothing_built(ends, tried, side)) {
            let what = format!("the benchmark {what}");
            let breakage =
                Breakage { fault: Fault::WrongFile, side: None, what, log: String::new() };
            return Err(advice::explain(&names[side], Trouble::Broken(breakage)));
        }
    }
    let opened = tried.code_opened(Side::Good);
    let inherited = opened.iter().filter(|path| ends.good.build.origins.inherited.contains(*path));
    let inherited = Vec::from_iter(inherited.map(|path| shown(path).to_owned()));
    if !inherited.is_empty() {
        lab.warn(Warning::InheritedCode(inherited));
    }
    Ok(())
}

/// A file that the benchmark uses in place of one of that name which the build made.
struct WrongCopy {
    used: String,
    made: String,
    /// Otherwise it may be only a tool with the same name.
    is_certain: bool,
}

fn wrong_copies(build: &Build, tried: &Tried, side: Side) -> impl Iterator<Item = WrongCopy> {
    let opened = tried.code_opened(side);
    let made = || build.links.iter().flat_map(|link| &link.paths);
    let uses_any = made().any(|path| opened.contains(path));
    let outside = tried.shadowed[side].iter().filter(|(path, _)| made().any(|made| made == *path));
    let outside = outside.map(|(path, other)| (path, other.as_str()));
    let name = |path: &str| path.rsplit('/').next().map(str::to_owned);
    let inherited = opened.iter().filter(|path| build.origins.inherited.contains(*path));
    let inherited = inherited.filter_map(|old| {
        let path = made().find(|path| name(path) == name(old) && !opened.contains(path))?;
        Some((path, shown(old)))
    });
    let copy = |(path, other): (&String, &str)| WrongCopy {
        used: other.to_owned(),
        made: shown(path).to_owned(),
        is_certain: !uses_any || other.ends_with(".so") || other.contains(".so."),
    };
    Vec::from_iter(outside.chain(inherited).map(copy)).into_iter()
}

/// The end of a sentence, if nothing that the benchmark opened can hold the side's code.
fn nothing_built(ends: &Sides<End>, tried: &Tried, side: Side) -> Option<String> {
    // A size is that of all the build's programs, if the benchmark names none.
    let opened = tried.opened.as_ref().filter(|_| tried.setup.benchmark.metric != Metric::Size)?;
    let build = &ends[side].build;
    let products: HashSet<_> = build.links.iter().map(|link| link.product.code).collect();
    let units = ends
        .as_ref()
        .map(|end| HashSet::<_>::from_iter(end.build.units.iter().map(|unit| unit.object.code)));
    let is_built = |(path, file): (&String, &Opened)| {
        let is_new = !build.origins.inherited.contains(path);
        let differs = opened[side.other()].get(path) != Some(file);
        match file {
            // The build may have changed it after the link. Then it is the side's if it differs
            // between the sides, or if nothing that they compiled does.
            Opened::Code(code) => products.contains(code) || is_new && (differs || !units.differ()),
            Opened::Binary(_) => differs || !units.differ(),
            Opened::Data(_) => differs,
        }
    };
    if opened[side].iter().any(is_built) {
        return None;
    }
    let code = tried.code_opened(side);
    Some(match &code[..] {
        [] => "uses no program or library that the build made".into(),
        code => {
            let names = listed(&Vec::from_iter(code.iter().map(|path| shown(path))));
            format!("runs {names}, which the build did not make with that compiler")
        }
    })
}

/// Why the benchmark's measurements cannot show that nothing changed, if that is so.
pub fn doubt(linker: &Linker, tried: &Tried) -> Option<Doubt> {
    let ends = &linker.ends;
    if tried.pair.is_some() && tried.opened.is_none() {
        return Some(Doubt::Untraceable);
    }
    if let Some(WrongCopy { used, made, .. }) =
        wrong_copies(&ends.bad.build, tried, Side::Bad).next()
    {
        return Some(Doubt::WrongCopy { used, made });
    }
    let unbuilt = ends.as_ref().map(|end| &end.build.origins.unbuilt);
    // With one compiler, only a source that changed would have given other code.
    let could_differ = |code: &Unbuilt| {
        ends.good.tools.compiler != ends.bad.tools.compiler
            || !unbuilt.good.iter().any(|same| same.name == code.name && same.text == code.text)
    };
    let (build, opened) = (&ends.bad.build, tried.code_opened(Side::Bad));
    let is_used = |code: &Unbuilt| match build.origins.inherited.contains(&code.path) {
        true => tried.opened.is_none() || opened.contains(&code.path),
        false => linker.inputs(Side::Bad).any(|input| match input {
            LinkInput::Prebuilt(name) | LinkInput::Foreign { name, .. } => *name == code.name,
            LinkInput::Unit(unit) => build.units[*unit].name == code.name,
            LinkInput::Link(_) | LinkInput::Fixed => false,
        }),
    };
    let Unbuilt { name, source, .. } =
        unbuilt.bad.iter().find(|c| could_differ(c) && is_used(c))?;
    Some(Doubt::UnbuiltCode { name: name.clone(), source: shown(source).to_owned() })
}
