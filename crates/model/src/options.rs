//! The one thing about compiler options that both the levels and the toolchain must know.

/// Options whose value may be the next word.
const TAKE_A_VALUE: &str = "-o -x -I -D -U -L -l -A -B -F -T -Z -e -u -z -MF -MJ -MQ -MT \
    -Xanalyzer -Xassembler -Xclang -Xlinker -Xpreprocessor -arch -aux-info -cxx-isystem -dumpbase \
    -dumpbase-ext -dumpdir -idirafter -imacros -imultilib -include -include-pch -iprefix -iquote \
    -isysroot -isystem -ivfsoverlay -iwithprefix -iwithprefixbefore -mllvm -resource-dir -rpath \
    -specs -target -wrapper --cfg --config --param --serialize-diagnostics --sysroot";

/// Splits words into options, each with its value.
pub fn option_groups(mut words: &[String]) -> Vec<&[String]> {
    let mut groups = Vec::new();
    while let Some(first) = words.first() {
        let has_value = words.get(1).is_some_and(|next| match first.as_str() {
            // For rustc it takes a setting; for a C driver it stands alone.
            "-C" => !next.starts_with('-') && (next.contains('=') || !next.contains('.')),
            first => TAKE_A_VALUE.split(' ').any(|option| option == first),
        });
        let (group, rest) = words.split_at(1 + usize::from(has_value));
        groups.push(group);
        words = rest;
    }
    groups
}
