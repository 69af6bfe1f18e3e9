//! The name that a function's losses are kept under.

use std::sync::LazyLock;

use regex::Regex;

use crate::symbol::without_arguments;

/// A demangled name without what an edit elsewhere or another release changes: the numbers of
/// lambdas, ABI tags, and template arguments and parameters, which can hold both and line numbers.
/// So all instances of a template are one function, as overloads are.
pub(super) fn lasting(name: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let whole = [
            r"\boperator\(\)",
            r"\(anonymous namespace\)",
            r"\$_\d+",
            r"\{lambda",
            r"\{unnamed",
            r" (const|volatile)\b",
            r"(?s:.)",
        ];
        Regex::new(&whole.join("|")).unwrap()
    });
    let (mut lasting, mut open) = (String::new(), Vec::new());
    for token in TOKEN.find_iter(&without_arguments(name)).map(|token| token.as_str()) {
        let is_outside = open.is_empty();
        let kept = match token {
            _ if open.last() == Some(&token) => {
                open.pop();
                ""
            }
            "(" | "{lambda" | "{unnamed" => {
                let (closing, kept) = match token {
                    "(" => (")", ""),
                    "{lambda" => ("}", "(lambda)"),
                    _ => ("}", "(unnamed)"),
                };
                open.push(closing);
                kept
            }
            " const" | " volatile" => "",
            _ if token.starts_with("$_") => "(lambda)",
            _ => token,
        };
        if is_outside {
            lasting += kept;
        }
    }
    lasting.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_outlasts_edits_around_its_function() {
        for (name, expected) in [
            ("luaV_execute", "luaV_execute"),
            ("geo::(anonymous namespace)::hidden", "geo::(anonymous namespace)::hidden"),
            ("geo::f(int*, a<int>)::$_12::operator() const", "geo::f::(lambda)::operator()"),
            ("f()::{lambda(int)#2}::operator()", "f::(lambda)::operator()"),
            ("std::sort<it<int*, v<int> >, best(v<int>)::$_0>", "std::sort"),
            ("sort<(lambda at a>b.cpp:3:14)>", "sort"),
            ("std::__1::vector<int>::clear[abi:ne190107]", "std::__1::vector::clear"),
            ("Row<long>::operator<<", "Row::operator<<"),
            ("operator< <Row<(1 < 2)> >", "operator<"),
            ("call<&Row::operator->>", "call"),
            ("cooperator<int>", "cooperator"),
        ] {
            assert_eq!(lasting(name), expected);
        }
    }
}
