//! The names of the folders under `--out`, which pages refer to.

const LONGEST_NAME: usize = 60;

/// The folder for the evidence about something, by any names that tell it from the rest.
pub fn evidence_folder(names: &[&str]) -> String {
    format!("evidence/{}", Vec::from_iter(names.iter().map(|name| harmless(name))).join("-"))
}

fn harmless(name: &str) -> String {
    let name = name.split('(').next().filter(|name| !name.is_empty()).unwrap_or(name);
    name.chars().take(LONGEST_NAME).map(|c| if c.is_alphanumeric() { c } else { '_' }).collect()
}
