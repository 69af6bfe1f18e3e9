//! The text files that users write.

use std::{fmt::Display, fs, io::Read, path::Path, str::FromStr};

use anyhow::{Context, Result, anyhow, bail};

/// The limit for options, secrets and scripts.
pub const SMALL: u64 = 1 << 20;

/// Reads a UTF-8 file, without its byte-order mark.
pub fn read(file: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(file)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        bail!("the file is larger than {} MiB, the limit", max_bytes >> 20);
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("the file is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Reads a file that holds a single value, such as a token.
pub fn parse<T: FromStr<Err: Display>>(file: &Path) -> Result<T> {
    read(file, SMALL)?.parse().map_err(|why| anyhow!("{why}"))
}

#[cfg(test)]
mod tests {
    use perfsect_proto::Token;

    use super::*;

    #[test]
    fn a_token_is_the_same_however_its_file_is_saved_and_utf_16_is_named() {
        let read = |text: &str| parse::<Token>(perfsect_testing::file(text).path());
        let token = Token::generate().unwrap();
        for text in perfsect_testing::resaved(&format!("{}\n", token.reveal())) {
            assert_eq!(read(&text).unwrap().hash(), token.hash());
        }
        assert!(read("p\0f\0").unwrap_err().to_string().contains("save it as UTF-8"));
    }
}
