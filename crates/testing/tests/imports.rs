//! No crate has an import cycle between its top-level modules. Only the source is read, so this
//! runs without compiling the product. Code under `#[cfg(test)]` may import what it likes.
//!
//! lib.rs or main.rs is no module here, since it is every module's parent. But each item that it
//! defines is a node of the graph, so that no cycle can hide by passing through one.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Attribute, Item, ItemMod, ItemUse, Type, UseTree, visit::Visit};

/// For each node, the nodes that it imports, each with the first file that does so.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// Finds the names in a crate's root that some code refers to.
struct Reader<'a> {
    sources: &'a Path,
    /// The module being read, from the root down.
    module: Vec<String>,
    file: String,
    found: BTreeMap<String, String>,
}

impl Reader<'_> {
    fn note(&mut self, path: &[String]) {
        let climbs = path.iter().take_while(|part| *part == "super").count();
        let name = match path.first().map(String::as_str) {
            Some("crate") => path.get(1),
            Some("self") if self.module.is_empty() => path.get(1),
            _ => path.get(climbs).filter(|_| climbs == self.module.len()),
        };
        if let Some(name) = name {
            assert!(name != "*", "{} imports all of the root; list the names", self.file);
            self.found.entry(name.clone()).or_insert_with(|| self.file.clone());
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if is_for_tests(&module.attrs) {
            return;
        }
        self.module.push(module.ident.to_string());
        if let Some((_, items)) = &module.content {
            items.iter().for_each(|item| self.visit_item(item));
        } else {
            let [flat, nested] = [".rs", "/mod.rs"].map(|end| self.module.join("/") + end);
            let file = if self.sources.join(&flat).exists() { flat } else { nested };
            let (parsed, outer) = (parse(&self.sources.join(&file)), self.file.clone());
            self.file = file;
            self.visit_file(&parsed);
            self.file = outer;
        }
        self.module.pop();
    }

    fn visit_item_use(&mut self, import: &ItemUse) {
        if !is_for_tests(&import.attrs) {
            imported(&import.tree, &[]).iter().for_each(|(_, path)| self.note(path));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&Vec::from_iter(path.segments.iter().map(|part| part.ident.to_string())));
        syn::visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes are not parsed, so their paths are found as tokens.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens.clone() {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.note(&std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
        }
        self.note(&path);
    }
}

fn parse(file: &Path) -> syn::File {
    let text = fs::read_to_string(file).unwrap_or_else(|why| panic!("{}: {why}", file.display()));
    syn::parse_file(&text).unwrap_or_else(|why| panic!("{}: {why}", file.display()))
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.into_iter().any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// Each name that a `use` brings in, with its whole path.
fn imported(tree: &UseTree, prefix: &[String]) -> Vec<(String, Vec<String>)> {
    let with = |last: String| [prefix, &[last]].concat();
    match tree {
        UseTree::Path(path) => imported(&path.tree, &with(path.ident.to_string())),
        UseTree::Group(group) => group.items.iter().flat_map(|one| imported(one, prefix)).collect(),
        UseTree::Name(name) => vec![(name.ident.to_string(), with(name.ident.to_string()))],
        UseTree::Rename(name) => vec![(name.rename.to_string(), with(name.ident.to_string()))],
        UseTree::Glob(_) => vec![("*".into(), with("*".into()))],
    }
}

/// The node that an item of the root belongs to. An `impl` belongs to its type.
fn node(item: &Item) -> Option<&syn::Ident> {
    Some(match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Mod(item) => &item.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Impl(item) => match &*item.self_ty {
            Type::Path(own) => &own.path.segments.last()?.ident,
            _ => return None,
        },
        _ => return None,
    })
}

/// One cycle in each group of nodes that all reach one another, as text.
fn cycles(sources: &Path) -> Vec<String> {
    let root = if sources.join("lib.rs").exists() { "lib.rs" } else { "main.rs" };
    let items = parse(&sources.join(root)).items;
    let modules = items.iter().filter(|item| matches!(item, Item::Mod(_))).filter_map(node);
    let modules = BTreeSet::from_iter(modules.map(ToString::to_string));
    let (mut graph, mut origins) = (Graph::new(), BTreeMap::new());
    for item in &items {
        let Item::Use(import) = item else { continue };
        for (name, path) in imported(&import.tree, &[]) {
            let first = path.into_iter().find(|part| part != "crate" && part != "self");
            if let Some(module) = first.filter(|first| modules.contains(first)) {
                assert!(name != "*", "{root} imports all of {module}; list the names");
                origins.insert(name, module);
            }
        }
    }
    let origin = |name: String| match modules.contains(&name) {
        true => name,
        false => origins.get(&name).cloned().unwrap_or(name),
    };
    for (item, name) in items.iter().filter_map(|item| Some((item, node(item)?))) {
        let (module, found) = Default::default();
        let mut reader = Reader { sources, module, file: root.into(), found };
        reader.visit_item(item);
        let from = origin(name.to_string());
        let edges = reader.found.into_iter().map(|(name, file)| (origin(name), file));
        graph.entry(from.clone()).or_default().extend(edges.filter(|(to, _)| *to != from));
    }
    let routes = BTreeMap::from_iter(graph.keys().map(|node| (node, routes_from(node, &graph))));
    let (mut cycles, mut reported) = (Vec::new(), BTreeSet::new());
    for module in &modules {
        let Some(cycle) = routes[module].get(module).filter(|_| !reported.contains(module)) else {
            continue;
        };
        let leads_back = |node: &&String| routes.get(node).is_some_and(|r| r.contains_key(module));
        let group = Vec::from_iter(routes[module].keys().filter(leads_back));
        let names = Vec::from_iter(group.iter().map(|name| name.as_str())).join(", ");
        cycles.push(format!("{cycle}, among {names}"));
        reported.extend(group);
    }
    cycles
}

/// The shortest chain of imports to each node that `start` reaches, which may include itself.
fn routes_from(start: &String, graph: &Graph) -> BTreeMap<String, String> {
    let (mut routes, mut queue) = (BTreeMap::new(), VecDeque::from([(start, start.clone())]));
    while let Some((node, route)) = queue.pop_front() {
        for (next, file) in graph.get(node).into_iter().flatten() {
            if !routes.contains_key(next) {
                let route = format!("{route} ({file}) -> {next}");
                routes.insert(next.clone(), route.clone());
                queue.push_back((next, route));
            }
        }
    }
    routes
}

#[test]
fn no_crate_has_an_import_cycle() {
    let crates = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap();
    let mut found = BTreeSet::new();
    for entry in crates.map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        found.extend(cycles(&entry.path().join("src")).iter().map(|c| format!("{name}: {c}\n")));
    }
    assert!(found.is_empty(), "These modules import one another:\n{}", String::from_iter(found));
}

#[test]
fn a_planted_cycle_is_found_however_it_is_spelt() {
    let with = |root: &str, inner: &str| {
        let sources = tempfile::tempdir().unwrap();
        fs::create_dir(sources.path().join("b")).unwrap();
        for (name, text) in [
            ("lib.rs", &*format!("mod a; mod b; {root}")),
            ("a.rs", "use super::b::B;"),
            ("b/mod.rs", "mod inner;"),
            ("b/inner.rs", inner),
        ] {
            fs::write(sources.path().join(name), text).unwrap();
        }
        cycles(sources.path())
    };
    for (root, inner) in [
        ("", "use crate::{a::{self, A}};"),
        ("", "fn f() -> Vec<super::super::a::A> {}"),
        ("", "fn f() { println!(\"{}\", S { x: crate::a::X }) }"),
        ("pub use a::A as Renamed;", "fn f() { use crate::Renamed; }"),
    ] {
        assert_eq!(with(root, inner), ["a (a.rs) -> b (b/inner.rs) -> a, among a, b"], "{inner}");
    }
    assert_eq!(
        with("use a::A; struct Root(A);", "use crate::Root;"),
        ["a (a.rs) -> b (b/inner.rs) -> Root (lib.rs) -> a, among Root, a, b"]
    );
    for (root, inner) in [
        ("struct Id; struct Root(a::A);", "use crate::Id;"),
        ("", "use super::a; #[cfg(test)] mod tests { use crate::a::A; }"),
    ] {
        assert_eq!(with(root, inner), [""; 0], "{inner}");
    }
}
