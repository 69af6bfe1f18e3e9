//! Downloads. They go through the proxy that `HTTPS_PROXY` and its like name.

use std::{
    env,
    fs::File,
    io::{Read, Seek, Write},
    path::Path,
    sync::LazyLock,
    thread,
    time::Duration,
};

use ring::digest::{Context, SHA256};
use ureq::{
    Agent, Body,
    http::{Response, StatusCode, Uri},
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::Error;

const TIME_TO_ANSWER: Duration = Duration::from_secs(60);
const TIME_TO_DOWNLOAD: Duration = Duration::from_secs(30 * 60);
/// Before each further attempt at a request that failed.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(2)];
/// Rust's manifests have 1 MB, and its largest archives 100 MB.
const LARGEST_TEXT: u64 = 32 << 20;
const LARGEST_ARCHIVE: u64 = 4 << 30;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let config = Agent::config_builder().tls_config(tls()).http_status_as_error(false);
    let config =
        config.timeout_connect(Some(TIME_TO_ANSWER)).timeout_recv_response(Some(TIME_TO_ANSWER));
    let config = config.timeout_recv_body(Some(TIME_TO_DOWNLOAD));
    config.user_agent(format!("perfsect/{}", perfsect_proto::VERSION)).build().into()
});

/// It trusts the system's authorities.
pub fn tls() -> TlsConfig {
    let authorities = rustls_native_certs::load_native_certs().certs;
    let authorities = authorities.iter().map(|der| Certificate::from_der(der).to_owned());
    let tls = TlsConfig::builder().root_certs(RootCerts::from(authorities));
    tls.unversioned_rustls_crypto_provider(perfsect_proto::cryptography()).build()
}

/// A server that a variable may replace by a mirror.
pub struct Server {
    pub variable: &'static str,
    pub usual: &'static str,
}

impl Server {
    fn url(&self, path: &str) -> String {
        let base = env::var(self.variable).ok().filter(|base| !base.is_empty());
        format!("{}/{path}", base.as_deref().unwrap_or(self.usual).trim_end_matches('/'))
    }

    /// A mirror's URL may hold a password, so only its host is named.
    fn unreachable(&self, why: impl std::fmt::Display) -> Error {
        let url = self.url("").parse::<Uri>().ok();
        let host = url.as_ref().and_then(Uri::host).unwrap_or("the server");
        Error::Unreachable(format!(
            "cannot download from {host}: {why}; check the network, HTTPS_PROXY and {}",
            self.variable
        ))
    }

    /// None if there is no such file.
    fn get(&self, path: &str) -> Result<Option<Body>, Error> {
        self.body(|| AGENT.get(self.url(path)).call())
    }

    fn body(
        &self,
        ask: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Option<Body>, Error> {
        let mut answer = ask();
        for pause in PAUSES {
            if !answer.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
                thread::sleep(pause);
                answer = ask();
            }
        }
        let response = answer.map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                self.unreachable("its URL is not valid")
            }
            error => self.unreachable(error),
        })?;
        match response.status() {
            status if status.is_success() => Ok(Some(response.into_body())),
            StatusCode::NOT_FOUND => Ok(None),
            status
                if status == StatusCode::TOO_MANY_REQUESTS
                    || response
                        .headers()
                        .get("x-ratelimit-remaining")
                        .is_some_and(|left| left == "0") =>
            {
                Err(Error::Unreachable(format!(
                    "the server has had too many requests from this host; try again in an hour, or set {} to a mirror",
                    self.variable
                )))
            }
            status => Err(self.unreachable(format!("it answered {status}"))),
        }
    }

    pub fn has(&self, path: &str) -> Result<bool, Error> {
        Ok(self.body(|| AGENT.head(self.url(path)).call())?.is_some())
    }

    pub fn text(&self, path: &str) -> Result<Option<String>, Error> {
        let read = |mut body: Body| body.with_config().limit(LARGEST_TEXT).read_to_string();
        self.get(path)?.map(read).transpose().map_err(|error| self.unreachable(error))
    }

    /// The digest that is published beside a file.
    pub fn digest_of(&self, path: &str) -> Result<Option<String>, Error> {
        let text = self.text(&format!("{path}.sha256"))?;
        Ok(text.map(|text| text.split_whitespace().next().unwrap_or_default().to_owned()))
    }

    /// A nameless file in `directory`, whose contents have the SHA-256 that is given.
    pub fn download(
        &self,
        path: &str,
        sha256: Option<&str>,
        directory: &Path,
    ) -> Result<Option<File>, Error> {
        let Some(body) = self.get(path)? else { return Ok(None) };
        let mut body = body.into_with_config().limit(LARGEST_ARCHIVE).reader();
        let (mut file, mut hash) = (tempfile::tempfile_in(directory)?, Context::new(&SHA256));
        let mut buffer = vec![0; 1 << 16];
        while let read @ 1.. = body.read(&mut buffer).map_err(|error| self.unreachable(error))? {
            hash.update(&buffer[..read]);
            file.write_all(&buffer[..read])?;
        }
        sha256.map_or(Ok(()), |expected| self.check(path, hash, expected))?;
        file.rewind()?;
        Ok(Some(file))
    }

    /// A text that has the digest which is published beside it.
    pub fn checked_text(&self, path: &str) -> Result<Option<String>, Error> {
        let Some(expected) = self.digest_of(path)? else { return Ok(None) };
        let Some(text) = self.text(path)? else { return Ok(None) };
        let mut hash = Context::new(&SHA256);
        hash.update(text.as_bytes());
        self.check(path, hash, &expected).map(|()| Some(text))
    }

    fn check(&self, path: &str, hash: Context, expected: &str) -> Result<(), Error> {
        let actual = hex::encode(hash.finish());
        match actual.eq_ignore_ascii_case(expected) {
            true => Ok(()),
            false => Err(Error::Damaged(format!(
                "{path} has the SHA-256 {actual}, and not the one that is published for it; try \
                 again, or check {}",
                self.variable
            ))),
        }
    }
}
