//! Turns a broken end into a message that names the cause and the next step.

use perfsect_model::task::{Breakage, Fault};

use crate::farm::{Stop, lab::Trouble};

/// `end` names what broke, as in "the bad side (clang-19)".
pub fn explain(end: &str, trouble: Trouble) -> Stop {
    let Trouble::Broken(Breakage { fault, what, log, .. }) = trouble else { return Stop::Halted };
    Stop::Failed(format!("with {end}, {what}{}\n{}", quoted(&log), next_step(fault)))
}

/// A command's output, to follow the line that says what happened.
pub fn quoted(log: &str) -> String {
    log.lines().map(|line| format!("\n  | {line}")).collect()
}

fn next_step(fault: Fault) -> &'static str {
    match fault {
        Fault::MakeCompiler => {
            "--make-compiler runs at the top of a checkout, and must install the compiler under \
             $PERFSECT_PREFIX. If this revision cannot be built, choose another for this end."
        }
        Fault::Fetch => "Choose another build for this end.",
        Fault::Build => {
            "Make --build succeed with this compiler in a copy of --dir, which has no .git."
        }
        Fault::NoCompilerCalled => {
            "The build must compile with GCC or clang, or with rustc if that is the side's compiler. \
             If it found nothing to do, make it clean first."
        }
        Fault::BuiltOutsideTree => {
            "perfsect works in a copy of --dir and leaves your own files alone. Keep what the build \
             writes inside it, as with `cargo build --target-dir target`, or give a --dir that \
             holds both."
        }
        Fault::Prepare => "--prepare must exit with status 0 before every run.",
        Fault::NotFound => {
            "The command runs at the top of a copy of --dir, with what --build made; name a \
             program there as ./NAME."
        }
        Fault::WrongFile => {
            "perfsect runs each variant in a copy of --dir, so name the program from the top of \
             that, as ./NAME. For a library there, give --env LD_LIBRARY_PATH=DIRECTORY."
        }
        Fault::BuildsInRun => {
            "Only --build gets the side's compiler. Build everything there, and let --run start \
             the program itself, as in target/release/NAME and not `cargo run`."
        }
        Fault::Crash | Fault::Status => {
            "A run that fails cannot be timed. If it needs a variable or a file from outside the \
             directory, give --env or --data; if that status is normal, give --check; to find \
             what breaks it, use --metric pass-fail."
        }
        Fault::Timeout => {
            "If it is only slow, raise --timeout. To find what makes it hang, use --metric \
             pass-fail."
        }
        Fault::LostWorkers => {
            "The command may use up its host's memory, or kill processes that are not its own; \
             see that host's log. If the workers went for another reason, run it again."
        }
        Fault::Flood => "Send its output to /dev/null, or make it print less.",
        Fault::Limit => {
            "If it is meant to need that much, raise that limit: by the option on a pool's \
             workers, or by the variable here."
        }
        Fault::Check => {
            "--check must exit with status 0 for a correct run. To find what makes it fail, use \
             --metric pass-fail."
        }
        Fault::Output => {
            "If both outputs are right, give --check a command that says so (--check true accepts \
             any). To find what changes the output, use --metric pass-fail."
        }
        Fault::NeverPasses => {
            "--metric pass-fail looks for what makes a passing test fail. Make it pass on the good \
             side, or swap the sides."
        }
        Fault::NoCheck => {
            "The check needs clang 16 or later. Its flags, and any wrapper, must leave optimisation \
             and -g on, and give no -debugify option."
        }
        Fault::Withheld => {
            "If the build does not need a variable, run perfsect without it, as in `env -u NAME \
             perfsect`."
        }
        Fault::NoValue => {
            "In --metric output:REGEX, the first group, or else the whole match, must hold the number."
        }
        Fault::Ambiguous => {
            "Let the regex's group hold the whole number and no other, or spell out what stands \
             before it. A group (?<unit>...) says where the unit is, and (?<unit>) that there is \
             none. Or make the benchmark print plain numbers in one unit."
        }
        Fault::NoResults => {
            "In --metric TOOL:NAME, NAME must be a benchmark that the command runs and that passes. \
             TOOL.FIELD:NAME takes another of its numbers."
        }
    }
}
