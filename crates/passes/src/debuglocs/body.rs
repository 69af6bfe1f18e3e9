//! One function's IR, as far as debug information goes.

use std::sync::LazyLock;

use perfsect_model::debuglocs::Lost;
use regex::Regex;

use crate::code::Code;
use crate::llvm::ir::{self, Metadata};

/// An entry for each instruction, record or label.
pub(super) struct Body(Vec<BodyLine>);

struct BodyLine {
    /// With the line or the variable in a comment, instead of references to metadata.
    text: String,
    /// What is missing from this line, or for a variable what would be missing without it.
    concerns: Option<Lost>,
}

impl Body {
    /// Empty if the module does not define the function.
    pub fn of(module: &str, symbol: &str) -> Self {
        let metadata = Metadata::of(module);
        let mut joined: Vec<String> = Vec::new();
        for line in ir::lines_of(module, symbol) {
            let text = line.trim_start();
            // A switch, an invoke and a landing pad take several lines, with the location last.
            let continues =
                line.starts_with("   ") && !text.starts_with('#') || text.starts_with(']');
            match joined.last_mut().filter(|_| continues) {
                Some(last) => last.extend([" ", text]),
                None => joined.push(line.to_owned()),
            }
        }
        Self(joined.iter().map(|line| BodyLine::read(line, &metadata)).collect())
    }

    /// How many more of these losses `after` has.
    pub fn worsening(&self, after: &Self, lost: &Lost) -> u64 {
        let [before, after] = [self, after].map(|body| body.concerning(lost).count() as u64);
        match lost {
            Lost::Variable { .. } => before.saturating_sub(after),
            _ => after.saturating_sub(before),
        }
    }

    /// The text of the lines that concern a loss.
    pub fn concerning<'a>(&'a self, lost: &'a Lost) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(|line| line.concerns.as_ref() == Some(lost)).map(|line| &*line.text)
    }

    pub fn code(&self) -> Code {
        Code(self.0.iter().map(|line| (line.text.clone(), None)).collect())
    }
}

impl BodyLine {
    fn read(line: &str, metadata: &Metadata) -> Self {
        static ATTACHED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r",? !([a-zA-Z][\w.]*) (!\d+)").unwrap());
        static NODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"!\d+").unwrap());
        let location = ATTACHED.captures_iter(line).find(|attached| &attached[1] == "dbg");
        let bare = ATTACHED.replace_all(line, "");
        let noted = |note: &str, concerns| Self { text: format!("{bare}  ; {note}"), concerns };

        if line.trim_start().starts_with("#dbg_") || line.contains("call void @llvm.dbg.") {
            let variable = NODE.find_iter(line).find_map(|node| {
                let name = metadata.field(node.as_str(), "!DILocalVariable(name: \"")?;
                Some((name, &line[..node.start()]))
            });
            return match variable {
                Some((name, value)) => {
                    let is_gone = ["undef", "poison", "!{}"].iter().any(|w| value.contains(w));
                    noted(name, (!is_gone).then(|| Lost::Variable { variable: name.into() }))
                }
                None => Self { text: bare.into_owned(), concerns: None },
            };
        }
        let operation = line.split_once(" = ").filter(|_| line.starts_with("  %"));
        let mut words = operation.map_or(line, |(_, value)| value).split([' ', ',']);
        let opcode = words.find(|word| !word.is_empty() && !word.ends_with("tail"));
        match (opcode, location) {
            (Some("define"), None) => noted("no subprogram", Some(Lost::Subprogram)),
            (Some(opcode), None) if line.starts_with("  ") && opcode != "phi" => {
                noted("no location", Some(Lost::Location { instruction: opcode.into() }))
            }
            (_, Some(location)) => {
                let number = metadata.field(&location[2], "line: ").unwrap_or("0");
                noted(&format!("line {number}"), None)
            }
            _ => Self { text: bare.into_owned(), concerns: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use perfsect_testing::damaged;

    const NODES: &str = "}\n!1 = !DILocation(line: 7, scope: !0)\n\
        !2 = !DILocalVariable(name: \"n\", scope: !0)\n";

    fn body(lines: &str) -> Body {
        Body::of(&format!("define void @f() !dbg !0 {{\n{lines}\n{NODES}"), "f")
    }

    #[test]
    fn a_location_counts_wherever_its_instruction_ends() {
        let switch =
            |end| body(&format!("  switch i8 %0, label %1 [\n    i8 1, label %2\n  ]{end}"));
        let lost = Lost::Location { instruction: "switch".into() };
        assert_eq!(switch(", !dbg !1").worsening(&switch(", !prof !9"), &lost), 1);
        assert_eq!(switch("").worsening(&switch(", !dbg !1"), &lost), 0);
        let call = Lost::Location { instruction: "call".into() };
        let calls = body("  %1 = tail call i8 @g()\n  call void @h(), !dbg !1\n  %2 = phi i8");
        assert_eq!(
            Vec::from_iter(calls.concerning(&call)),
            ["  %1 = tail call i8 @g()  ; no location"]
        );
        assert_eq!(calls.0[2].text, "  call void @h()  ; line 7");
    }

    #[test]
    fn a_variable_is_lost_when_its_record_goes_or_has_no_value() {
        let lost = Lost::Variable { variable: "n".into() };
        for record in [
            "    #dbg_value(i32 VALUE, !2, !DIExpression(), !1)",
            "  call void @llvm.dbg.value(metadata i32 VALUE, metadata !2, metadata !DIExpression()), !dbg !1",
        ] {
            let before = body(&record.replace("VALUE", "%0"));
            assert_eq!(before.worsening(&body(&record.replace("VALUE", "poison")), &lost), 1);
            assert_eq!(before.worsening(&body("  ret void, !dbg !1"), &lost), 1);
            assert_eq!(before.worsening(&body(&record.replace("VALUE", "3")), &lost), 0);
        }
    }

    proptest! {
        #![proptest_config(perfsect_testing::seeded(256))]
        #[test]
        fn damage_to_one_instruction_hides_no_other(line in damaged("#dbg_value(i32 %0, !2, !DIExpression(), !1)")) {
            let body = body(&format!("    {}\n  fence", line.replace('\n', "")));
            prop_assert_eq!(body.concerning(&Lost::Location { instruction: "fence".into() }).count(), 1);
        }
    }
}
