//! Adds a side's flags to the command of a C driver so that they win.
//!
//! For most options the last one counts. A search path or a library counts if it comes first, and
//! a macro may not be defined twice.

use perfsect_model::{
    option_groups,
    options::{retain_in_list, without_double_dash},
};

use super::{
    Argument, DriverPhase, listed,
    options::{allow_unused, options_for},
    parse, prefixed,
};
use crate::language::{C, CXX, Language};

const STOP_BEFORE_LINKING: &str = "-c -E -S -M -MM -fsyntax-only --precompile";

const SEARCH_PATHS: &str = "-I -L -B -F -iquote -isystem -idirafter -iprefix -iwith -cxx-isystem \
    -stdlib++-isystem --include-directory --library-directory --prefix -fprebuilt-module-path= \
    -rpath -Wp,-I -Wa,-I -Wl,-L -Wl,-R -Wl,-rpath -Wl,--rpath -Wl,--library-path";

/// Options of the linker that apply to the libraries after them.
const LIBRARY_MODES: &str = "-Wl,-Bstatic -Wl,-Bdynamic -Wl,--as-needed -Wl,--no-as-needed";

/// How the options start that GCC takes for C++ alone, without any `no-`. It warns of them in a
/// compile of C, and no switch before release 13 keeps `-Werror` from making that fatal.
const ONLY_CXX: &str = "-std=c++ -std=gnu++ -nostdinc++ -fabi-compat-version -faccess-control \
    -faligned-new -fchar8_t -fconcepts -fconstexpr- -fcontract -fcoroutines -fdeclone-ctor-dtor \
    -fdefault-inline -felide- -fenforce-eh-specs -fext-numeric-literals -fextern-tls-init \
    -ffold-simple-inlines -fgnu-keywords -fimplement-inlines -fimplicit-constexpr \
    -fimplicit-inline-templates -fimplicit-templates -fmodule-mapper -fmodules-ts -fnew- \
    -fnonansi-builtins -fnothrow-opt -foperator-names -frtti -fsized-deallocation -fstrict-enums \
    -fstrong-eval-order -ftemplate- -fthreadsafe-statics -fuse-cxa- -fvisibility-inlines-hidden \
    -fvisibility-ms-compat -fweak";

/// The same for C. Any `-std=` that is not for C++ is among them.
const ONLY_C: &str = "-std= -fgnu89-inline -fhosted -fplan9-extensions -fsso-struct=";

pub fn with_flags(
    arguments: &[String],
    flags: &[String],
    phase: DriverPhase,
    language: Option<&Language>,
) -> Vec<String> {
    let mut flags =
        if links_unsplit(arguments) { flags.to_vec() } else { options_for(flags, phase) };
    if let Some(language) = language {
        flags = keep(&flags, |option| suits(option, language));
    }
    // The compiler proper takes `-cc1` only as its first argument, and knows none of this.
    if flags.is_empty() || arguments.first().is_some_and(|first| first.starts_with("-cc1")) {
        return [without_double_dash(arguments), flags].concat();
    }
    let mut own = without_overridden(&without_double_dash(arguments), &flags);
    put_libraries_first(&mut own, &flags);
    let (mut first, last) = split_off_search_paths(&flags);
    // `#include "x.h"` looks in each `-iquote` before any `-I`.
    if own.iter().any(|word| word.starts_with("-iquote")) {
        let quoted = option_groups(&flags).into_iter().map(<[String]>::concat);
        first.extend(quoted.filter_map(|o| Some(format!("-iquote{}", o.strip_prefix("-I")?))));
    }
    let mut combined = [first, own, last].concat();
    // The side's flags reach every step, and some steps have no use for them.
    allow_unused(&mut combined);
    combined
}

/// Whether a command that is run as it stands both compiles and links, as a build's probes do.
fn links_unsplit(words: &[String]) -> bool {
    let is_unsplit = |argument: &Argument| match argument {
        Argument::Input(input) => input.path == "-",
        Argument::Output(path) => path.starts_with("/dev/"),
        Argument::Option(_) => false,
    };
    parse(words, &[]).iter().any(is_unsplit)
        && !option_groups(words).iter().any(|option| listed(STOP_BEFORE_LINKING, &option[0]))
}

fn keep(words: &[String], mut is_kept: impl FnMut(&[String]) -> bool) -> Vec<String> {
    option_groups(words).into_iter().filter(|group| is_kept(group)).flatten().cloned().collect()
}

fn suits(option: &[String], language: &Language) -> bool {
    let name = option[0].replacen("-fno-", "-f", 1).replacen("--std=", "-std=", 1);
    let is_for_cxx = prefixed(ONLY_CXX, &name);
    match is_for_cxx {
        true => *language != C,
        false => *language != CXX || !prefixed(ONLY_C, &name),
    }
}

/// The search paths, and the other flags.
fn split_off_search_paths(flags: &[String]) -> (Vec<String>, Vec<String>) {
    let (mut paths, mut others, mut is_value) = (Vec::new(), Vec::new(), false);
    for group in option_groups(flags) {
        let option = match group {
            [how, word] if how == "-Xlinker" => format!("-Wl,{word}"),
            _ => group[0].clone(),
        };
        let is_path = prefixed(SEARCH_PATHS, &option);
        if is_path || is_value { &mut paths } else { &mut others }.extend_from_slice(group);
        // The directory of `-Wl,-rpath -Wl,DIRECTORY` is an option of its own.
        let forwarded = option.strip_prefix("-Wl,").unwrap_or_default();
        is_value = ["-L", "-R", "-rpath", "--rpath", "-rpath-link"].contains(&forwarded);
    }
    (paths, others)
}

/// The macro that an option defines or undefines.
fn macro_of(option: &str) -> Option<&str> {
    option.strip_prefix("-D").or(option.strip_prefix("-U"))?.split(['=', '(']).next()
}

/// The build's arguments, without those that would beat the side's flags wherever these stand.
fn without_overridden(arguments: &[String], flags: &[String]) -> Vec<String> {
    let flags = Vec::from_iter(option_groups(flags).into_iter().map(<[String]>::concat));
    let items = flags.iter().flat_map(|flag| match flag.strip_prefix("-Wp,") {
        Some(list) => list.split(',').collect(),
        None => vec![flag.as_str()],
    });
    let macros = Vec::from_iter(items.filter_map(macro_of));
    let is_kept = |option: &str| macro_of(option).is_none_or(|name| !macros.contains(&name));
    let chooses_linker = flags.iter().any(|flag| flag.starts_with("-fuse-ld="));
    let mut kept = Vec::new();
    for group in option_groups(arguments) {
        match group {
            [list] if list.starts_with("-Wp,") => kept.extend(retain_in_list(list, is_kept)),
            [linker] if chooses_linker && linker.starts_with("--ld-path=") => {}
            [how, option] if how == "-Xpreprocessor" && !is_kept(option) => {}
            _ if is_kept(&group.concat()) => kept.extend_from_slice(group),
            _ => {}
        }
    }
    kept
}

fn is_library(word: &str) -> bool {
    match word.starts_with('-') {
        true => word.starts_with("-l"),
        false => word.ends_with(".a") || word.ends_with(".so") || word.contains(".so."),
    }
}

/// Names the side's libraries after the build's objects and before its libraries, since the first
/// library that defines a symbol gives it. They also stay at the end, for those libraries' needs.
fn put_libraries_first(arguments: &mut Vec<String>, flags: &[String]) {
    // All of such an archive is linked wherever it stands, and it must not be linked twice.
    let has_whole_archive = flags.iter().any(|flag| flag.contains("--whole-archive"));
    if has_whole_archive || !option_groups(flags).iter().any(|group| is_library(&group[0])) {
        return;
    }
    let (mut at, mut first_library) = (0, None);
    for group in option_groups(arguments) {
        if is_library(&group[0]) {
            first_library.get_or_insert(at);
        } else if !group[0].starts_with('-') {
            first_library = None;
        }
        at += group.len();
    }
    let Some(place) = first_library else { return };
    let libraries = keep(flags, |o| is_library(&o[0]) || prefixed(LIBRARY_MODES, &o[0]));
    let [push, pop] = ["-Wl,--push-state,--no-whole-archive", "-Wl,--pop-state"];
    arguments.splice(place..place, [vec![push.into()], libraries, vec![pop.into()]].concat());
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use perfsect_model::spec::Driver;

    use super::{super::language_of, *};

    #[track_caller]
    fn check(build: &str, side: &str, expected: &str) {
        let words = |text| shlex::split(text).unwrap();
        let phase = if build.contains("-c ") { DriverPhase::Compile } else { DriverPhase::Link };
        let build = words(build);
        let language = language_of(&parse(&build, &[]), &Driver::Main);
        assert_eq!(with_flags(&build, &words(side), phase, language).join(" "), expected);
    }

    #[test]
    fn search_paths_come_first() {
        check(
            "-Ib -O1 -c x.c",
            "-O2 -I a -isystem s -Bt",
            "-I a -isystem s -Bt -Ib -O1 -c x.c -O2",
        );
        check("-iquote b -c x.c", "-Ia", "-Ia -iquotea -iquote b -c x.c");
        check(
            "x.o -Lb",
            "-s -La -Wl,-rpath -Wl,a -Xlinker -rpath -Xlinker c -Wl,-z,now",
            "-La -Wl,-rpath -Wl,a -Xlinker -rpath -Xlinker c x.o -Lb -s -Wl,-z,now",
        );
    }

    #[test]
    fn libraries_come_before_the_builds_own() {
        check("x.o -o p", "-lfast", "x.o -o p -lfast");
        check(
            "-lm x.o -o p libslow.a -lz",
            "-lfast",
            "-lm x.o -o p -Wl,--push-state,--no-whole-archive -lfast -Wl,--pop-state libslow.a -lz \
             -lfast",
        );
    }

    #[test]
    fn what_would_beat_a_flag_from_anywhere_is_taken_out() {
        check("-D N=1 -DNN -Wp,-DM,-DK -c x.c", "-DN=2 -UM", "-DNN -Wp,-DK -c x.c -DN=2 -UM");
        check("--ld-path=ld x.o", "-fuse-ld=lld", "x.o -fuse-ld=lld");
    }

    #[test]
    fn flags_stay_options_after_a_double_dash() {
        check("-c -o x.o -- x.c", "-O2", "-c -o x.o x.c -O2");
    }

    #[test]
    fn a_step_gets_the_flags_of_its_language_and_stage() {
        let side = "-std=c11 -std=c++17 -fno-rtti -rtlib=libgcc";
        check("-c x.c", side, "-c x.c -std=c11");
        check("-c x.cc", side, "-c x.cc -std=c++17 -fno-rtti");
        check("-xc - -o p", "-DX -lm", "-xc - -o p -DX -lm");
        check("-Werror x.o", "-ansi", "-Werror x.o -ansi -Wno-unused-command-line-argument");
    }

    #[test]
    fn no_option_that_gcc_takes_for_c_is_held_back_from_c() {
        let help = Command::new("gcc-12").args(["--help=c", "--help=common"]).output().unwrap();
        let help = String::from_utf8(help.stdout).unwrap();
        let options = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let options = Vec::from_iter(options.filter(|option| option.starts_with('-')));
        let held_back = options.iter().filter(|option| !suits(&[option.to_string()], &C));
        assert_eq!(Vec::from_iter(held_back), [&""; 0]);
        assert!(options.contains(&"-fgnu89-inline"));
    }
}
