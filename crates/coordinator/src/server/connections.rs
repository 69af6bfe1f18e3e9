//! The life of one connection: the limits on their number, its handshake, and when it is closed.

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, extract::Request};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use perfsect_model::Digest;
use perfsect_proto::limits;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::{Semaphore, watch},
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{gate::Peer, keyring::Keyring};

pub struct ConnectionServer {
    router: Router,
    http: auto::Builder<TokioExecutor>,
    places: Semaphore,
    /// For each address, its connections that have shown no valid token yet.
    unauthenticated: Mutex<HashMap<IpAddr, usize>>,
}

impl ConnectionServer {
    pub fn new(router: Router, silence: Duration) -> Self {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new());
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(silence / 4)
            .keep_alive_timeout(silence - silence / 4)
            .max_concurrent_streams(limits::STREAMS);
        let places = Semaphore::new(limits::CONNECTIONS);
        Self { router, http, places, unauthenticated: Mutex::default() }
    }

    pub async fn receive(
        self: Arc<Self>,
        stream: TcpStream,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        keyring: Arc<Keyring>,
    ) {
        let (Ok(_place), Some(pending)) =
            (self.places.try_acquire(), Unauthenticated::enter(&self, address.ip()))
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
            () = until_unauthorised(pending, seen, &keyring) => {}
        }
    }

    pub async fn converse(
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
async fn until_unauthorised(
    pending: Unauthenticated<'_>,
    mut shown: watch::Receiver<HashSet<Digest>>,
    keyring: &Keyring,
) {
    let mut grants = keyring.changes();
    if tokio::time::timeout(limits::TIME_TO_SHOW_TOKEN, shown.changed()).await.is_err() {
        return;
    }
    drop(pending);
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
struct Unauthenticated<'a> {
    server: &'a ConnectionServer,
    address: IpAddr,
}

impl<'a> Unauthenticated<'a> {
    fn enter(server: &'a ConnectionServer, address: IpAddr) -> Option<Self> {
        let mut unauthenticated = server.unauthenticated.lock().expect("no panic under this lock");
        let count = unauthenticated.entry(address).or_default();
        (*count < limits::UNAUTHENTICATED).then(|| {
            *count += 1;
            Self { server, address }
        })
    }
}

impl Drop for Unauthenticated<'_> {
    fn drop(&mut self) {
        let mut unauthenticated =
            self.server.unauthenticated.lock().expect("no panic under this lock");
        match unauthenticated.get_mut(&self.address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = unauthenticated.remove(&self.address),
        }
    }
}
