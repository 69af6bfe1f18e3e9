//! Takes objects apart into functions, and mixes them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use object::{Object as _, ObjectSection, ObjectSymbol, Relocation, RelocationTarget, SymbolKind};
use perfsect_model::{
    Digest, ROOT, Sides,
    build::Object,
    pass::origin,
    task::{
        CountReferences, Function, FunctionGroup, Interleave, ListChangedFunctions, ListFunctions,
        Locate, Mix,
    },
};
use perfsect_objects::{
    Compilation, IntermediateCode, Mixer,
    turns::{self, Interleaved},
};

use super::unbuildable;
use crate::context::{Context, SCHEDULE};

pub fn list_functions(context: &mut Context, task: &ListFunctions) -> Result<Vec<FunctionGroup>> {
    let functions = |functions: &[perfsect_objects::MixedFunction]| {
        functions
            .iter()
            .map(|f| Function { is_unchanged: f.is_unchanged, ..function(f.symbol.clone()) })
            .collect()
    };
    with_mixer(context, task, |mixer| {
        let group = |group: &perfsect_objects::MixGroup| FunctionGroup {
            functions: functions(&group.functions),
            private: functions(&group.private),
            only_padding_differs: group.only_padding_differs,
        };
        mixer.groups().iter().map(group).collect()
    })
}

pub fn list_changed_functions(
    context: &mut Context,
    task: &ListChangedFunctions,
) -> Result<Option<BTreeSet<String>>> {
    let mut changed = BTreeSet::new();
    for objects in &task.objects {
        let bytes = objects.map(|blob| context.get(blob)).transpose()?;
        let Some((good, bad)) = function_bodies(&bytes.good).zip(function_bodies(&bytes.bad))
        else {
            return Ok(None);
        };
        let Sides { good: good_data, bad: bad_data } = bytes.as_ref().map(|bytes| variables(bytes));
        // The same code may be slower on data that is aligned differently.
        if good_data.iter().any(|(name, shape)| bad_data.get(name).is_some_and(|own| own != shape))
        {
            return Ok(None);
        }
        changed.extend(good.symmetric_difference(&bad).map(|(symbol, _)| function_name(symbol)));
    }
    Ok(Some(changed))
}

/// Each variable's size, and the alignment of its section.
fn variables(bytes: &[u8]) -> HashMap<String, [u64; 2]> {
    let Ok(object) = object::File::parse(bytes) else { return HashMap::new() };
    let shape = |symbol: object::Symbol| {
        let section = object.section_by_index(symbol.section_index()?).ok()?;
        let name = symbol.name().ok().filter(|name| !name.starts_with(".L"))?;
        Some((name.to_owned(), [symbol.size(), section.align()]))
    };
    let is_variable =
        |own: &object::Symbol| matches!(own.kind(), SymbolKind::Data | SymbolKind::Tls);
    object.symbols().filter(is_variable).filter_map(shape).collect()
}

/// Each function's symbol, with a hash of its bytes, its alignment and the names that it refers to. One
/// that has moved away from a static callee has other bytes, and so counts as changed.
fn function_bodies(bytes: &[u8]) -> Option<BTreeSet<(String, Digest)>> {
    let object =
        object::File::parse(bytes).ok().filter(|_| !perfsect_objects::is_intermediate(bytes))?;
    let name = |(offset, relocation): (u64, Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let name = object.symbol_by_index(index).ok()?.name().ok()?;
        // Compilers number their own labels through the whole file.
        (!name.starts_with(".L")).then_some((offset, name))
    };
    let names =
        object.sections().map(|own| (own.index(), own.relocations().filter_map(name).collect()));
    let names: HashMap<_, BTreeMap<u64, &str>> = names.collect();
    let body = |symbol: object::Symbol| {
        let section = object.section_by_index(symbol.section_index()?).ok()?;
        let (start, size) = (symbol.address(), symbol.size());
        let code = section.data_range(start, size).ok()??;
        let names =
            Vec::from_iter(names[&section.index()].range(start..start + size).map(|(_, n)| n));
        let hash = Digest::of_value(&(Digest::of(code), section.align(), names));
        Some((symbol.name().ok()?.to_owned(), hash))
    };
    object
        .symbols()
        .filter(|s| s.kind() == SymbolKind::Text && !s.is_undefined())
        .map(body)
        .collect()
}

pub fn mix(context: &mut Context, task: &Mix) -> Result<Object> {
    let mixed = with_mixer(context, &task.functions, |mixer| mixer.mix(&task.from_bad))?;
    let blob = keep_object(context, mixed)?;
    Ok(perfsect_toolchain::describe(&context.worker.store, blob)?)
}

pub fn interleave(context: &mut Context, task: &Interleave) -> Result<Digest> {
    let objects = task.objects.map(|blob| context.get(blob)).transpose()?;
    let function = Interleaved { entry: &task.entry, helpers: &task.helpers };
    let schedule = format!("{ROOT}/{SCHEDULE}");
    keep_object(
        context,
        turns::interleave(objects.as_ref().map(Vec::as_slice), function, &schedule),
    )
}

pub(super) fn keep_object(
    context: &mut Context,
    made: Result<Vec<u8>, perfsect_objects::Error>,
) -> Result<Digest> {
    let blob = context.worker.store.put(&made.map_err(unbuildable)?)?;
    context.produced.insert(blob);
    Ok(blob)
}

fn with_mixer<T>(
    context: &Context,
    task: &ListFunctions,
    work: impl FnOnce(&Mixer) -> T,
) -> Result<T> {
    let objects = task.objects.map(|blob| context.get(blob)).transpose()?;
    let ir = Sides::from_fn(|side| task.ir[side].map(|blob| context.get(blob)).transpose())
        .transpose()?;
    let ir = ir.as_ref().map(|bytes| bytes.as_deref().map(String::from_utf8_lossy));
    let side = |side| Compilation { object: &objects[side], ir: ir[side].as_deref() };
    Mixer::new(Sides::from_fn(side), task.grain).map(|mixer| work(&mixer)).map_err(unbuildable)
}

pub fn locate(context: &mut Context, task: &Locate) -> Result<Vec<(usize, Function)>> {
    context.fetch(task.objects.iter().copied())?;
    let is_meant = |function: &Function| task.names.iter().any(|name| function.answers_to(name));
    let mut found = Vec::new();
    for (index, blob) in task.objects.iter().enumerate() {
        let functions = defined_functions(&context.get(*blob)?).into_iter().map(function);
        found.extend(functions.filter(is_meant).map(|function| (index, function)));
    }
    Ok(found)
}

pub fn count_references(context: &mut Context, task: &CountReferences) -> Result<usize> {
    let bytes = context.get(task.object)?;
    let object = object::File::parse(&*bytes).map_err(unbuildable)?;
    let is_counted = |(_, relocation): &(u64, Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return false };
        let symbol = object.symbol_by_index(index).ok().filter(|symbol| !symbol.is_local());
        let name = symbol.and_then(|symbol| symbol.name().ok()).map(origin);
        task.functions.iter().any(|function| Some(&**function) == name)
    };
    Ok(object.sections().flat_map(|section| section.relocations()).filter(is_counted).count())
}

fn function(symbol: String) -> Function {
    Function { name: function_name(&symbol), symbol, is_unchanged: false }
}

pub fn function_name(symbol: &str) -> String {
    perfsect_objects::demangle(perfsect_objects::original_symbol(symbol))
}

/// The symbols of an object's functions.
pub fn defined_functions(bytes: &[u8]) -> Vec<String> {
    if let Some(code) = IntermediateCode::read(bytes) {
        return code.functions.into_iter().collect();
    }
    let Ok(object) = object::File::parse(bytes) else { return Vec::new() };
    let functions = object.symbols().filter(|s| s.kind() == SymbolKind::Text && !s.is_undefined());
    functions.filter_map(|symbol| symbol.name().ok().map(str::to_owned)).collect()
}
