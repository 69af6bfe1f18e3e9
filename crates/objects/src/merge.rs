//! Joins the objects that one compile gave into one, as rustc gives one for each codegen unit.
//!
//! Unlike `ld -r`, it leaves each function and variable in a section of its own.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use object::elf;

use crate::Error;
use crate::elf::{
    ElfObject, ElfSection, Relocation, SectionGroup, SectionLink, Symbol, SymbolPlace,
};
use crate::names::unpromoted;

/// Who may refer to a static that ThinLTO has exported as `name.llvm.HASH`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Promoted {
    /// Only these objects. It becomes a static again, so that its hash is no part of the code.
    AmongThese,
    ToOthers,
}

/// An object that links as these objects do. One object stays as it is.
pub fn merge(files: &[Vec<u8>], promoted: Promoted) -> Result<Vec<u8>, Error> {
    if let [only] = files {
        return Ok(only.clone());
    }
    let mut object = merged(files)?;
    if promoted == Promoted::AmongThese {
        demote(&mut object, |name| unpromoted(name).len() < name.len());
    }
    Ok(object.write())
}

/// Joins the objects of the parts of one source file, whose own object is `whole`. Of two definitions
/// the first wins, and what `whole` does not export becomes static again.
pub fn rejoin(parts: &[Vec<u8>], whole: &[u8]) -> Result<Vec<u8>, Error> {
    let (mut object, whole) = (merged(parts)?, ElfObject::parse(whole)?);
    let exported = whole.symbols.iter().filter(|symbol| !symbol.is_local());
    let exported: HashSet<&[u8]> = exported.map(|symbol| &*symbol.name).collect();
    demote(&mut object, |name| !exported.contains(name));
    Ok(object.write())
}

fn merged(files: &[Vec<u8>]) -> Result<ElfObject<'_>, Error> {
    let parts = files.iter().map(|file| ElfObject::parse(file)).collect::<Result<Vec<_>, _>>()?;
    let header = parts.first().ok_or_else(|| Error::unsupported("there is no object"))?.header;
    if !header.is_64_bit_little_endian {
        return Err(Error::unsupported("only 64-bit little-endian objects can be joined"));
    }
    let (sections, symbols, groups) = (Vec::new(), vec![Symbol::default()], Vec::new());
    let mut merger = Merger {
        object: ElfObject { header, sections, symbols, groups },
        tables: HashMap::new(),
        globals: HashMap::new(),
        signatures: HashSet::new(),
    };
    parts.into_iter().for_each(|part| merger.add(part));
    Ok(merger.object)
}

struct Merger<'a> {
    object: ElfObject<'a>,
    /// The sections that an object has only one of, by name.
    tables: HashMap<Cow<'a, [u8]>, usize>,
    globals: HashMap<Cow<'a, [u8]>, usize>,
    signatures: HashSet<Cow<'a, [u8]>>,
}

/// Where a part's section lies in the whole.
#[derive(Clone, Copy)]
struct Placed {
    section: usize,
    offset: u64,
}

impl<'a> Merger<'a> {
    fn add(&mut self, part: ElfObject<'a>) {
        self.object.header.os_abi = self.object.header.os_abi.max(part.header.os_abi);
        let places = Vec::from_iter(part.sections.iter().map(|section| self.place(section)));
        let symbols = Vec::from_iter(part.symbols.iter().map(|s| self.symbol(s, &places)));
        // A later copy of a group becomes plain sections that nothing refers to.
        let groups = Vec::from_iter(part.groups.iter().map(|group| {
            self.signatures.insert(part.symbols[group.signature].name.clone()).then(|| {
                let signature = symbols[group.signature];
                self.object.groups.push(SectionGroup { signature, ..*group });
                self.object.groups.len() - 1
            })
        }));
        for (section, placed) in part.sections.iter().zip(&places) {
            let Some(placed) = placed else { continue };
            let whole = &mut self.object.sections[placed.section];
            whole.group = section.group.and_then(|group| groups[group]);
            if let SectionLink::Section(other) = section.link {
                whole.link = places[other]
                    .map_or(SectionLink::None, |other| SectionLink::Section(other.section));
            }
            whole.relocations.extend(section.relocations.iter().map(|relocation| {
                let target = &part.symbols[relocation.symbol];
                let start = target.section().filter(|_| target.kind == elf::STT_SECTION);
                let shift = start.and_then(|section| places[section]).map_or(0, |at| at.offset);
                Relocation {
                    offset: relocation.offset.wrapping_add(placed.offset),
                    symbol: symbols[relocation.symbol],
                    addend: relocation.addend.wrapping_add_unsigned(shift),
                    ..*relocation
                }
            }));
        }
    }

    /// None for a section that is left out.
    fn place(&mut self, section: &ElfSection<'a>) -> Option<Placed> {
        // These number the symbols of one part, or are its bitcode, and no link needs them.
        if section.link == SectionLink::Symbols
            || section.is_in(".llvmbc")
            || section.is_in(".llvmcmd")
        {
            return None;
        }
        let is_note = section.name.starts_with(b".note");
        let is_table = (is_note || !section.is_loaded() || section.is_in(".eh_frame"))
            && section.group.is_none()
            && !section.has(elf::SHF_COMPRESSED);
        let next = self.object.sections.len();
        match is_table.then(|| *self.tables.entry(section.name.clone()).or_insert(next)) {
            Some(earlier) if earlier != next && is_note => None,
            Some(earlier) if earlier != next => {
                let whole = &mut self.object.sections[earlier];
                let offset = whole.size;
                whole.data.to_mut().extend_from_slice(&section.data);
                whole.size += section.size;
                Some(Placed { section: earlier, offset })
            }
            _ => {
                self.object
                    .sections
                    .push(ElfSection { relocations: Vec::new(), ..section.clone() });
                Some(Placed { section: next, offset: 0 })
            }
        }
    }

    /// The symbol's index in the whole.
    fn symbol(&mut self, symbol: &Symbol<'a>, places: &[Option<Placed>]) -> usize {
        let mut moved = symbol.clone();
        match symbol.section().map(|section| places[section]) {
            Some(None) => return 0,
            Some(Some(Placed { section, offset })) => {
                moved.place = SymbolPlace::Section(section);
                if symbol.kind != elf::STT_SECTION {
                    moved.value = moved.value.wrapping_add(offset);
                }
            }
            None if symbol.is_local() && symbol.place == SymbolPlace::Undefined => return 0,
            None => {}
        }
        let next = self.object.symbols.len();
        let index = match symbol.is_local() {
            true => next,
            false => *self.globals.entry(symbol.name.clone()).or_insert(next),
        };
        let rank = |s: &Symbol| (s.place != SymbolPlace::Undefined, s.bind == elf::STB_GLOBAL);
        match self.object.symbols.get_mut(index) {
            None => self.object.symbols.push(moved),
            Some(known) if rank(&moved) > rank(known) => *known = moved,
            // The vectoriser raises a variable's alignment and then relies on it.
            Some(known) => {
                if let Some((kept, lost)) = known.section().zip(moved.section()) {
                    let sections = &mut self.object.sections;
                    sections[kept].align = sections[kept].align.max(sections[lost].align);
                }
            }
        }
        index
    }
}

fn demote(object: &mut ElfObject, is_static: impl Fn(&[u8]) -> bool) {
    for symbol in object.symbols.iter_mut().filter(|symbol| symbol.section().is_some()) {
        if is_static(&symbol.name) {
            (symbol.bind, symbol.other) = (elf::STB_LOCAL, Default::default());
        }
    }
}
