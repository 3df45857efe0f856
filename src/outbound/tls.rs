//! The TLS client that all connections share.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::wire::Socket;
use crate::domain::target::Host;

pub struct Tls {
    connector: TlsConnector,
    has_roots: bool,
}

impl Tls {
    pub fn new(ca_file: Option<&Path>) -> anyhow::Result<Tls> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if let Some(path) = ca_file {
            add_roots(&mut roots, path)
                .with_context(|| format!("ca_file {} cannot be used", path.display()))?;
        }
        let has_roots = !roots.is_empty();
        if !has_roots {
            tracing::warn!(
                "this machine has no root certificates, so https deliveries will fail; install \
                 ca-certificates or set ca_file"
            );
        }

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Tls {
            connector: Arc::new(config).into(),
            has_roots,
        })
    }

    /// Starts TLS and validates the certificate against `host`, wherever `socket` leads.
    pub async fn secure(&self, socket: Socket, host: &Host) -> Result<Socket, String> {
        let name = match host {
            Host::Literal(address) => ServerName::from(address[0]),
            Host::Name(name) => ServerName::try_from(name.to_string())
                .map_err(|_| format!("{name} cannot be the name on a TLS certificate"))?,
        };
        match self.connector.connect(name, socket).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(format!(
                "the TLS handshake failed: {error}{}",
                self.advice(&error)
            )),
        }
    }

    fn advice(&self, error: &io::Error) -> &'static str {
        use rustls::Error::{InvalidCertificate, InvalidMessage};
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(InvalidCertificate(_)) if !self.has_roots => {
                "; this machine has no root certificates: install ca-certificates or set ca_file"
            }
            Some(InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "; the receiver must send its whole chain, and a private root belongs in ca_file"
            }
            Some(InvalidCertificate(CertificateError::Other(_))) => {
                "; the receiver needs a server certificate (not a CA's own) under a public root \
                 or one in ca_file"
            }
            Some(InvalidMessage(_)) => "; this port may speak plain http",
            _ => "",
        }
    }
}

fn add_roots(roots: &mut RootCertStore, path: &Path) -> anyhow::Result<()> {
    let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    for certificate in certificates {
        roots.add(certificate)?;
    }
    Ok(())
}
