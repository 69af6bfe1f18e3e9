//! From samples of the compiler's stacks to the call graph of one pass.

use std::collections::{BTreeMap, BTreeSet};

use perfsect_model::{
    Activity, Side, Sides,
    compile_time::{Call, CompilerFunction, CompilerProfile, Sampler, Stack, Time},
    finding::{BrokenTask, NoReply, Warning},
    task::{SampleCompiler, Stacks},
};
use perfsect_passes::without_arguments;

use crate::{
    additive::FilePair,
    farm::lab::{Lab, on_both},
};

/// The functions that call each pass. What lies above them is the same for all.
const DISPATCHERS: [&str; 4] = [
    "execute_one_pass",
    "llvm::PassManager::run",
    "llvm::FPPassManager::runOnFunction",
    "llvm::MachineFunctionPass::runOnFunction",
];

/// A call is the costly one only if it has this much of the pass's time.
const COSTLY: f64 = 0.2;

pub struct ProfileRequest<'a> {
    pub compiles: FilePair<'a>,
    /// About how long each takes.
    pub seconds: Sides<f64>,
    /// As the bad compiler prints it.
    pub pass: &'a str,
    pub sampler: Option<Sampler>,
}

pub async fn take(lab: &Lab, request: ProfileRequest<'_>) -> Result<CompilerProfile, NoReply> {
    lab.report(Activity::Profiling, None);
    let ProfileRequest { compiles, seconds, pass, sampler } = request;
    let sampled = on_both(async |side| match compiles[side].cloned() {
        Some(compile) => {
            lab.run(SampleCompiler { compile, seconds: seconds[side], sampler }).await.map(Some)
        }
        None => Ok(None),
    });
    let Sides { good, bad } = sampled.await.map_err(|trouble| lab.why_no_reply(trouble))?;
    let what = "the bad side has no such compile".into();
    let bad = bad.ok_or(NoReply::Broken(BrokenTask { what, error: None }))?;
    let caveats = good.iter().chain([&bad]).filter_map(|side| side.caveat.clone());
    caveats.for_each(|caveat| lab.warn(Warning::Text(caveat)));
    Ok(of(pass, bad.sampler, &bad.stacks, good.as_ref().map(|good| &good.stacks)))
}

/// A function's name without template arguments, and its binary.
type Named<'s> = (String, &'s str);

/// How a pass shows in the names of functions.
struct PassMarks {
    /// `SLPVectorizerPass`, or for GCC `pass_fre`. None for a title, which names no class.
    class: Option<String>,
    /// What the names of its helpers have, in lower case: `slpvectoriz`.
    stem: String,
}

impl PassMarks {
    fn of(pass: &str) -> Self {
        let pass = without_arguments(pass);
        let class = match pass.split_once('-') {
            Some(("tree" | "rtl" | "ipa", name)) => format!("pass_{}", name.replace('-', "_")),
            _ => pass.rsplit("::").next().unwrap_or_default().to_owned(),
        };
        let stem = class.trim_end_matches("Pass").trim_end_matches(['e', 'r']).to_lowercase();
        Self { class: class.chars().all(is_in_word).then_some(class), stem }
    }

    fn is_in(&self, function: &str) -> bool {
        function.split(|c| !is_in_word(c)).any(|word| Some(word) == self.class.as_deref())
    }

    /// Whether a function is the pass's own, where `home` holds the pass.
    fn owns(&self, home: &str, function: &CompilerFunction) -> bool {
        let is_plugin = home.contains(".so")
            && !["libLLVM", "libclang"].iter().any(|own| home.starts_with(own));
        // A plugin has its own copies of the libraries' inline functions.
        let is_borrowed = ["llvm::", "std::"].iter().any(|scope| function.name.starts_with(scope));
        is_plugin && function.binary == home && !is_borrowed
            || function.name.to_lowercase().contains(&self.stem)
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Each stack from the pass down, or with no `pass` from the last dispatcher, with its samples.
/// Frames without a name are left out, so a call may be an indirect one.
fn stacks_below<'s>(stacks: &'s Stacks, pass: Option<&PassMarks>) -> Vec<(Vec<Named<'s>>, u32)> {
    let (mut names, mut starts) = (Vec::new(), Vec::new());
    for frame in &stacks.frames {
        let marks = pass.filter(|marks| frame.function.as_ref().is_some_and(|f| marks.is_in(f)));
        let name = frame.function.as_deref().map(without_arguments).map(|name| {
            // LLVM's wrapper has the pass only as a template argument, and often its code inlined.
            match marks
                .and_then(|marks| marks.class.as_ref())
                .filter(|_| name.ends_with("PassModel::run"))
            {
                Some(class) => format!("{class}::run"),
                None => name,
            }
        });
        starts.push(match pass {
            Some(_) => marks.is_some(),
            None => name.as_deref().is_some_and(|name| DISPATCHERS.contains(&name)),
        });
        names.push(name.map(|name| (name, frame.binary.as_str())));
    }
    let one = |(frames, count): &(Vec<usize>, u32)| {
        let start = match pass {
            Some(_) => frames.iter().position(|frame| starts[*frame])?,
            None => frames.iter().rposition(|frame| starts[*frame]).unwrap_or(0),
        };
        let mut named: Vec<Named> =
            frames[start..].iter().filter_map(|f| names[*f].clone()).collect();
        if pass.is_some()
            && named.get(1).is_some_and(|own| own.0.ends_with(&format!("::{}", named[0].0)))
        {
            named.remove(0);
        }
        named.dedup_by(|a, b| a.0 == b.0);
        (!named.is_empty()).then_some((named, *count))
    };
    stacks.samples.iter().filter_map(one).collect()
}

fn of(pass: &str, sampler: Sampler, bad: &Stacks, good: Option<&Stacks>) -> CompilerProfile {
    let marks = PassMarks::of(pass);
    let root = Some(&marks).filter(|marks| !stacks_below(bad, Some(marks)).is_empty());
    let (mut binaries, mut samples) = (BTreeMap::new(), 0);
    let mut folded: BTreeMap<Vec<String>, Sides<f64>> = BTreeMap::new();
    for (side, stacks) in [(Side::Bad, Some(bad)), (Side::Good, good)] {
        let Some(stacks) = stacks else { continue };
        for (named, count) in stacks_below(stacks, root) {
            named
                .iter()
                .for_each(|(name, binary)| _ = binaries.entry(name.clone()).or_insert(*binary));
            let seconds = f64::from(count) * stacks.seconds_per_sample;
            let time = folded.entry(named.into_iter().map(|(name, _)| name).collect()).or_default();
            add(time, Sides::from_fn(|which| if which == side { seconds } else { 0.0 }));
            samples += if side == Side::Bad { count } else { 0 };
        }
    }

    let mut whole = Sides::default();
    let mut times: BTreeMap<&String, [Sides<f64>; 2]> = BTreeMap::new();
    for (names, time) in &folded {
        add(&mut whole, *time);
        add(&mut times.entry(&names[names.len() - 1]).or_default()[0], *time);
        // Recursion must not count a sample twice.
        for name in BTreeSet::from_iter(names) {
            add(&mut times.entry(name).or_default()[1], *time);
        }
    }
    let time = |seconds| Time::new(seconds, good.is_some());
    let function = |(name, [own, total]): (&String, [Sides<f64>; 2])| CompilerFunction {
        name: name.clone(),
        binary: binaries[name].to_owned(),
        own: time(own),
        total: time(total),
    };
    let mut functions: Vec<CompilerFunction> = times.into_iter().map(function).collect();
    functions.sort_by(|a, b| b.own.seconds.total_cmp(&a.own.seconds));
    let index: BTreeMap<&String, usize> = functions.iter().map(|f| &f.name).zip(0..).collect();

    let (mut stacks, mut edges, mut exits) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for (names, seconds) in &folded {
        let path: Vec<usize> = names.iter().map(|name| index[name]).collect();
        for edge in BTreeSet::from_iter(path.windows(2).map(|pair| (pair[0], pair[1]))) {
            add(edges.entry(edge).or_default(), *seconds);
        }
        let home = &functions[path[0]].binary;
        let last_own = path.iter().rposition(|at| marks.owns(home, &functions[*at])).unwrap_or(0);
        if let Some(callee) = path.get(last_own + 1).filter(|_| root.is_some()) {
            *exits.entry((path[last_own], *callee)).or_insert(0.0) += seconds.bad;
        }
        stacks.push(Stack { functions: path, time: time(*seconds) });
    }
    let call = |((caller, callee), seconds)| Call { caller, callee, time: time(seconds) };
    let mut calls: Vec<Call> = edges.into_iter().map(call).collect();
    calls.sort_by(|a, b| b.time.seconds.total_cmp(&a.time.seconds));
    let exit = exits.into_iter().max_by(|a, b| f64::total_cmp(&a.1, &b.1));
    let costly_call = exit
        .filter(|(_, seconds)| *seconds >= COSTLY * whole.bad)
        .and_then(|(edge, _)| calls.iter().position(|call| (call.caller, call.callee) == edge));
    CompilerProfile {
        pass: pass.to_owned(),
        size: None,
        sampler,
        samples,
        starts_at_pass: root.is_some(),
        time: time(whole),
        functions,
        calls,
        stacks,
        costly_call,
    }
}

fn add(sum: &mut Sides<f64>, more: Sides<f64>) {
    *sum = Sides::from_fn(|side| sum[side] + more[side]);
}

#[cfg(test)]
mod tests {
    use perfsect_model::task::CompilerFrame;

    use super::*;

    /// Frames are `function@binary` with semicolons between, and `?` has no name.
    fn stacks(folded: &[(&str, u32)]) -> Stacks {
        let mut stacks = Stacks { seconds_per_sample: 1.0, ..Stacks::default() };
        for (line, count) in folded {
            let first = stacks.frames.len();
            stacks.frames.extend(line.split(';').map(|frame| {
                let (name, binary) = frame.split_once('@').unwrap_or((frame, "libLLVM.so"));
                CompilerFrame {
                    function: (name != "?").then(|| name.into()),
                    binary: binary.into(),
                }
            }));
            stacks.samples.push(((first..stacks.frames.len()).collect(), *count));
        }
        stacks
    }

    fn costly(profile: &CompilerProfile) -> [&str; 2] {
        let call = &profile.calls[profile.costly_call.unwrap()];
        [call.caller, call.callee].map(|function| profile.functions[function].name.as_str())
    }

    #[test]
    fn a_plugins_own_function_makes_the_costly_call_and_other_passes_are_left_out() {
        let pass = "main;llvm::detail::PassModel<llvm::Module, KeyPass>::run@p.so";
        let bad = stacks(&[
            (
                &format!(
                    "{pass};key[abi:cxx11]@p.so;llvm::operator<<@p.so;?;llvm::Slots<int>::fill;?"
                ),
                8,
            ),
            (&format!("{pass};walk@p.so;step@p.so;walk@p.so"), 2),
            ("main;llvm::KeyPassport::run;llvm::Slots<int>::fill", 50),
        ]);
        let good = stacks(&[(&format!("{pass};walk@p.so"), 1)]);
        let profile = of("KeyPass", Sampler::Perf, &bad, Some(&good));
        assert_eq!(costly(&profile), ["key", "llvm::operator<<"]);
        assert_eq!(profile.time, Time { seconds: 10.0, good: Some(1.0) });
        let [hottest, second] = [0, 1].map(|place| &profile.functions[place]);
        assert_eq!((&*hottest.name, hottest.own.seconds), ("llvm::Slots::fill", 8.0));
        assert_eq!((&*second.name, second.total), ("walk", Time { seconds: 2.0, good: Some(1.0) }));
        assert!(
            profile.stacks.iter().all(|s| profile.functions[s.functions[0]].name == "KeyPass::run")
        );
    }

    #[test]
    fn a_pass_of_the_compilers_own_is_told_by_name_or_not_at_all() {
        let bad = stacks(&[(
            "main;llvm::PassManager<F>::run;llvm::SLPVectorizerPass::run;llvm::slpvectorizer::B::cost;llvm::known",
            5,
        )]);
        let profile = of("SLPVectorizerPass", Sampler::Perf, &bad, None);
        assert_eq!(costly(&profile), ["llvm::slpvectorizer::B::cost", "llvm::known"]);
        let profile = of("Greedy Register Allocator", Sampler::Perf, &bad, None);
        assert!(!profile.starts_at_pass && profile.costly_call.is_none());
        assert_eq!(
            profile.functions[profile.stacks[0].functions[0]].name,
            "llvm::PassManager::run"
        );
    }
}
