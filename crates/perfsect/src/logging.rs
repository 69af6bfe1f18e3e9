//! The log of a long-lived process, on stderr. No token gets into it, whoever tries to write one.

use std::{
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

use perfsect_proto::Token;
use tracing_subscriber::EnvFilter;

static STARTED: OnceLock<LogFormat> = OnceLock::new();

#[derive(clap::Args, Default)]
pub struct Logging {
    /// json writes one object a line; RUST_LOG=perfsect=debug logs more
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        let filter =
            EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("perfsect=info"));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Redacted);
        match STARTED.get_or_init(|| self.log_format) {
            LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => logs.json().flatten_event(true).init(),
        }
    }
}

/// Says why the process ends, in the format of its log if it has one.
pub fn fatal(error: &str) {
    if STARTED.get() == Some(&LogFormat::Json) && tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!("{error}");
    } else {
        let _ = Redacted.write_all(format!("error: {error}\n").as_bytes());
    }
}

/// Standard error. Each write must be a whole message.
struct Redacted;

impl Write for Redacted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut message = bytes.to_vec();
        Token::redact(&mut message);
        io::stderr().write_all(&message).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
