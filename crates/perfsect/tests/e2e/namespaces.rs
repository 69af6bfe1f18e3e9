//! Hosts made of namespaces. Each has a network of its own, joined to nothing but the first host,
//! and a private disk where the project's directory is. All of it goes when its processes do.

use std::{cell::Cell, fs, path::PathBuf, process::Command};

use crate::{
    processes::Background,
    project::{Project, Run},
};

/// The first host's, from any host.
pub const ADDRESS: &str = "10.77.0.1";

pub struct Host<'a> {
    project: &'a Project,
    name: String,
    /// Keeps the namespaces alive.
    holder: Background,
    /// Of the first host: how many have been joined to it.
    joined: Cell<u8>,
}

/// Without root, a user namespace gives the right to make the others.
fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Who perfsect runs as on these hosts, as `UID:GID`.
pub fn own_user() -> &'static str {
    if is_root() { "0:0" } else { "1:1" }
}

impl<'a> Host<'a> {
    pub fn first(project: &'a Project, name: &str) -> Self {
        let mut unshare = Command::new("unshare");
        unshare.args((!is_root()).then_some("--map-root-user"));
        let host = Self::hold(project, name, unshare);
        host.shell(&format!("ip link set lo up; ip address add {ADDRESS}/32 dev lo"));
        host
    }

    /// Makes another host, with a link of its own to this one.
    pub fn join(&self, name: &str) -> Self {
        let mut unshare = self.enter(&[]);
        unshare.arg("unshare");
        let host = Self::hold(self.project, name, unshare);
        self.joined.update(|count| count + 1);
        let (net, id) = (format!("10.77.{}", self.joined.get()), host.holder.id());
        self.shell(&format!(
            "ip link add {name} type veth peer name uplink netns {id}
             ip address add {net}.1/24 dev {name}; ip link set {name} up"
        ));
        host.shell(&format!(
            "ip address add {net}.2/24 dev uplink; ip link set uplink up; ip link set lo up
             ip route add default via {net}.1"
        ));
        host
    }

    fn hold(project: &'a Project, name: &str, mut unshare: Command) -> Self {
        unshare.args(["--net", "--mount", "sh", "-c", "echo made >&2; exec sleep 900"]);
        let holder = Background::spawn(project, &format!("{name}-host"), unshare);
        holder.wait_to_hear("made");
        Self { project, name: name.into(), holder, joined: Cell::new(0) }
    }

    /// Hides the project's directory behind a disk of this size, with copies of these files only.
    pub fn with_disk(self, size: &str, files: &[&str]) -> Self {
        let home = self.project.beside("");
        self.shell(&format!(
            "mount -t tmpfs -o size={size} disk {0}; mkdir -m 1777 {0}/tree {0}/tmp",
            home.display()
        ));
        for file in files {
            let mut copy = Command::new("cp");
            assert!(
                copy.arg("-r")
                    .arg(home.join(file))
                    .arg(self.file(file))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        self
    }

    /// How a test reaches what this host has beside its tree.
    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), self.project.beside(name).display()).into()
    }

    /// Cuts the link to another host, or heals it. Packets are lost without a word to either end.
    pub fn set_link(&self, other: &Self, state: &str) {
        self.shell(&format!("ip link set {} {state}", other.name));
    }

    pub fn shell(&self, script: &str) -> String {
        let mut command = self.enter(&["--net", "--mount"]);
        let run = Run::from(command.args(["sh", "-ec", script]).output().unwrap());
        assert_eq!(run.status, 0, "{script}\n{run}");
        run.stdout
    }

    /// Starts perfsect there, as [`Project::command`] would here.
    pub fn start(&self, arguments: &str) -> Background {
        let here = self.project.command(arguments);
        let mut command = self.enter(&["--net", "--mount"]);
        // A worker that took itself for root would look for other users, and there are none.
        command.args(["unshare", "--map-user=1", "--map-group=1"].iter().filter(|_| !is_root()));
        command.args(["env", "-C"]).arg(&self.project.tree).arg(here.get_program());
        command.args(here.get_args());
        command.envs(here.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Background::spawn(self.project, &self.name, command)
    }

    fn enter(&self, namespaces: &[&str]) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.holder.id())).args(namespaces);
        command.args(["--user", "--preserve-credentials"].iter().filter(|_| !is_root()));
        let path = std::env::var("PATH").unwrap_or_default();
        command.env("PATH", format!("{path}:/usr/sbin:/sbin"));
        command
    }

    /// How many lines a file beside its tree has.
    pub fn lines(&self, name: &str) -> usize {
        fs::read_to_string(self.file(name)).map_or(0, |text| text.lines().count())
    }
}
