//! Checks that a linked program holds the code that a mix was asked for.
//!
//! It shares no code with the mixer. It compares the program's bytes with the original objects',
//! and follows each call of a static function to wherever the linker made it lead.

use std::collections::{HashMap, HashSet};

use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationTarget, SectionIndex, SymbolKind, elf,
};

type File<'a> = ElfFile64<'a, LittleEndian>;
type Symbol<'a> = ElfSymbol64<'a, 'a, LittleEndian>;

/// The functions of one side's object.
pub struct Original {
    source: String,
    functions: HashMap<String, Body>,
}

struct Body {
    is_static: bool,
    /// Every symbol at its address.
    names: Vec<String>,
    /// `None` where the linker may write.
    bytes: Vec<Option<u8>>,
    /// The offset of each direct call of a static function, with that function's names.
    calls: Vec<(usize, Vec<String>)>,
}

fn is_function(symbol: &Symbol) -> bool {
    symbol.elf_symbol().st_type() == elf::STT_FUNC && symbol.is_definition()
}

impl Original {
    pub fn new(object: &[u8]) -> Self {
        let file = File::parse(object).unwrap();
        let mut names = Names::new();
        for symbol in file.symbols().filter(is_function) {
            let place = (symbol.section_index().unwrap(), symbol.address());
            names.entry(place).or_default().push(symbol.name().unwrap().into());
        }
        let source = file.symbols().find(|symbol| symbol.kind() == SymbolKind::File).unwrap();
        let functions = (file.symbols().filter(is_function))
            .map(|symbol| (symbol.name().unwrap().into(), Body::new(&file, &symbol, &names)));
        Self { source: source.name().unwrap().into(), functions: functions.collect() }
    }
}

type Names = HashMap<(SectionIndex, u64), Vec<String>>;

impl Body {
    fn new(file: &File, symbol: &Symbol, names: &Names) -> Self {
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
        let mut body = Self {
            is_static: symbol.is_local(),
            names: names[&(section.index(), symbol.address())].clone(),
            bytes: code.iter().copied().map(Some).collect(),
            calls: Vec::new(),
        };
        for (offset, relocation) in section.relocations() {
            let offset = offset.wrapping_sub(symbol.address()) as usize;
            if offset >= code.len() {
                continue;
            }
            let RelocationFlags::Elf { r_type } = relocation.flags() else { unreachable!() };
            // Linkers rewrite whole instructions around these.
            let (before, after) = match r_type {
                elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX => (2, 4),
                elf::R_X86_64_REX_GOTPCRELX | elf::R_X86_64_GOTTPOFF => (3, 4),
                elf::R_X86_64_GOTPC32_TLSDESC => (3, 4),
                elf::R_X86_64_TLSGD | elf::R_X86_64_TLSLD => (4, 12),
                // The parser knows no size for these.
                elf::R_X86_64_GOT64 | elf::R_X86_64_GOTOFF64 | elf::R_X86_64_GOTPC64 => (0, 8),
                _ => (0, usize::from(relocation.size() / 8).max(4)),
            };
            body.bytes[offset.saturating_sub(before)..code.len().min(offset + after)].fill(None);
            let bias = match (r_type, &code[..offset]) {
                (elf::R_X86_64_PC32 | elf::R_X86_64_PLT32, [.., 0xe8 | 0xe9] | [.., 0x0f, _]) => 4,
                (elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26, _) => 0,
                _ => continue,
            };
            body.calls.extend(static_callee(file, &relocation, bias, names).map(|n| (offset, n)));
        }
        body
    }
}

fn static_callee(file: &File, call: &Relocation, bias: i64, names: &Names) -> Option<Vec<String>> {
    let RelocationTarget::Symbol(target) = call.target() else { return None };
    let target = file.symbol_by_index(target).unwrap();
    let offset = target.address().wrapping_add_signed(call.addend() + bias);
    let is_plain = target.is_local() && target.elf_symbol().st_type() != elf::STT_GNU_IFUNC;
    names.get(&(target.section_index()?, offset)).filter(|_| is_plain).cloned()
}

/// An executable or a shared library.
pub struct Linked<'a> {
    file: File<'a>,
    /// By name, the source file and address of each function.
    functions: HashMap<&'a str, Vec<(&'a str, u64)>>,
}

impl<'a> Linked<'a> {
    pub fn new(program: &'a [u8]) -> Self {
        let file = File::parse(program).unwrap();
        let mut functions = HashMap::<_, Vec<_>>::new();
        let mut source = "";
        for symbol in file.symbols() {
            if symbol.kind() == SymbolKind::File {
                source = symbol.name().unwrap();
            } else if is_function(&symbol) {
                functions
                    .entry(symbol.name().unwrap())
                    .or_default()
                    .push((source, symbol.address()));
            }
        }
        Self { file, functions }
    }

    /// Checks one mixed object. `asked` gives the side, 0 or 1, of each function that differs; any
    /// other exported function must match both. Returns the names that the program lacks.
    pub fn audit(
        &self,
        sides: &[Original; 2],
        asked: &HashMap<&str, usize>,
    ) -> Result<Vec<String>, String> {
        let aliases = asked.iter().flat_map(|(&name, &side)| {
            let bodies = sides.iter().filter_map(move |original| original.functions.get(name));
            bodies.flat_map(|body| &body.names).map(move |alias| (alias.as_str(), side))
        });
        let asked: HashMap<_, _> = aliases.collect();
        let mut pending = Vec::new();
        let mut missing = Vec::new();
        let is_exported = |name: &str| {
            sides.iter().all(|side| side.functions.get(name).is_some_and(|f| !f.is_static))
        };
        let same = sides[0]
            .functions
            .keys()
            .filter(|name| is_exported(name) && !asked.contains_key(name.as_str()));
        let same = same.flat_map(|name| [(name.as_str(), 0), (name.as_str(), 1)]);
        for (name, side) in asked.iter().map(|(&name, &side)| (name, side)).chain(same) {
            let copies = self.functions.get(name).into_iter().flatten();
            let Some(body) = sides[side].functions.get(name) else { continue };
            let copies: Vec<_> = copies
                .filter(|(source, _)| !body.is_static || *source == sides[0].source)
                .collect();
            match copies[..] {
                [] => missing.push(name.to_owned()),
                [&(_, address)] => pending.push((name, side, address)),
                _ => return Err(format!("{name} is in the program more than once")),
            }
        }
        let mut seen = HashSet::new();
        while let Some((name, side, address)) = pending.pop() {
            if !seen.insert((name, side, address)) {
                continue;
            }
            let body = &sides[side].functions[name];
            let code = self.code(address, body.bytes.len()).unwrap_or_default();
            if code.len() != body.bytes.len()
                || code.iter().zip(&body.bytes).any(|(a, b)| b.is_some_and(|b| *a != b))
            {
                return Err(format!(
                    "{name} at {address:#x} is not the {} side's",
                    ["good", "bad"][side]
                ));
            }
            for (offset, names) in &body.calls {
                // Some of the names may be aliases that only the caller's side has.
                let switched = (names.iter())
                    .filter_map(|name| Some((name, *asked.get(name.as_str())?)))
                    .find(|&(name, side)| sides[side].functions.contains_key(name));
                let (callee, side) = switched.unwrap_or((&names[0], side));
                pending.push((
                    callee,
                    side,
                    self.callee(&code[*offset..], address + *offset as u64),
                ));
            }
        }
        Ok(missing)
    }

    fn code(&self, address: u64, size: usize) -> Option<&[u8]> {
        let mut sections = self.file.sections().filter(|section| section.address() != 0);
        sections.find_map(|section| section.data_range(address, size as u64).unwrap())
    }

    /// Where the call whose relocated field is at `address` leads.
    fn callee(&self, field: &[u8], address: u64) -> u64 {
        let word = i32::from_le_bytes(*field.first_chunk().unwrap());
        address.wrapping_add_signed(match self.file.architecture() {
            Architecture::Aarch64 => i64::from(word << 6 >> 4),
            _ => i64::from(word) + 4,
        })
    }
}
