//! A program built by two compilers, whose mixes can be linked, audited and run.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use perfsect_model::{Sides, build::FamilyName, task::Grain};
use perfsect_objects::{Compilation, Error, Mixer, lay_out};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::audit::{Linked, Original};
use crate::tools::{Scratch, attempt, command, runner, succeed};

/// One source file as one compiler sees it.
pub struct Compiled {
    pub object: Vec<u8>,
    pub ir: Option<String>,
}

impl Compiled {
    /// `compiler` is a command with its options.
    pub fn new(compiler: &str, source: &Path) -> Self {
        let family = FamilyName::new(if compiler.contains("clang") { "clang" } else { "gcc" });
        let conventions = perfsect_families::named(family).unwrap().conventions();
        let compiler = format!("{compiler} {}", conventions.mixing_flags.join(" "));
        let ir = (!conventions.ir_flags.is_empty()).then(|| {
            let print = format!("{compiler} {} -o -", conventions.ir_flags.join(" "));
            String::from_utf8(succeed(command(&print).arg(source))).unwrap()
        });
        Self { object: Scratch::new().compile(&compiler, source), ir }
    }
}

pub fn mixer([good, bad]: [&Compiled; 2], grain: Grain) -> Result<Mixer, Error> {
    let sides = Sides { good, bad };
    Mixer::new(
        sides.map(|side| Compilation { object: &side.object, ir: side.ir.as_deref() }),
        grain,
    )
}

/// One source file, ready to mix.
pub struct Unit {
    pub mixer: Mixer,
    originals: [Original; 2],
}

impl Unit {
    pub fn new([good, bad]: [&Compiled; 2], grain: Grain) -> Self {
        let mixer = mixer([good, bad], grain).unwrap();
        Self { mixer, originals: [good, bad].map(|side| Original::new(&side.object)) }
    }

    /// Each group with a chance that is itself drawn, so that nearly pure mixes occur too.
    pub fn draw(&self, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let chance = [0.1, 0.5, 0.5, 0.9][rng.random_range(0..4)];
        (0..self.mixer.groups().len()).filter(|_| rng.random_bool(chance)).collect()
    }

    /// Checks that a program holds this mix. Returns the functions that it lacks altogether.
    pub fn audit(&self, program: &Linked, from_bad: &[usize]) -> Result<Vec<String>, String> {
        let mut asked = HashMap::new();
        for (index, group) in self.mixer.groups().iter().enumerate() {
            let side = usize::from(from_bad.contains(&index));
            asked.extend(group.functions.iter().map(|function| (&*function.symbol, side)));
        }
        program.audit(&self.originals, &asked)
    }
}

pub struct Subject<'a> {
    pub units: Vec<Unit>,
    /// Objects that are linked after the mixed ones.
    pub fixed: Vec<Vec<u8>>,
    /// Link commands, used in turn.
    pub linkers: &'a [String],
    pub arguments: &'a [&'a Path],
    /// What the program prints.
    pub expected: Vec<u8>,
}

impl Subject<'_> {
    /// Links, audits and runs the mix that a seed draws. Every other one is laid out as well.
    pub fn check(&self, seed: u64) -> Result<(), String> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let choices: Vec<_> = self.units.iter().map(|unit| unit.draw(&mut rng)).collect();
        let mut objects = Vec::new();
        for (unit, from_bad) in self.units.iter().zip(&choices) {
            let mix = unit.mixer.mix(from_bad).map_err(|error| error.to_string())?;
            objects.push(if rng.random() { lay_out(&mix, "mix", seed).unwrap() } else { mix });
        }
        let inputs: Vec<_> = objects.iter().chain(&self.fixed).map(Vec::as_slice).collect();
        let linker = &self.linkers[seed as usize % self.linkers.len()];
        let scratch = Scratch::new();
        let program = scratch.link(linker, &inputs, "program")?;

        let bytes = fs::read(&program).unwrap();
        let linked = Linked::new(&bytes);
        for (unit, from_bad) in self.units.iter().zip(&choices) {
            let missing = unit.audit(&linked, from_bad)?;
            if !missing.is_empty() && !linker.contains("--gc-sections") {
                return Err(format!("the program lacks {missing:?}"));
            }
        }
        let output = attempt(runner(linker, &program).args(self.arguments))?;
        if output != self.expected {
            return Err(format!("the program printed {}", String::from_utf8_lossy(&output)));
        }
        Ok(())
    }
}

/// What a program prints when it is linked from unmixed objects.
pub fn output(linker: &str, objects: &[&[u8]], arguments: &[&Path]) -> Vec<u8> {
    let scratch = Scratch::new();
    let program = scratch.link(linker, objects, "program").unwrap();
    succeed(runner(linker, &program).args(arguments))
}

/// Link commands for GNU ld, gold and lld, which all refuse to carry on after a warning.
pub fn linkers(options: &str) -> [String; 3] {
    ["bfd", "gold", "lld"]
        .map(|ld| format!("clang-22 -fuse-ld={ld} -Wl,--fatal-warnings {options}"))
}
