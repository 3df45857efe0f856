//! Everything that leaves the server: lookups, the address guard, and the POST itself.

mod connection;
mod dial;
mod dns;
mod guard;
mod line;
mod tls;
mod wire;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

pub use guard::Refusal;
pub use line::{Exchange, Line, LocalFault};

use crate::domain::address::{AddressRules, Owner};
use crate::domain::target::Target;
use dial::Dialer;
use dns::Resolver;
use guard::Guard;

/// A host's addresses, in the order in which they are tried.
pub type Addresses = Arc<[IpAddr]>;

pub struct OutboundSettings {
    pub rules: AddressRules,
    /// Empty means the system's.
    pub nameservers: Vec<SocketAddr>,
    pub ca_file: Option<PathBuf>,
    pub proxy_url: Option<String>,
}

/// The way out, shared by all threads.
pub struct Outbound {
    guard: Guard,
    dialer: Arc<Dialer>,
}

impl Outbound {
    /// Lookups run on the runtime that calls this, so it must last as long as the server.
    pub fn new(settings: OutboundSettings) -> anyhow::Result<Outbound> {
        let resolver = Resolver::new(&settings.nameservers)?;
        let tls = tls::Tls::new(settings.ca_file.as_deref())?;
        let dialer = Dialer::new(tls, resolver.clone(), settings.proxy_url.as_deref())?;
        Ok(Outbound {
            guard: Guard::new(settings.rules, resolver),
            dialer: Arc::new(dialer),
        })
    }

    /// The target's addresses, if every one of them may be used. `https_domain_only` adds HADİ's
    /// URL rule, which opened addresses are free of.
    pub async fn approve(
        &self,
        target: &Target,
        owner: Owner,
        https_domain_only: bool,
    ) -> Result<Addresses, Refusal> {
        self.guard.approve(target, owner, https_domain_only).await
    }

    /// Checks addresses that were approved earlier against today's rules.
    pub fn recheck(&self, addresses: &[IpAddr], owner: Owner) -> Result<(), Refusal> {
        self.guard.recheck(addresses, owner)
    }

    /// A line to approved addresses. It connects at its first post.
    pub fn line(&self, target: &Arc<Target>, addresses: &Addresses) -> Line {
        Line::new(self.dialer.clone(), target.clone(), addresses.clone())
    }
}

/// Whether this machine ran out of descriptors or memory, which is no receiver's fault.
fn is_exhaustion(error: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    const ENOBUFS: i32 = if cfg!(target_os = "linux") { 105 } else { 55 };
    error.kind() == io::ErrorKind::OutOfMemory
        || matches!(error.raw_os_error(), Some(ENFILE | EMFILE | ENOBUFS))
}
