//! Values that are written as one word or string.

use std::fmt;

/// The choice that is spelt as `text`.
pub fn one_of<T: fmt::Display + Clone>(choices: &[T], text: &str) -> Result<T, String> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    match names.iter().position(|name| name == text) {
        Some(index) => Ok(choices[index].clone()),
        None => Err(format!("expected one of {}", names.join(", "))),
    }
}

/// These are spelt the same on the command line, in perfsect.toml and in JSON.
macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}
pub(crate) use stored_as_text;
