//! `perfsect setup` and `perfsect token`. They change files on the coordinator's host and never
//! call it, so no token can be used to make another.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{self, PathBuf},
};

use anyhow::{Context, Result};
use perfsect_client::{Ending, Error, output, state};
use perfsect_coordinator::{Credentials, Grant, TokenRole};
use perfsect_proto::Token;

/// Any port will do; the examples use this one.
const USUAL_PORT: u16 = 7443;

#[derive(clap::Args)]
pub struct SetupCommand {
    /// A name or an IP address by which clients and workers reach the coordinator; may be repeated.
    /// Loopback is always included
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    host: Vec<String>,
    #[command(flatten)]
    home: CredentialsOptions,
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Add {
        /// Who or what holds it, for the log and for `revoke`
        name: String,
        /// read, submit (which includes read) or work
        #[arg(long)]
        role: TokenRole,
        /// Write it to this new file, which only you can read, instead
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        home: CredentialsOptions,
    },
    /// List the tokens' names and roles
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        home: CredentialsOptions,
    },
    /// Withdraw a token; a running coordinator closes its connections
    Revoke {
        name: String,
        #[command(flatten)]
        home: CredentialsOptions,
    },
}

/// Where the credentials are.
#[derive(clap::Args)]
pub struct CredentialsOptions {
    /// The coordinator's state [default: $XDG_STATE_HOME/perfsect]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The certificate and the tokens [default: credentials in --state]
    #[arg(long, value_name = "DIR")]
    credentials: Option<PathBuf>,
}

impl CredentialsOptions {
    fn open(&self) -> Result<Credentials> {
        Ok(match &self.credentials {
            Some(directory) => Credentials::new(path::absolute(directory)?),
            None => Credentials::of_state(&state::directory(self.state.as_deref())?),
        })
    }

    /// The options that lead a coordinator to the same place.
    fn options(&self) -> String {
        let given = [("state", &self.state), ("credentials", &self.credentials)].into_iter();
        let option = |(name, path): (&str, &Option<PathBuf>)| {
            Some(format!(" --{name} {}", shlex::try_quote(&path.as_ref()?.to_string_lossy()).ok()?))
        };
        given.filter_map(option).collect()
    }
}

pub fn setup(SetupCommand { host, home }: SetupCommand) -> Result<Ending, Error> {
    let credentials = home.open().map_err(Error::Usage)?;
    let is_first = credentials.set_up(&host).map_err(Error::Usage)?;
    let directory = credentials.directory().display();
    let name = host.first().map_or("localhost", |name| name.trim_matches(['[', ']']));
    let (name, any) = match name.contains(':') {
        true => (format!("[{name}]"), "[::]"),
        false => (name.to_owned(), "0.0.0.0"),
    };
    let farm = format!("--farm https://{name}:{USUAL_PORT} --ca ca.pem");
    output::finish(&match is_first {
        true => format!(
            "Made a certificate and three tokens in {directory}.\n\
             Give workers ca.pem and work.token, users ca.pem and submit.token, and monitors \
             read.token.\n\n  \
             perfsect coordinator --listen https://{any}:{USUAL_PORT}{}\n  \
             perfsect worker {farm} --token-file work.token\n  \
             perfsect demo {farm} --token-file submit.token\n",
            home.options()
        ),
        false => format!(
            "Made a new certificate in {directory}; restart the coordinator to use it.\n\
             ca.pem and the tokens are unchanged.\n"
        ),
    })
}

pub fn token(command: TokenCommand) -> Result<Ending, Error> {
    let change = || match command {
        TokenCommand::Add { name, role, out, home } => {
            home.open()?.add_token(&name, role, |token| deliver(token, out)).map(|()| String::new())
        }
        TokenCommand::List { json, home } => Ok(list(&home.open()?.grants()?, json)),
        TokenCommand::Revoke { name, home } => {
            home.open()?.revoke_token(&name).map(|()| format!("Revoked {name}.\n"))
        }
    };
    output::finish(&change().map_err(Error::Usage)?)
}

fn deliver(token: &Token, out: Option<PathBuf>) -> Result<()> {
    let line = format!("{}\n", token.reveal());
    let Some(out) = out else {
        return io::stdout().write_all(line.as_bytes()).context("cannot print the token");
    };
    let file = File::options().write(true).create_new(true).mode(0o600).open(&out);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .with_context(|| format!("cannot write --out {}", out.display()))
}

fn list(grants: &[Grant], json: bool) -> String {
    let added = |grant: &Grant| humantime::format_rfc3339_seconds(grant.added).to_string();
    if json {
        let row =
            |g: &Grant| serde_json::json!({"name": g.name, "role": g.role, "added": added(g)});
        return output::json(&Vec::from_iter(grants.iter().map(row)));
    }
    let width = grants.iter().map(|grant| grant.name.len()).max().unwrap_or(0);
    let row = |g: &Grant| format!("{:width$}  {:6}  added {}\n", g.name, g.role, added(g));
    grants.iter().map(row).collect()
}
