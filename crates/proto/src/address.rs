//! Where a farm listens. Whoever gets in can run commands, so there is no address at which a token
//! would cross a network in the clear.

use std::{
    fmt, io,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use rustls::pki_types::ServerName;
use tonic::transport::Uri;

use crate::Socket;

#[derive(Clone, Debug)]
pub enum Address {
    Unix(Socket),
    Tcp(Tcp),
}

/// Either has TLS, or is on loopback.
#[derive(Clone, Debug)]
pub struct Tcp {
    /// An IPv6 address is in brackets.
    host: String,
    port: u16,
    has_tls: bool,
}

impl Tcp {
    pub fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn has_tls(&self) -> bool {
        self.has_tls
    }

    pub fn with_port(&self, port: u16) -> Self {
        Self { port, ..self.clone() }
    }

    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((self.host(), self.port)).await?;
        // A resolver may give anything for `localhost`.
        Ok(found.filter(|address| self.has_tls || address.ip().is_loopback()).collect())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "expected unix:PATH, https://HOST:PORT or http://LOOPBACK:PORT";
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            return Ok(Self::Unix(Socket::new(path.into())));
        }
        let uri: Uri = text.parse().map_err(|_| EXPECTED)?;
        let (Some(scheme @ ("http" | "https")), Some(host), Some(port), "/", None) =
            (uri.scheme_str(), uri.host(), uri.port_u16(), uri.path(), uri.query())
        else {
            return Err(EXPECTED);
        };
        let tcp = Tcp { host: host.to_owned(), port, has_tls: scheme == "https" };
        let is_loopback =
            host == "localhost" || tcp.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_host = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']').is_some_and(|ip| ip.parse::<Ipv6Addr>().is_ok()),
            None => ServerName::try_from(host).is_ok(),
        };
        // A `Uri` passes over a fragment, and over what stands between a host and its port.
        let is_whole = text.trim_end_matches('/').eq_ignore_ascii_case(&tcp.to_string());
        if text.contains('@') {
            Err("an address holds no secret; give the token with --token-file")
        } else if !is_host || !is_whole {
            Err(EXPECTED)
        } else if !tcp.has_tls && !is_loopback {
            Err("http:// would send tokens in the clear, so it is only for loopback; use \
                 https://, for which `perfsect setup` makes a certificate")
        } else {
            Ok(Self::Tcp(tcp))
        }
    }
}

impl fmt::Display for Tcp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.has_tls { "https" } else { "http" };
        write!(f, "{scheme}://{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(socket) => write!(f, "unix:{}", socket.path().display()),
            Self::Tcp(tcp) => tcp.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use perfsect_testing::{damaged, seeded};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn tcp_off_loopback_needs_tls() {
        for good in [
            "unix:a/b",
            "https://farm.example:7443",
            "https://[::]:0",
            "http://127.0.0.1:1",
            "http://[::1]:1",
            "http://localhost:1",
        ] {
            assert_eq!(good.parse::<Address>().unwrap().to_string(), good);
        }
        for (bad, why) in [
            ("http://0.0.0.0:1", "only for loopback"),
            ("http://[::]:1", "only for loopback"),
            ("http://127.0.0.1.example:1", "only for loopback"),
            ("https://me:secret@farm.example:1", "--token-file"),
            ("https://farm.example", "HOST:PORT"),
            ("https://farm.example:70000", "HOST:PORT"),
            ("https://farm.example:1/path", "HOST:PORT"),
            ("https://farm.example:7#443", "HOST:PORT"),
            ("http://[::1]0:1", "HOST:PORT"),
            ("https://a,b:1", "HOST:PORT"),
            ("https://:1", "HOST:PORT"),
            ("farm.example:1", "HOST:PORT"),
            ("unix:", "unix:PATH"),
        ] {
            assert!(bad.parse::<Address>().unwrap_err().contains(why), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn no_part_of_a_damaged_address_is_passed_over(
            text in prop_oneof![damaged("https://farm.example:7443"), damaged("http://[::1]:80")],
        ) {
            if let Ok(Address::Tcp(tcp)) = text.parse() {
                prop_assert_eq!(tcp.to_string(), text.trim_end_matches('/'));
                prop_assert!(ServerName::try_from(tcp.host()).is_ok());
                prop_assert!(tcp.has_tls() || tcp.host().parse::<IpAddr>()?.is_loopback());
            }
        }
    }
}
