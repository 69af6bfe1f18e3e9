//! Names such as `conda:clang=20` and `rustup:nightly-2026-03-01`, and ranges of them.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use perfsect_model::Sides;

use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Conda(Package, Version),
    Rustup(Channel),
    /// By the full hash of a commit of rust-lang/rust.
    RustcCi(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Package {
    Clang,
    Flang,
    Gcc,
    Gfortran,
    Rust,
}

/// It may leave out its last numbers, and then stands for the newest release that has the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub Vec<u32>);

#[derive(Clone, Debug, PartialEq)]
pub enum Channel {
    Release(Version),
    Nightly(Day),
    Beta(Day),
    /// `stable`, `beta` or `nightly`.
    Newest(&'static str),
}

/// Since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(pub u64);

/// Two names of one kind, as in `conda:clang=17..22`.
pub struct Range(pub Sides<Name>);

const SCHEMES: [&str; 3] = ["conda:", "rustup:", "rustc-ci:"];
const DAY: u64 = 24 * 3600;

impl Package {
    const ALL: [Self; 5] = [Self::Clang, Self::Flang, Self::Gcc, Self::Gfortran, Self::Rust];

    pub fn name(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Flang => "flang",
            Self::Gcc => "gcc",
            Self::Gfortran => "gfortran",
            Self::Rust => "rust",
        }
    }
}

impl Name {
    /// Whether a word is meant as such a name or range, well formed or not.
    pub fn is_meant(word: &str) -> bool {
        SCHEMES.iter().any(|scheme| word.starts_with(scheme))
    }

    /// The name that would fetch a program such as `clang++-20`.
    pub fn for_program(program: &str) -> Option<Self> {
        let name = program.rsplit('/').next()?;
        let numbered =
            name.rsplit_once('-').and_then(|(name, end)| Some((name, end.parse().ok()?)));
        let (name, version) = numbered.unwrap_or((name, Version::default()));
        let package = match name {
            "clang" | "clang++" => Package::Clang,
            "gcc" | "g++" => Package::Gcc,
            "gfortran" => Package::Gfortran,
            "flang" | "flang-new" => Package::Flang,
            "rustc" if version.0.len() < 2 => return Some(Self::Rustup(Channel::Newest("stable"))),
            "rustc" => return Some(Self::Rustup(Channel::Release(version))),
            _ => return None,
        };
        Some(Self::Conda(package, version))
    }

    fn has_version(&self) -> bool {
        !matches!(self, Self::Rustup(Channel::Newest(_)))
            && !matches!(self, Self::Conda(_, version) if version.0.is_empty())
    }

    /// Whether it can only ever mean one build.
    pub fn is_full(&self) -> bool {
        match self {
            Self::Conda(_, version) | Self::Rustup(Channel::Release(version)) => {
                version.0.len() >= 3
            }
            _ => self.has_version(),
        }
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, example) = match text.split_once(':') {
            _ if text.contains("..") => {
                return Err(Error::BadName(format!(
                    "`{text}` is a range, which only --releases takes"
                )));
            }
            Some(("conda", rest)) => {
                let (name, version) = match rest.split_once('=') {
                    Some((name, version)) => (name, version.parse().ok()),
                    None => (rest, Some(Version::default())),
                };
                let package = Package::ALL.into_iter().find(|package| package.name() == name);
                let example = "conda:clang=20, with clang, flang, gcc, gfortran or rust";
                (
                    package.zip(version).map(|(package, version)| Self::Conda(package, version)),
                    example,
                )
            }
            Some(("rustup", channel)) => (
                channel.parse().ok().map(Self::Rustup),
                "rustup:1.85.0 or rustup:nightly-2026-03-01",
            ),
            Some(("rustc-ci", hash)) => {
                let is_hash = hash.len() == 40 && hash.bytes().all(|c| c.is_ascii_hexdigit());
                let example = "rustc-ci:HASH, with all 40 digits of the commit's hash";
                (is_hash.then(|| Self::RustcCi(hash.to_lowercase())), example)
            }
            _ => (None, "conda:clang=20, rustup:1.85.0 or rustc-ci:HASH"),
        };
        name.ok_or_else(|| {
            Error::BadName(format!("`{text}` names no compiler; write it as in {example}"))
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Conda(package, version) if version.0.is_empty() => {
                write!(f, "conda:{}", package.name())
            }
            Self::Conda(package, version) => write!(f, "conda:{}={version}", package.name()),
            Self::Rustup(Channel::Release(version)) => write!(f, "rustup:{version}"),
            Self::Rustup(Channel::Nightly(day)) => write!(f, "rustup:nightly-{day}"),
            Self::Rustup(Channel::Beta(day)) => write!(f, "rustup:beta-{day}"),
            Self::Rustup(Channel::Newest(channel)) => write!(f, "rustup:{channel}"),
            Self::RustcCi(commit) => write!(f, "rustc-ci:{commit}"),
        }
    }
}

impl Range {
    /// None if the text has no `..`. The second end may leave out what it shares with the first.
    pub fn parse(text: &str) -> Result<Option<Self>, Error> {
        let Some((first, second)) = text.split_once("..") else { return Ok(None) };
        let good: Name = first.parse()?;
        let starts = first.match_indices([':', '=', '-']).map(|(at, _)| &first[..=at]);
        let spellings = [""].into_iter().chain(starts).map(|start| format!("{start}{second}"));
        let is_alike = |bad: &Name| match (&good, bad) {
            (Name::Conda(a, _), Name::Conda(b, _)) => {
                a == b && good.has_version() && bad.has_version()
            }
            (Name::Rustup(Channel::Release(_)), Name::Rustup(Channel::Release(_)))
            | (Name::Rustup(Channel::Nightly(_)), Name::Rustup(Channel::Nightly(_)))
            | (Name::RustcCi(_), Name::RustcCi(_)) => true,
            _ => false,
        };
        let bad = spellings.filter_map(|name| name.parse().ok()).find(is_alike).ok_or_else(|| {
            Error::BadName(format!(
                "`{text}` is no range; give two versions, dates or commits of one compiler, as in \
                 conda:clang=17..22"
            ))
        })?;
        Ok(Some(Self(Sides { good, bad })))
    }
}

impl Version {
    /// Whether it lies between two versions in either order, or is one that they stand for.
    pub fn is_within(&self, ends: Sides<&Self>) -> bool {
        let (low, high) = (ends.good.min(ends.bad), ends.good.max(ends.bad));
        self >= low && (self <= high || self.0.starts_with(&high.0))
    }
}

impl FromStr for Version {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split('.').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(u32::to_string)).join("."))
    }
}

impl FromStr for Channel {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.split_once('-') {
            Some(("nightly", day)) => Ok(Self::Nightly(day.parse()?)),
            Some(("beta", day)) => Ok(Self::Beta(day.parse()?)),
            _ => {
                let newest = ["stable", "beta", "nightly"].into_iter().find(|name| *name == text);
                let release =
                    text.parse().ok().filter(|own: &Version| (2..=3).contains(&own.0.len()));
                newest.map(Self::Newest).or(release.map(Self::Release)).ok_or(())
            }
        }
    }
}

impl FromStr for Day {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let time = humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).map_err(drop)?;
        Ok(Self(time.duration_since(SystemTime::UNIX_EPOCH).map_err(drop)?.as_secs() / DAY))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(self.0 * DAY);
        f.write_str(&humantime::format_rfc3339_seconds(time).to_string()[.."2026-03-01".len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_written_as_it_was_read() {
        let commit = format!("rustc-ci:{}", "a".repeat(40));
        let names = "conda:clang=20 conda:gcc=15.2 conda:rust rustup:1.85.0 rustup:stable \
                     rustup:nightly-2024-02-29";
        for name in names.split(' ').chain([&*commit]) {
            assert_eq!(name.parse::<Name>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_wrong_name_gets_an_example() {
        let names = "conda:icc=1 conda:gcc=x conda:gcc= rustup:1 rustup:nightly-2026-02-30 \
                     rustup:nightly-2026/03 rustc-ci:abc";
        for name in names.split(' ') {
            let error = name.parse::<Name>().unwrap_err().to_string();
            assert!(error.contains("write it as in"), "{error}");
        }
    }

    #[test]
    fn the_second_end_of_a_range_may_be_short() {
        let second = |text| Range::parse(text).map(|range| range.unwrap().0.bad.to_string());
        assert_eq!(second("conda:clang=17..22").unwrap(), "conda:clang=22");
        assert_eq!(second("rustup:1.80..rustup:1.85.1").unwrap(), "rustup:1.85.1");
        for text in [
            "rustup:nightly-2026-01-01..2026-03-01",
            "rustup:nightly-2026-01-01..nightly-2026-03-01",
        ] {
            assert_eq!(second(text).unwrap(), "rustup:nightly-2026-03-01");
        }
        for text in
            ["conda:clang=17..conda:gcc=15", "rustup:1.80..nightly-2026-03-01", "conda:gcc=13.."]
        {
            assert!(second(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_range_holds_all_that_its_ends_stand_for() {
        let [low, high] = ["17", "22.1"].map(|text| text.parse::<Version>().unwrap());
        let holds = |text: &str| {
            text.parse::<Version>().unwrap().is_within(Sides { good: &high, bad: &low })
        };
        assert_eq!(["16.0.6", "17.0.6", "22.1.5", "22.2.0"].map(holds), [false, true, true, false]);
    }

    #[test]
    fn a_program_that_is_not_installed_has_a_name_to_fetch() {
        let name = |program| Name::for_program(program).map(|name| name.to_string());
        assert_eq!(name("/usr/bin/clang++-20").unwrap(), "conda:clang=20");
        assert_eq!(name("rustc-1.85").unwrap(), "rustup:1.85");
        assert_eq!((name("flang-new").unwrap(), name("./my-cc")), ("conda:flang".into(), None));
    }
}
