//! The coordinator under test: this program again, in a process whose memory can be read.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use perfsect_coordinator::{Coordinator, CoordinatorOptions, Credentials, FarmKind, TokenRole};
use perfsect_proto::{Address, Dialer, Token};

pub const ARGUMENT: &str = "coordinator";

/// Prints its address, and serves until its standard input closes.
pub async fn serve(state: PathBuf) -> Result<()> {
    let listen = vec!["https://127.0.0.1:0".parse().map_err(anyhow::Error::msg)?];
    let coordinator =
        Coordinator::open(CoordinatorOptions::new(listen, state, FarmKind::Pool)).await?;
    println!("{}", coordinator.addresses()[0]);
    let orphaned = tokio::task::spawn_blocking(|| std::io::stdin().lines().count());
    coordinator.serve(async { _ = orphaned.await }).await
}

pub struct Pool {
    process: Child,
    address: Address,
    state: tempfile::TempDir,
}

impl Pool {
    pub fn start() -> Result<Self> {
        let state = tempfile::tempdir()?;
        Credentials::of_state(state.path()).set_up(&[])?;
        let (process, address) = spawn(state.path())?;
        Ok(Self { process, address, state })
    }

    pub fn kill_and_restart(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        (self.process, self.address) = spawn(self.state.path())?;
        Ok(())
    }

    pub fn dialer(&self, role: TokenRole) -> Result<Dialer> {
        let file = |name: &str| Credentials::of_state(self.state.path()).directory().join(name);
        let text = fs::read_to_string(file(&format!("{role}.token")))?;
        let token: Token = text.parse().map_err(anyhow::Error::msg)?;
        Ok(Dialer::new(self.address.clone(), Some(&token), Some(&file("ca.pem")))?)
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        peak_megabytes(self.process.id())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn spawn(state: &Path) -> Result<(Child, Address)> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(ARGUMENT).arg(state).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn()?;
    let mut lines = BufReader::new(process.stdout.take().expect("it was piped")).lines();
    let address = lines.next().context("the coordinator did not start")??;
    Ok((process, address.parse().map_err(anyhow::Error::msg)?))
}

pub fn peak_megabytes(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the kernel gives no peak")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}
