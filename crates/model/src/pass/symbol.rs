//! The symbols of functions.

/// The symbol without the suffix of a clone or a part, such as `.isra.0` or `.cold`.
pub fn origin(symbol: &str) -> &str {
    // Rust's older mangling spells `::` within a type as two dots, and ends in `17h`, a hash and `E`.
    let end_of_hash = |(at, _): (usize, &str)| {
        let (hash, end) = symbol.as_bytes().get(at + 3..at + 20)?.split_at(16);
        (hash.iter().all(u8::is_ascii_hexdigit) && end == b"E").then_some(at + 20)
    };
    let name = symbol.rmatch_indices("17h").find_map(end_of_hash).unwrap_or(0);
    match symbol[name..].find('.').map(|dot| name + dot) {
        None | Some(0) => symbol,
        Some(dot) => &symbol[..dot],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_suffix_is_cut_off() {
        let method = "_ZN43_$LT$app..Grid$u20$as$u20$app..Shape$GT$4area17h0123456789abcdefE";
        for (name, suffix) in [
            (method, ""),
            (method, ".llvm.123"),
            (method, ".cold.1"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", ".llvm.7"),
            ("f17h", ".isra.0"),
            (".omp_outlined.", ""),
        ] {
            assert_eq!(origin(&format!("{name}{suffix}")), name);
        }
    }
}
