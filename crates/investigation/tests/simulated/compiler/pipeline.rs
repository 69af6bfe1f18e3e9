//! Two releases of a made-up compiler, drawn from a seed, and what they make of one function.
//!
//! A function's code is the set of rewrites that were made to it. Each rewrite belongs to a pass,
//! adds and removes some instructions, and changes the run time. Most passes are the same in both
//! releases, or differ harmlessly. The slowdown is planted among them.

use std::ops::Range;

use perfsect_model::{Side, pass::PipelinePart, task::Opcodes};
use perfsect_testing::noise::{normal, uniform};

const MIDDLE_PASSES: usize = 36;
const PASSES: usize = 56;
/// The first few are as common as `mov` and `add`, and the others are rare.
const MNEMONICS: usize = 60;
const COMMON_MNEMONICS: usize = 12;

/// One bit for each rewrite.
pub type Code = u128;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Fault {
    /// A pass of the bad release makes a slow rewrite.
    Harmful,
    /// A pass of the bad release no longer makes a fast rewrite.
    Missed,
    /// One of those, by either of two passes.
    Covering,
    /// A pass of the bad release makes a harmless rewrite, after which a later pass makes a slow
    /// one or misses a fast one.
    Trigger,
    /// The harmful pass cannot be turned off.
    Required,
    /// A trigger for a harmful pass of the code generator. That pass does the same harm in the good
    /// release once a third one is off, as branch folding does to Lua without LICM. The slowdown
    /// is small beside the luck of layout.
    Lookalike,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::Harmful,
        Self::Missed,
        Self::Covering,
        Self::Trigger,
        Self::Required,
        Self::Lookalike,
    ];

    /// Consecutive seeds take the faults in turn.
    pub fn of(seed: u64) -> Self {
        Self::ALL[seed as usize % Self::ALL.len()]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Skipping {
    Works,
    Crashes,
    /// The compiler takes no request to skip it.
    Refused,
}

pub struct Pass {
    pub name: String,
    pub stage: PipelinePart,
    pub skipping: Skipping,
    rules: Vec<Rule>,
}

/// When a pass makes a rewrite.
#[derive(Clone, Copy, Default)]
struct Rule {
    /// None for both releases.
    only_in: Option<Side>,
    /// Unless this is empty, one of these rewrites must have been made.
    needs: Code,
    unless: Code,
    makes: Code,
}

struct Rewrite {
    /// Added to the log of the run time.
    cost: f64,
    /// How many of each mnemonic it adds.
    instructions: Vec<(usize, f64)>,
}

/// How the run time depends on where code lies.
#[derive(Clone, Copy, Debug)]
pub enum Luck {
    Steady,
    /// One layout in seven is much slower, as in `threaded-vm`.
    Cliffs,
    /// Layouts differ by about as much as the slowdown.
    Wide,
    /// The slowdown is far larger in two quarters of a cache line than in the others, as in Lua.
    Quarters,
}

pub struct Pipeline {
    seed: u64,
    draws: u64,
    pub passes: Vec<Pass>,
    /// Each execution's pass, and which execution of that pass it is.
    pub executions: Vec<(usize, u32)>,
    rewrites: Vec<Rewrite>,
    /// The planted slowdown, as a log ratio.
    gap: f64,
    pub luck: Luck,
    /// The function's instructions before any rewrite.
    size: f64,
    /// The passes that do or miss the rewrite that matters.
    pub causes: Vec<usize>,
    /// The pass that changed, where that is not a cause.
    pub trigger: Option<usize>,
}

impl Pipeline {
    pub fn new(fault: Fault, seed: u64) -> Self {
        let mut pipeline = Self {
            seed,
            draws: 0,
            passes: Vec::new(),
            executions: Vec::new(),
            rewrites: Vec::new(),
            gap: 0.0,
            luck: Luck::Steady,
            size: 0.0,
            causes: Vec::new(),
            trigger: None,
        };
        pipeline.size = pipeline.log_between(50.0..5000.0);
        (pipeline.gap, pipeline.luck) = match (fault, pipeline.below(5)) {
            (Fault::Lookalike, 0..3) => (pipeline.log_between(0.15..0.2), Luck::Quarters),
            (Fault::Lookalike, _) => (pipeline.log_between(0.15..0.2), Luck::Wide),
            (_, 0) => (pipeline.log_between(0.15..0.7), Luck::Wide),
            (_, 1) => (pipeline.log_between(0.15..0.7), Luck::Cliffs),
            _ => (pipeline.log_between(0.1..0.7), Luck::Steady),
        };
        (0..PASSES).for_each(|pass| pipeline.add_pass(pass));
        pipeline.schedule();
        pipeline.plant(fault);
        pipeline
    }

    /// Replaces the planted fault with one that builds up in thirds. A harmful pass of the code
    /// generator does one third unprompted, and two earlier passes each set off another. Without the
    /// second of those, it does all three in the good release too.
    pub fn spread_fault(&mut self) {
        let (first, second, cause) = (5, 20, 40);
        for pass in &mut self.passes {
            (pass.rules, pass.skipping) = (Vec::new(), Skipping::Works);
        }
        let [one, two, job] = [0.0; 3].map(|cost| self.add_rewrite(cost));
        let thirds = [1.0 / 3.0; 3].map(|cost| self.add_rewrite(cost));
        let rule = |only_in, needs, makes| Rule { only_in, needs, unless: 0, makes };
        self.passes[first].rules = vec![rule(Some(Side::Bad), 0, one)];
        self.passes[second].rules = vec![rule(Some(Side::Bad), 0, two), rule(None, 0, job)];
        self.passes[cause].rules = vec![
            rule(Some(Side::Bad), 0, thirds[0]),
            rule(None, one, thirds[1]),
            rule(None, two, thirds[2]),
            Rule { unless: job, makes: thirds.iter().sum(), ..Rule::default() },
        ];
        (self.causes, self.trigger, self.luck) = (vec![cause], None, Luck::Steady);
    }

    /// Makes the releases differ only in one harmful rewrite of this pass, which leaves the counts
    /// of instructions alone and so cannot be guessed.
    pub fn only_harm(&mut self, cause: usize) {
        for pass in &mut self.passes {
            (pass.rules, pass.skipping) = (Vec::new(), Skipping::Works);
        }
        let makes = self.add_rewrite(1.0);
        self.rewrites.iter_mut().for_each(|rewrite| rewrite.instructions.clear());
        self.passes[cause].rules =
            vec![Rule { only_in: Some(Side::Bad), makes, ..Rule::default() }];
        (self.causes, self.trigger, self.luck, self.size) = (vec![cause], None, Luck::Steady, 0.0);
    }

    /// Replaces the planted fault with one in a pass that cannot be turned off. It needs the work
    /// of an earlier pass, which in the good release a later one would do as well.
    pub fn one_sided_groundwork(&mut self) {
        let (earlier, cause, later) = (5, 20, 30);
        self.only_harm(cause);
        let [job, harm] = [0.0, 1.0].map(|cost| self.add_rewrite(cost));
        self.rewrites.last_mut().unwrap().instructions = vec![(COMMON_MNEMONICS, 50.0)];
        self.passes[earlier].rules = vec![Rule { makes: job, ..Rule::default() }];
        self.passes[cause].rules =
            vec![Rule { only_in: Some(Side::Bad), needs: job, unless: 0, makes: harm }];
        self.passes[cause].skipping = Skipping::Crashes;
        self.passes[later].rules = vec![Rule { makes: job, ..Rule::default() }];
        // The earlier pass must look different in the two releases, or it would not be tried.
        let other = self.add_rewrite(0.0);
        self.passes[earlier].rules.push(Rule {
            only_in: Some(Side::Bad),
            makes: other,
            ..Rule::default()
        });
    }

    /// What one execution of a pass makes of some code.
    pub fn execute(&self, side: Side, pass: usize, code: Code) -> Code {
        self.passes[pass].rules.iter().fold(code, |code, rule| {
            let applies = rule.only_in.is_none_or(|only| only == side)
                && (rule.needs == 0 || code & rule.needs != 0)
                && code & rule.unless == 0;
            if applies { code | rule.makes } else { code }
        })
    }

    /// The log of the run time, without the machine's noise.
    pub fn log_time(&self, code: Code, layout: u64) -> f64 {
        let binary = (self.seed, code, layout);
        let (side_effects, luck) = match self.luck {
            Luck::Steady => (0.04, 0.01 * normal(binary)),
            Luck::Cliffs => (0.08, 0.25 * f64::from(uniform(binary) < 1.0 / 7.0)),
            Luck::Wide => (0.12, 0.12 * normal(binary)),
            Luck::Quarters => {
                let is_slow = self.made(code).any(|rewrite| rewrite.cost == self.gap);
                let first = (4.0 * uniform((self.seed, code, layout / 4))) as u64;
                let way = if (first + layout % 4) % 4 < 2 { 0.9 } else { -0.9 };
                (0.12, f64::from(is_slow) * way * self.gap)
            }
        };
        // Any rewrite moves registers and blocks about, which no other layout undoes.
        let side_effect = side_effects * self.gap * normal((self.seed, code));
        self.made(code).map(|rewrite| rewrite.cost).sum::<f64>() + side_effect + luck
    }

    /// The same where copies of the function take turns and disturb each other, or where its first calls
    /// are unlike the rest. Each rewrite then has another cost, and the harmless ones have one too.
    pub fn distorted_log_time(&self, code: Code, layout: u64) -> f64 {
        let more = |bit: usize| {
            let cost = self.rewrites[bit].cost * (2.0 * uniform((self.seed, bit, "scale")) - 1.0);
            cost + 0.4 * self.gap * normal((self.seed, bit, "shift"))
        };
        let made = (0..self.rewrites.len()).filter(|bit| code >> bit & 1 == 1);
        self.log_time(code, layout) + made.map(more).sum::<f64>()
    }

    pub fn opcodes(&self, code: Code) -> Opcodes {
        let mut counts = [0.0; MNEMONICS];
        for (mnemonic, count) in counts[..COMMON_MNEMONICS].iter_mut().enumerate() {
            let usual = self.size / 3.0 / (mnemonic + 1) as f64;
            // Any rewrite also changes the spills and the moves.
            *count = usual + 0.3 * usual.sqrt() * normal((self.seed, code, mnemonic));
        }
        for (mnemonic, more) in self.made(code).flat_map(|rewrite| &rewrite.instructions) {
            counts[*mnemonic] += more;
        }
        let counts = counts.into_iter().enumerate().filter(|(_, count)| *count >= 1.0);
        counts.map(|(mnemonic, count)| (mnemonic.to_string(), count as u32)).collect()
    }

    fn made(&self, code: Code) -> impl Iterator<Item = &Rewrite> {
        let rewrites = self.rewrites.iter().enumerate();
        rewrites.filter(move |(bit, _)| code >> bit & 1 == 1).map(|(_, rewrite)| rewrite)
    }

    /// Half of the passes change the function, and three in ten of those differ between releases.
    fn add_pass(&mut self, pass: usize) {
        let stage = if pass < MIDDLE_PASSES { PipelinePart::Middle } else { PipelinePart::Back };
        let skipping = match (self.below(20), stage) {
            (0, _) => Skipping::Crashes,
            (1..4, PipelinePart::Back) => Skipping::Refused,
            _ => Skipping::Works,
        };
        self.passes.push(Pass { name: format!("pass{pass:02}"), stage, skipping, rules: vec![] });
        if self.chance(0.5) {
            let cost = match self.below(20) {
                0 => self.log_between(0.3..1.3),
                1 => -self.log_between(2.0..6.0),
                2..7 => -self.log_between(0.2..1.5),
                _ => -self.log_between(0.01..0.2),
            };
            let needs = self.groundwork(pass, 0.3);
            self.add_job(pass, cost, needs);
        }
    }

    /// Gives a pass a rewrite in both releases, and returns its bit in either.
    fn add_job(&mut self, pass: usize, cost: f64, needs: Code) -> Code {
        let good = self.add_rewrite(cost);
        let bad = if self.chance(0.3) { self.add_similar_rewrite() } else { good };
        for (side, makes) in [(Side::Good, good), (Side::Bad, bad)] {
            let rule = Rule { only_in: Some(side), needs, unless: good | bad, makes };
            self.passes[pass].rules.push(rule);
        }
        good | bad
    }

    /// `cost` is in gaps. It says nothing about how many instructions change.
    fn add_rewrite(&mut self, cost: f64) -> Code {
        let count = 1 + self.below(3);
        let instructions = (0..count).map(|_| self.instructions()).collect();
        self.rewrites.push(Rewrite { cost: cost * self.gap, instructions });
        1 << (self.rewrites.len() - 1)
    }

    /// Like the latest one, and as fast, with one mnemonic more.
    fn add_similar_rewrite(&mut self) -> Code {
        let (more, latest) = (self.instructions(), self.rewrites.last().unwrap());
        let instructions = [&latest.instructions[..], &[(more.0, more.1 / 3.0)]].concat();
        self.rewrites.push(Rewrite { cost: latest.cost, instructions });
        1 << (self.rewrites.len() - 1)
    }

    fn instructions(&mut self) -> (usize, f64) {
        let count = self.log_between(1.0..4.0 + self.size / 25.0);
        match self.below(3) {
            0 => (COMMON_MNEMONICS + self.below(MNEMONICS - COMMON_MNEMONICS), count),
            1 => (self.below(COMMON_MNEMONICS), count),
            _ => (self.below(COMMON_MNEMONICS), -count),
        }
    }

    /// With this chance, the rewrites of an earlier pass, for a later one to depend on.
    fn groundwork(&mut self, pass: usize, chance: f64) -> Code {
        let makes = |pass: &Pass| pass.rules.iter().fold(0, |all, rule| all | rule.makes);
        let earlier = Vec::from_iter(self.passes[..pass].iter().map(makes).filter(|all| *all != 0));
        let is_wanted = !earlier.is_empty() && self.chance(chance);
        if is_wanted { earlier[self.below(earlier.len())] } else { 0 }
    }

    /// One pass of the middle end in four runs again later.
    fn schedule(&mut self) {
        let mut places = Vec::from_iter((0..PASSES).map(|pass| (pass as f64, (pass, 1))));
        for pass in 0..MIDDLE_PASSES {
            if self.chance(0.25) {
                let later = self.log_between(pass as f64 + 0.1..MIDDLE_PASSES as f64 - 0.1);
                places.push((later, (pass, 2)));
            }
        }
        places.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.executions = places.into_iter().map(|(_, execution)| execution).collect();
    }

    /// In half of the pipelines the fault needs the work of an innocent earlier pass, so turning
    /// that off closes the gap too.
    fn plant(&mut self, fault: Fault) {
        let has_trigger = matches!(fault, Fault::Trigger | Fault::Lookalike);
        let first = self.pick(4..if has_trigger { MIDDLE_PASSES - 4 } else { PASSES - 4 });
        let needs = self.groundwork(first, 0.5);
        let is_missed = match fault {
            Fault::Covering | Fault::Trigger => self.chance(0.5),
            _ => fault == Fault::Missed,
        };
        let (side, cost) = if is_missed { (Side::Good, -1.0) } else { (Side::Bad, 1.0) };
        let makes = self.add_rewrite(cost);
        let rule = Rule { only_in: Some(side), needs, unless: 0, makes };
        if has_trigger {
            let sets_off = self.add_rewrite(0.0);
            self.passes[first].rules.push(Rule {
                only_in: Some(Side::Bad),
                makes: sets_off,
                ..rule
            });
            let start = if fault == Fault::Lookalike { MIDDLE_PASSES } else { first + 1 };
            let cause = self.pick(start..PASSES);
            let (needs, unless) = if is_missed { (0, sets_off) } else { (sets_off, 0) };
            self.passes[cause].rules.push(Rule { only_in: None, needs, unless, makes });
            if fault == Fault::Lookalike {
                // As with Lua's instcombine, turning the trigger off loses as much as it wins.
                self.add_job(first, -1.0, 0);
                let lookalike = self.pick(first + 1..MIDDLE_PASSES);
                let unless = self.add_job(lookalike, 0.0, 0);
                self.passes[cause].rules.push(Rule { unless, makes, ..Rule::default() });
            }
            (self.causes, self.trigger) = (vec![cause], Some(first));
            return;
        }
        self.causes.push(first);
        self.passes[first].rules.push(rule);
        if fault == Fault::Covering {
            let second = self.pick(first + 1..PASSES);
            if self.chance(0.5) {
                self.passes[second].name = format!("late-{}", self.passes[first].name);
            }
            self.causes.push(second);
            self.passes[second].rules.push(rule);
        } else if fault == Fault::Required {
            let is_refused = self.passes[first].stage == PipelinePart::Back && self.chance(0.5);
            self.passes[first].skipping =
                if is_refused { Skipping::Refused } else { Skipping::Crashes };
        }
    }

    /// One of these passes, which can be turned off from now on.
    fn pick(&mut self, passes: Range<usize>) -> usize {
        let pass = passes.start + self.below(passes.len());
        self.passes[pass].skipping = Skipping::Works;
        pass
    }

    fn draw(&mut self) -> f64 {
        self.draws += 1;
        uniform((self.seed, self.draws))
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.draw() < probability
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.draw() * bound as f64) as usize
    }

    /// Evenly spread in the logarithm.
    fn log_between(&mut self, range: Range<f64>) -> f64 {
        range.start * (range.end / range.start).powf(self.draw())
    }
}
