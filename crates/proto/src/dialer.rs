//! How a client or a worker reaches its coordinator.

use std::{io, path::Path, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use rustls::{
    CertificateError, ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::{
    Address, SILENCE, Socket, Tcp, Token, VERSION, limits, release, wire::farm_client::FarmClient,
};

/// A network that drops packets would otherwise hold a caller for minutes.
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);

pub type Client = FarmClient<InterceptedService<Channel, CallHeaders>>;

/// An address, with all that it takes to get in there.
#[derive(Clone)]
pub struct Dialer {
    address: Address,
    call_headers: CallHeaders,
    tls: Option<TlsConnector>,
}

/// Puts the caller's release and token on each call.
#[derive(Clone)]
pub struct CallHeaders(Option<AsciiMetadataValue>);

impl Interceptor for CallHeaders {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let headers = request.metadata_mut();
        if !headers.contains_key(release::HEADER) {
            headers.insert(release::HEADER, AsciiMetadataValue::from_static(VERSION));
        }
        if let Some(bearer) = &self.0 {
            headers.insert("authorization", bearer.clone());
        }
        Ok(request)
    }
}

impl Dialer {
    /// For a Unix socket, which needs no token.
    pub fn local(socket: Socket) -> Self {
        Self { address: Address::Unix(socket), call_headers: CallHeaders(None), tls: None }
    }

    /// Without `ca`, a certificate must come from an authority that the system trusts.
    pub fn new(address: Address, token: Option<&Token>, ca: Option<&Path>) -> io::Result<Self> {
        let tcp = match &address {
            Address::Unix(socket) => return Ok(Self::local(socket.clone())),
            Address::Tcp(tcp) => tcp,
        };
        let token = token.ok_or_else(|| {
            io::Error::other(format!(
                "{address} needs a token; give --token-file, or set PERFSECT_TOKEN. `perfsect \
                 token add` on the coordinator's host makes one"
            ))
        })?;
        let mut bearer: AsciiMetadataValue =
            format!("Bearer {}", token.reveal()).parse().expect("a token is ASCII");
        // This keeps it out of the HTTP libraries' logs.
        bearer.set_sensitive(true);
        let tls = tcp.has_tls().then(|| tls_connector(ca)).transpose()?;
        Ok(Self { address, call_headers: CallHeaders(Some(bearer)), tls })
    }

    pub async fn connect(&self) -> io::Result<Client> {
        let client = FarmClient::new(self.open().await?);
        Ok(client.max_decoding_message_size(limits::MESSAGE_BYTES))
    }

    /// A connection for any of the coordinator's gRPC services.
    pub async fn open(&self) -> io::Result<InterceptedService<Channel, CallHeaders>> {
        let opening = async {
            let tcp = match &self.address {
                Address::Unix(socket) => {
                    return channel("http://localhost".into(), socket.connect().await?).await;
                }
                Address::Tcp(tcp) => tcp,
            };
            let Some(tls) = &self.tls else {
                check_plain(dial(tcp).await?).await?;
                return channel(tcp.to_string(), dial(tcp).await?).await;
            };
            let stream = dial(tcp).await?;
            let name = ServerName::try_from(tcp.host().to_owned()).map_err(io::Error::other)?;
            let stream = tls.connect(name, stream).await.map_err(|error| explain(error, tcp))?;
            channel(tcp.to_string(), stream).await
        };
        let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "there was no answer");
        let channel = tokio::time::timeout(TIME_TO_CONNECT, opening).await.map_err(silent)??;
        Ok(InterceptedService::new(channel, self.call_headers.clone()))
    }

    /// Why [`Self::connect`] failed, for the user.
    pub fn unreachable(&self, error: io::Error) -> io::Error {
        // Something did answer if the handshake failed.
        let is_there = error.kind() == io::ErrorKind::InvalidData;
        let hint = if is_there { "" } else { "; is its coordinator running?" };
        io::Error::new(error.kind(), format!("cannot reach the farm at {self}: {error}{hint}"))
    }
}

impl std::fmt::Display for Dialer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.address.fmt(f)
    }
}

async fn dial(tcp: &Tcp) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(&tcp.resolve().await?[..]).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// To HTTP/2, a listener that wants TLS looks like a connection that broke.
async fn check_plain(mut stream: TcpStream) -> io::Result<()> {
    const TLS_ALERT: u8 = 21;
    stream.write_all(b"HEAD /healthz HTTP/1.0\r\n\r\n").await?;
    match stream.read_u8().await {
        Ok(TLS_ALERT) => {
            Err(io::Error::new(io::ErrorKind::InvalidData, "it has TLS; use https://"))
        }
        _ => Ok(()),
    }
}

/// One stream for one channel: a coordinator that restarts has lost our leases and watches, so
/// reconnecting silently would help nobody.
async fn channel(
    origin: String,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<Channel> {
    let mut stream = Some(stream);
    let connector = tower::service_fn(move |_| {
        let stream = stream.take().map(TokioIo::new);
        async move { stream.ok_or(io::Error::other("the coordinator has gone")) }
    });
    Endpoint::from_shared(origin)
        .map_err(io::Error::other)?
        .http2_keep_alive_interval(SILENCE / 4)
        .keep_alive_timeout(SILENCE - SILENCE / 4)
        .connect_with_connector(connector)
        .await
        .map_err(io::Error::other)
}

fn tls_connector(ca: Option<&Path>) -> io::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = ca {
        let bad = |why: &dyn std::fmt::Display| {
            io::Error::other(format!(
                "cannot use --ca {}: {why}; give the ca.pem that `perfsect setup` made",
                path.display()
            ))
        };
        let read =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        roots.add_parsable_certificates(read.map_err(|error| bad(&error))?);
        if roots.is_empty() {
            return Err(bad(&"it holds no certificate"));
        }
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let mut config = ClientConfig::builder_with_provider(crate::cryptography())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

/// Adds the next step to a failed handshake.
fn explain(error: io::Error, tcp: &Tcp) -> io::Error {
    use CertificateError::*;
    let advice = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(
            NotValidForName | NotValidForNameContext { .. },
        )) => {
            format!(
                "use one of those names, or run `perfsect setup` again with --host {} too",
                tcp.host()
            )
        }
        Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => {
            "give --ca with the ca.pem of this farm's `perfsect setup`".into()
        }
        Some(rustls::Error::InvalidCertificate(_)) => {
            "check this host's clock, or renew the certificate with `perfsect setup`".into()
        }
        Some(_) => "check that the coordinator listens there with https://".into(),
        None => return error,
    };
    io::Error::new(io::ErrorKind::InvalidData, format!("{error}; {advice}"))
}
