//! Takes objects apart into functions, and mixes them.

use anyhow::Result;
use object::{Object as _, ObjectSymbol, SymbolKind};
use perfsect_model::{
    Sides,
    build::Object,
    task::{Failure, Fault, Function, FunctionGroup, ListFunctions, Locate, Mix},
};
use perfsect_objects::{Compilation, Mixer};

use crate::context::Context;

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
        Ok(mixer.groups().iter().map(group).collect())
    })
}

pub fn mix(context: &mut Context, task: &Mix) -> Result<Object> {
    let bytes = with_mixer(context, &task.functions, |mixer| mixer.mix(&task.from_bad))?;
    let blob = context.worker.store.put(&bytes)?;
    context.produced.insert(blob);
    Ok(perfsect_toolchain::describe(&context.worker.store, blob)?)
}

fn with_mixer<T>(
    context: &Context,
    task: &ListFunctions,
    work: impl FnOnce(&Mixer) -> Result<T, perfsect_objects::Error>,
) -> Result<T> {
    let objects = task.objects.map(|blob| context.get(blob)).transpose()?;
    let ir = Sides::from_fn(|side| task.ir[side].map(|blob| context.get(blob)).transpose())
        .transpose()?;
    let ir = ir.as_ref().map(|bytes| bytes.as_deref().map(String::from_utf8_lossy));
    let side = |side| Compilation { object: &objects[side], ir: ir[side].as_deref() };
    Mixer::new(Sides::from_fn(side), task.grain)
        .and_then(|mixer| work(&mixer))
        .map_err(|error| Failure::broken(Fault::Build, error.to_string(), String::new()).into())
}

pub fn locate(context: &mut Context, task: &Locate) -> Result<Vec<usize>> {
    context.fetch(task.objects.iter().copied())?;
    let mut found = Vec::new();
    for (index, blob) in task.objects.iter().enumerate() {
        let mut functions = defined_functions(&context.get(*blob)?).into_iter().map(function);
        found
            .extend(functions.any(|function| function.answers_to(&task.function)).then_some(index));
    }
    Ok(found)
}

fn function(symbol: String) -> Function {
    Function { name: function_name(&symbol), symbol, is_unchanged: false }
}

pub fn function_name(symbol: &str) -> String {
    perfsect_objects::demangle(perfsect_objects::original_symbol(symbol))
}

/// The symbols of an object's functions. Bitcode has none that we can read.
pub fn defined_functions(bytes: &[u8]) -> Vec<String> {
    let Ok(object) = object::File::parse(bytes) else { return Vec::new() };
    let functions = object.symbols().filter(|s| s.kind() == SymbolKind::Text && !s.is_undefined());
    functions.filter_map(|symbol| symbol.name().ok().map(str::to_owned)).collect()
}
