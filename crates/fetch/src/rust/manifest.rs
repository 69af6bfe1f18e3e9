//! The manifest of one toolchain, as rustup reads it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{DISTRIBUTION, host};
use crate::{
    Error, Name,
    name::{Channel, Day, Version},
};

#[derive(Deserialize)]
pub struct Manifest {
    date: String,
    pkg: BTreeMap<String, Package>,
}

#[derive(Deserialize)]
struct Package {
    /// Such as `1.85.0 (4d91de4e4 2025-02-17)`.
    version: String,
    git_commit_hash: Option<String>,
    target: BTreeMap<String, Target>,
}

#[derive(Deserialize)]
struct Target {
    xz_url: Option<String>,
    xz_hash: Option<String>,
}

pub fn path(channel: &Channel) -> String {
    match channel {
        Channel::Release(version) => format!("dist/channel-rust-{version}.toml"),
        Channel::Nightly(day) => format!("dist/{day}/channel-rust-nightly.toml"),
        Channel::Beta(day) => format!("dist/{day}/channel-rust-beta.toml"),
        Channel::Newest(name) => format!("dist/channel-rust-{name}.toml"),
    }
}

impl Manifest {
    pub fn of(channel: &Channel) -> Result<Self, Error> {
        let name = Name::Rustup(channel.clone());
        let missing =
            || Error::Missing(format!("there is no {name}; check its version or its date"));
        let text = DISTRIBUTION.checked_text(&path(channel))?.ok_or_else(missing)?;
        toml::from_str(&text).map_err(|error| {
            Error::Damaged(format!("cannot read the manifest of {name}: {}", error.message()))
        })
    }

    pub fn day(&self) -> Result<Day, Error> {
        self.date.parse().map_err(|()| lacks("date"))
    }

    /// `channel` is what it was asked for by.
    pub fn full_channel(&self, channel: &Channel) -> Result<Channel, Error> {
        Ok(match channel {
            Channel::Newest("nightly") => Channel::Nightly(self.day()?),
            Channel::Newest("beta") => Channel::Beta(self.day()?),
            Channel::Newest(_) | Channel::Release(_) => Channel::Release(self.version()?),
            Channel::Nightly(_) | Channel::Beta(_) => channel.clone(),
        })
    }

    /// For a nightly, that of the release which it leads to.
    pub fn version(&self) -> Result<Version, Error> {
        let version =
            self.pkg.get("rustc").and_then(|rustc| rustc.version.split([' ', '-']).next());
        version.and_then(|text| text.parse().ok()).ok_or(lacks("version"))
    }

    pub fn commit(&self) -> Result<&str, Error> {
        let mut packages = ["rustc", "rust"].into_iter().filter_map(|name| self.pkg.get(name));
        packages.find_map(|package| package.git_commit_hash.as_deref()).ok_or(lacks("commit"))
    }

    /// A component's path on the server and its SHA-256, if there is one for this host. Mirrors keep the
    /// original server's name in their manifests.
    pub fn archive(&self, component: &str) -> Option<(&str, &str)> {
        let package = self.pkg.get(component).or(self.pkg.get(&format!("{component}-preview")))?;
        let target = package.target.get(&host())?;
        let url = target.xz_url.as_deref()?;
        Some((&url[url.rfind("/dist/")? + 1..], target.xz_hash.as_deref()?))
    }
}

fn lacks(what: &str) -> Error {
    Error::Damaged(format!("a toolchain's manifest gives no {what}; check RUSTUP_DIST_SERVER"))
}
