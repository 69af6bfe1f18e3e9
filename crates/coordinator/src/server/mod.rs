//! The coordinator's sockets and connections. Each listener serves gRPC and plain HTTP alike.

mod dashboard;
mod gate;
mod hooks;
mod keyring;
mod policy;
mod rate;
mod routes;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Router, extract::Request};
use gate::Peer;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use keyring::Keyring;
use perfsect_model::Digest;
use perfsect_proto::{Address, Socket, Tcp, limits};
pub use routes::router;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream, UnixListener},
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use crate::credentials::Credentials;

/// A whole pool comes back at once after a restart.
const BACKLOG: u32 = 4096;

/// After a failure to accept, which mostly means that the process has too many files open.
const PAUSE: Duration = Duration::from_millis(100);

/// The sockets, bound but not yet served.
pub struct Listeners {
    unix: Vec<(UnixListener, SocketFile)>,
    tcp: Vec<(TcpListener, Option<TlsAcceptor>)>,
    /// There is one if there is TCP.
    keyring: Option<Arc<Keyring>>,
    addresses: Vec<Address>,
}

/// Goes when its listener does.
struct SocketFile(Socket);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.0.path());
    }
}

impl Listeners {
    pub async fn bind(addresses: &[Address], credentials: &Credentials) -> Result<Self> {
        let mut bound =
            Self { unix: Vec::new(), tcp: Vec::new(), keyring: None, addresses: Vec::new() };
        for address in addresses {
            let added = bound.add(address, credentials).await;
            bound.addresses.push(added.with_context(|| format!("cannot listen on {address}"))?);
        }
        Ok(bound)
    }

    async fn add(&mut self, address: &Address, credentials: &Credentials) -> Result<Address> {
        let tcp = match address {
            Address::Unix(socket) => {
                self.unix.push((socket.listen().await?, SocketFile(socket.clone())));
                return Ok(address.clone());
            }
            Address::Tcp(tcp) => tcp,
        };
        if self.keyring.is_none() {
            self.keyring = Some(Arc::new(Keyring::open(credentials.clone())?));
        }
        let tls = tcp.has_tls().then(|| credentials.acceptor()).transpose()?;
        let (listeners, port) = bind_each(tcp).await?;
        self.tcp.extend(listeners.into_iter().map(|listener| (listener, tls.clone())));
        Ok(Address::Tcp(tcp.with_port(port)))
    }

    /// With the port that the system chose wherever 0 was asked for.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Accepts connections for as long as the set lives. Those that are open outlive it, so that
    /// they can deliver the farm's last events.
    pub fn serve(self, router: Router, silence: Duration) -> JoinSet<()> {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new());
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(silence / 4)
            .keep_alive_timeout(silence - silence / 4)
            .max_concurrent_streams(limits::STREAMS);
        let places = Arc::new(Semaphore::new(limits::CONNECTIONS));
        let server = Arc::new(Server { router, http, places, strangers: Mutex::default() });
        let mut accepting = JoinSet::new();
        for (listener, file) in self.unix {
            let server = server.clone();
            accepting.spawn(async move {
                let _file = file;
                loop {
                    let (stream, _) = accept(|| listener.accept()).await;
                    let server = server.clone();
                    tokio::spawn(async move { server.converse(stream, Peer::Local).await });
                }
            });
        }
        let Some(keyring) = self.keyring else { return accepting };
        for (listener, tls) in self.tcp {
            let (server, keyring) = (server.clone(), keyring.clone());
            accepting.spawn(async move {
                loop {
                    let (stream, address) = accept(|| listener.accept()).await;
                    let (tls, keyring) = (tls.clone(), keyring.clone());
                    tokio::spawn(server.clone().receive(stream, address, tls, keyring));
                }
            });
        }
        accepting.spawn(async move { keyring.follow().await });
        accepting
    }
}

/// A name may stand for several addresses, of which this host may have only some.
async fn bind_each(tcp: &Tcp) -> io::Result<(Vec<TcpListener>, u16)> {
    let (mut listeners, mut port) = (Vec::new(), None);
    let mut failure = io::Error::other("the name has no address that may be used");
    let mut seen = HashSet::new();
    for mut address in tcp.resolve().await?.into_iter().filter(|address| seen.insert(*address)) {
        address.set_port(port.unwrap_or(address.port()));
        match bind(address) {
            Ok(listener) => {
                port = Some(listener.local_addr()?.port());
                listeners.push(listener);
            }
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            Err(error) => failure = error,
        }
    }
    Ok((listeners, port.ok_or(failure)?))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn accept<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    let mut is_first = true;
    loop {
        match attempt().await {
            Ok(accepted) => return accepted,
            Err(error) if is_first => tracing::warn!("cannot accept a connection: {error}"),
            Err(_) => {}
        }
        is_first = false;
        tokio::time::sleep(PAUSE).await;
    }
}

struct Server {
    router: Router,
    http: auto::Builder<TokioExecutor>,
    places: Arc<Semaphore>,
    /// For each address, its connections that have shown no valid token yet.
    strangers: Mutex<HashMap<IpAddr, usize>>,
}

impl Server {
    async fn receive(
        self: Arc<Self>,
        stream: TcpStream,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        keyring: Arc<Keyring>,
    ) {
        let (Ok(_place), Some(stranger)) =
            (self.places.try_acquire(), Stranger::enter(&self, address.ip()))
        else {
            return tracing::debug!(from = %address, "too many connections");
        };
        let _ = stream.set_nodelay(true);
        let (shown, seen) = watch::channel(HashSet::new());
        let peer = Peer::Remote { address, keyring: keyring.clone(), shown };
        let conversation = async {
            let Some(tls) = tls else { return self.converse(stream, peer).await };
            match tls.accept(stream).await {
                Ok(stream) => self.converse(stream, peer).await,
                Err(error) => tracing::debug!(from = %address, "no TLS handshake: {error}"),
            }
        };
        tokio::select! {
            () = conversation => {}
            () = welcome(stranger, seen, &keyring) => {}
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        peer: Peer,
    ) {
        let service = self.router.clone().map_request(move |mut request: Request<_>| {
            request.extensions_mut().insert(peer.clone());
            request
        });
        let service = TowerToHyperService::new(service);
        // Boxed, because it is large and each caller would hold several copies of it.
        let served = Box::pin(self.http.serve_connection(TokioIo::new(stream), service));
        if let Err(error) = served.await {
            tracing::debug!("a connection broke: {error}");
        }
    }
}

/// Ends when a connection must be closed: it has shown no token in time, or one is now revoked.
async fn welcome(
    stranger: Stranger<'_>,
    mut shown: watch::Receiver<HashSet<Digest>>,
    keyring: &Keyring,
) {
    let mut grants = keyring.changes();
    if tokio::time::timeout(limits::TIME_TO_SHOW_TOKEN, shown.changed()).await.is_err() {
        return;
    }
    drop(stranger);
    loop {
        let valid = grants.borrow_and_update().clone().unwrap_or_default();
        if !shown.borrow_and_update().iter().all(|token| valid.contains_key(token)) {
            return tracing::info!("closing a connection whose token is no longer valid");
        }
        tokio::select! {
            _ = grants.changed() => {}
            Ok(()) = shown.changed() => {}
        }
    }
}

/// Counts against its address, so that one host without a token cannot take every place.
struct Stranger<'a> {
    server: &'a Server,
    address: IpAddr,
}

impl<'a> Stranger<'a> {
    fn enter(server: &'a Server, address: IpAddr) -> Option<Self> {
        let mut strangers = server.strangers.lock().expect("no panic under this lock");
        let count = strangers.entry(address).or_default();
        (*count < limits::STRANGERS).then(|| {
            *count += 1;
            Self { server, address }
        })
    }
}

impl Drop for Stranger<'_> {
    fn drop(&mut self) {
        let mut strangers = self.server.strangers.lock().expect("no panic under this lock");
        match strangers.get_mut(&self.address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = strangers.remove(&self.address),
        }
    }
}
