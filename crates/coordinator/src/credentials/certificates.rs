//! A farm's own certificate authority, and the certificate that its coordinator shows.

use std::{
    fs, io,
    net::IpAddr,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use perfsect_model::Digest;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, DnsName, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use super::{Credentials, PRIVATE, PUBLIC};

const AUTHORITY: &str = "ca.pem";
const AUTHORITY_KEY: &str = "ca.key";
const CERTIFICATE: &str = "server.pem";
const KEY: &str = "server.key";

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a certificate for these hosts and for loopback would say.
pub fn request(hosts: &[String]) -> Result<CertificateParams> {
    let mut names = vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "::1".to_owned()];
    for host in hosts {
        let name = host.trim_matches(['[', ']']);
        ensure!(
            name.parse::<IpAddr>().is_ok() || DnsName::try_from(name).is_ok(),
            "--host {host:?} is neither a host name nor an IP address; give no scheme or port"
        );
        if !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    let mut request = CertificateParams::new(names)?;
    request.distinguished_name.push(DnType::CommonName, "perfsect coordinator");
    request.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    request.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    request.use_authority_key_identifier_extension = true;
    request.not_after = (SystemTime::now() + 10 * YEAR).into();
    Ok(request)
}

/// Its name follows from its key, so the key is all that it takes to sign again.
fn authority(key: &KeyPair) -> CertificateParams {
    let mut authority = CertificateParams::default();
    let name = format!("perfsect farm {:016x}", Digest::of(key.public_key_raw()).seed());
    authority.distinguished_name.push(DnType::CommonName, name);
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    authority.not_after = (SystemTime::now() + 30 * YEAR).into();
    authority
}

impl Credentials {
    /// Whether a file is one of the private keys of some farm's credentials.
    pub fn is_key(path: &Path) -> bool {
        [AUTHORITY_KEY, KEY].iter().any(|name| path.ends_with(name))
            && Self(path.with_file_name("")).list_path().exists()
    }

    pub(super) fn issue_certificate(&self, request: CertificateParams) -> Result<()> {
        let path = self.0.join(AUTHORITY_KEY);
        let signer = match fs::read_to_string(&path) {
            Ok(text) => KeyPair::from_pem(&text)
                .with_context(|| format!("{} is not a private key", path.display()))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                ensure!(
                    ![AUTHORITY, CERTIFICATE].iter().any(|name| self.0.join(name).exists()),
                    "{0} has a certificate but no {AUTHORITY_KEY}; put that back, or delete \
                     {AUTHORITY} and {CERTIFICATE} to start a new authority",
                    self.0.display()
                );
                let key = KeyPair::generate()?;
                self.write(AUTHORITY_KEY, &key.serialize_pem(), PRIVATE)?;
                key
            }
            Err(error) => return Err(error).context(format!("cannot read {}", path.display())),
        };
        let authority = authority(&signer);
        if !self.0.join(AUTHORITY).exists() {
            self.write(AUTHORITY, &authority.self_signed(&signer)?.pem(), PUBLIC)?;
        }
        let key = KeyPair::generate()?;
        let certificate = request.signed_by(&key, &Issuer::new(authority, signer))?;
        self.write(KEY, &key.serialize_pem(), PRIVATE)?;
        self.write(CERTIFICATE, &certificate.pem(), PUBLIC)
    }

    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor> {
        let [chain, key] = [CERTIFICATE, KEY].map(|name| self.0.join(name));
        let certificates = CertificateDer::pem_file_iter(&chain)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .with_context(|| self.missing(&chain))?;
        let private = PrivateKeyDer::from_pem_file(&key).with_context(|| self.missing(&key))?;
        let mut config = ServerConfig::builder_with_provider(perfsect_proto::cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates, private)
            .with_context(|| {
                format!("{} is not a certificate for {}", chain.display(), key.display())
            })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}
