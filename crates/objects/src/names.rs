//! What compilers add to the names that the programmer chose, and how to take it off again.

use cpp_demangle::DemangleOptions;

/// What follows a dot in the name of a copy or a piece of a function, besides numbers.
const SUFFIXES: [&[u8]; 9] = [
    b"cold",
    b"constprop",
    b"isra",
    b"part",
    b"specialized",
    b"argprom",
    b"localalias",
    b"lto_priv",
    b"llvm",
];

/// The name without clone suffixes and numbering: `f` for `f.isra.0.cold`.
///
/// Cutting at the first dot would not do, because Rust's mangled names contain dots.
pub(crate) fn stem(mut name: &[u8]) -> &[u8] {
    while let Some((rest, last)) = split_suffix(name)
        && (is_number(last) || SUFFIXES.contains(&last))
    {
        name = rest;
    }
    name
}

/// The name without trailing numbers: `.bss.n` for `.bss.n.1`.
pub(crate) fn unnumbered(mut name: &[u8]) -> &[u8] {
    while let Some((rest, last)) = split_suffix(name)
        && is_number(last)
    {
        name = rest;
    }
    name
}

/// The name that a static had before ThinLTO exported it as `name.llvm.HASH`.
pub(crate) fn unpromoted(name: &[u8]) -> &[u8] {
    match split_suffix(name) {
        Some((rest, hash)) if is_number(hash) => rest.strip_suffix(b".llvm").unwrap_or(name),
        _ => name,
    }
}

/// Whether the name is a clone's or is numbered, so that it may mean something else in another build.
pub(crate) fn has_suffix(name: &[u8]) -> bool {
    stem(name) != unpromoted(name)
}

/// Whether the compiler invented this constant, so that no program can depend on its address.
pub(crate) fn is_generated_constant(name: &[u8]) -> bool {
    const STEMS: [&[u8]; 5] =
        [b"CSWTCH", b"C", b"__func__", b"__FUNCTION__", b"__PRETTY_FUNCTION__"];
    has_suffix(name) && STEMS.contains(&stem(name))
}

/// flang names a string, and its section, after its contents. Those count for themselves, and may have the
/// path of the sandbox.
pub(crate) fn without_contents(name: &[u8]) -> &[u8] {
    const MARK: &[u8] = b"_QQclX";
    let start = name.windows(MARK.len()).position(|part| part == MARK);
    start.map_or(name, |start| &name[..start + MARK.len()])
}

/// The name of a static within a function, which GCC spells `table.3` and clang `f.table`.
pub(crate) fn declared_name(name: &[u8]) -> &[u8] {
    let name = unnumbered(name);
    split_suffix(name).map_or(name, |(_, last)| last)
}

fn split_suffix(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let dot = name.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    Some((&name[..dot], &name[dot + 1..]))
}

fn is_number(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// The symbol of the function that a clone or a cold part was made from.
pub fn original_symbol(symbol: &str) -> &str {
    &symbol[..stem(symbol.as_bytes()).len()]
}

/// The name as the programmer would write it, for C++ and Rust, without Rust's hash or the number
/// that ThinLTO gives a promoted static. A clone keeps its suffix. Other names come back unchanged.
pub fn demangle(symbol: &str) -> String {
    let (base, suffix) = split_clone_suffix(symbol);
    demangled(base, &DemangleOptions::new()) + suffix
}

/// The name with its scopes, but without a function's parameters and return type.
pub fn qualified_name(symbol: &str) -> String {
    demangled(symbol, &DemangleOptions::new().no_params().no_return_type())
}

fn demangled(symbol: &str, options: &DemangleOptions) -> String {
    rust_name(symbol).or_else(|| cpp_name(symbol, options)).unwrap_or_else(|| symbol.to_owned())
}

/// The name of a Rust symbol as [`demangle`] gives it. None for any other symbol.
pub(crate) fn without_hash(symbol: &[u8]) -> Option<String> {
    let symbol = str::from_utf8(symbol).ok().filter(|symbol| symbol.starts_with('_'))?;
    let (base, suffix) = split_clone_suffix(symbol);
    Some(rust_name(base)? + suffix)
}

fn split_clone_suffix(symbol: &str) -> (&str, &str) {
    let (base, suffix) = symbol.split_at(stem(symbol.as_bytes()).len());
    (base, suffix.split_once(".llvm.").map_or(suffix, |(before, _)| before))
}

fn rust_name(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    let (with_hash, without) = (name.to_string(), format!("{name:#}"));
    // Rust's older scheme is a subset of C++'s: only the hash tells them apart.
    (symbol.starts_with("_R") || with_hash != without).then_some(without)
}

fn cpp_name(symbol: &str, options: &DemangleOptions) -> Option<String> {
    // Without this check a C function called `f` would be read as the type `float`.
    let symbol = Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?;
    let demangle =
        |symbol: &str| cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(options).ok();
    let Some(InModule { name, qualified, as_namespace }) = InModule::parse(symbol) else {
        return demangle(symbol);
    };
    // Parameters that refer back to the module are left out.
    let whole = demangle(&as_namespace).filter(|whole| whole.matches(MODULE_MARK).count() == 1);
    let whole =
        whole.map(|whole| whole.replacen(&format!("{MODULE_MARK}::{}", name.0), &name.1, 1));
    whole.filter(|whole| !whole.contains(MODULE_MARK)).or(Some(qualified))
}

const MODULE_MARK: &str = "__module";

/// A name that belongs to a C++20 module, as in `_ZN2nsW3mix5blendEi`. The demangler knows no modules.
struct InModule {
    /// The part that follows the module, without it and with it: `blend`, and `blend@mix`.
    name: (String, String),
    /// The name up to that part.
    qualified: String,
    /// The symbol with a namespace in the module's place, which keeps the numbers of its substitutions.
    as_namespace: String,
}

impl InModule {
    fn parse(symbol: &str) -> Option<Self> {
        fn identifier(text: &str) -> Option<(&str, &str)> {
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            rest.split_at_checked(text[..text.len() - rest.len()].parse().ok()?)
        }
        let nested =
            symbol.strip_prefix("_ZN").map(|rest| rest.trim_start_matches(['K', 'V', 'R', 'O']));
        let (mut rest, mut scopes) = (nested.or(symbol.strip_prefix("_Z"))?, String::new());
        while let Some((scope, after)) = identifier(rest).filter(|_| nested.is_some()) {
            (scopes, rest) = (format!("{scopes}{scope}::"), after);
        }
        let (start, mut parts) = (&symbol[..symbol.len() - rest.len()], Vec::new());
        while let Some((part, after)) = rest.strip_prefix('W').and_then(identifier) {
            parts.push(part);
            rest = after;
        }
        let (name, end) = identifier(rest).filter(|_| !parts.is_empty())?;
        let named = format!("{name}@{}", parts.join("."));
        let inner = format!("{}{MODULE_MARK}{}{name}", MODULE_MARK.len(), name.len());
        let as_namespace = match nested {
            Some(_) => format!("{start}{inner}{end}"),
            None => format!("_ZN{inner}E{end}"),
        };
        // With more parts, each is a substitution, and the numbers would be off.
        let as_namespace =
            if parts.len() == 1 || !end.contains('S') { as_namespace } else { String::new() };
        Some(Self { qualified: scopes + &named, name: (name.into(), named), as_namespace })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_a_module_is_named_as_llvm_names_it() {
        assert_eq!(demangle("_ZW3mix5blendPKji"), "blend@mix(unsigned int const*, int)");
        assert_eq!(demangle("_ZNK2nsW1aW1b3Box4sizeEv"), "ns::Box@a.b::size() const");
        assert_eq!(qualified_name("_ZW3mix5blendPKji"), "blend@mix");
        assert_eq!(demangle("_ZW3mix3useRS_3Box"), "use@mix");
    }

    #[test]
    fn demangles() {
        for (symbol, name) in [
            ("f", "f"),
            ("luaV_execute.cold", "luaV_execute.cold"),
            ("step.llvm.123456", "step"),
            ("_Z5scaleIiET_S0_", "int scale<int>(int)"),
            ("_ZNK6Widget3getEv.isra.0", "Widget::get() const.isra.0"),
            ("_ZN12_GLOBAL__N_14liveE", "(anonymous namespace)::live"),
            ("_ZN4demo3sum17h0123456789abcdefE.llvm.77", "demo::sum"),
            ("_ZN4demo13f$LT$a..b$GT$17h0123456789abcdefE", "demo::f<a::b>"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
            ("_Znot a name", "_Znot a name"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
        assert_eq!(qualified_name("_ZN1n5scaleIiEET_S1_"), "n::scale<int>");
    }
}
