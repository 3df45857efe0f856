//! Name lookups: cached, one at a time for each name, and bounded in sockets.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, Shared, select};
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::system_conf::read_system_conf;
use hickory_resolver::{Hosts, TokioResolver};
use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Addresses, Refusal, is_exhaustion};
use crate::domain::target::Host;

const MAX_TTL: Duration = Duration::from_secs(60);
const SERVER_TIMEOUT: Duration = Duration::from_secs(4);
/// Leaves a second for another try, or another server, after one that timed out.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long addresses of one family wait for the other's: some servers never answer for AAAA.
const OTHER_FAMILY_TIMEOUT: Duration = Duration::from_secs(1);
/// A lookup asks two questions and sends each from up to three sockets: 60 descriptors in all.
const LOOKUPS_AT_ONCE: usize = 10;
const TURN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an expired entry stays, to remember that its name went unanswered.
const FORGET_AFTER: Duration = Duration::from_secs(600);

type Answer = Result<Addresses, Refusal>;
type Pending = Shared<BoxFuture<'static, Answer>>;

#[derive(Clone)]
pub struct Resolver(Arc<Inner>);

struct Inner {
    hickory: TokioResolver,
    has_nameservers: bool,
    hosts: Hosts,
    runtime: Handle,
    cache: RwLock<Cache>,
    turns: Semaphore,
    /// Names that went unanswered last time get half of the turns, and cannot starve the others.
    unanswered_turns: Semaphore,
}

struct Cache {
    entries: HashMap<Box<str>, Entry>,
    swept_at: Instant,
}

enum Entry {
    Pending(Pending),
    Known {
        answer: Answer,
        until: Instant,
        unanswered: bool,
    },
}

impl Resolver {
    pub fn new(nameservers: &[SocketAddr]) -> anyhow::Result<Resolver> {
        let config = match nameservers {
            [] => system_config(),
            given => ResolverConfig::from_name_servers(given.iter().map(nameserver).collect()),
        };
        let has_nameservers = !config.name_servers().is_empty();
        let mut builder =
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let options = builder.options_mut();
        options.timeout = SERVER_TIMEOUT;
        options.num_concurrent_reqs = 1;
        // A second cache would add its lifetime to ours.
        options.cache_size = 0;
        // hickory would still ask DNS for the family that the hosts file leaves out.
        options.use_hosts_file = ResolveHosts::Never;

        Ok(Resolver(Arc::new(Inner {
            hickory: builder.build().context("the resolver cannot be set up")?,
            has_nameservers,
            hosts: Hosts::from_system().unwrap_or_default(),
            runtime: Handle::current(),
            cache: RwLock::new(Cache {
                entries: HashMap::new(),
                swept_at: Instant::now(),
            }),
            turns: Semaphore::new(LOOKUPS_AT_ONCE),
            unanswered_turns: Semaphore::new(LOOKUPS_AT_ONCE / 2),
        })))
    }

    /// The host's addresses, IPv4 first and otherwise in the resolver's order; never none.
    pub async fn addresses(&self, host: &Host) -> Answer {
        let name = match host {
            Host::Literal(address) => return Ok(address.clone()),
            Host::Name(name) => name,
        };
        if let Some(Entry::Known { answer, until, .. }) = self.0.cache.read().entries.get(name)
            && Instant::now() < *until
        {
            return answer.clone();
        }
        self.join_lookup(name).await
    }

    fn join_lookup(&self, name: &str) -> Pending {
        let mut cache = self.0.cache.write();
        let was_unanswered = match cache.entries.get(name) {
            Some(Entry::Pending(pending)) => return pending.clone(),
            Some(Entry::Known { unanswered, .. }) => *unanswered,
            None => false,
        };
        // A task of its own, so that it ends and frees its turn even if every caller gives up.
        let (inner, owned_name) = (self.0.clone(), Box::<str>::from(name));
        let task = self.0.runtime.spawn(async move {
            let (answer, ttl) = inner.look_up(&owned_name, was_unanswered).await;
            let entry = Entry::known(answer.clone(), ttl, was_unanswered);
            inner.cache.write().store(owned_name, entry);
            answer
        });
        let interrupted = |_| Err(Refusal::Local("the lookup was interrupted".into()));
        let pending = task
            .map(move |ended| ended.unwrap_or_else(interrupted))
            .boxed()
            .shared();
        let entry = Entry::Pending(pending.clone());
        cache.entries.insert(name.into(), entry);
        pending
    }
}

impl Entry {
    fn known(answer: Answer, ttl: Duration, was_unanswered: bool) -> Entry {
        let unanswered = match answer {
            Err(Refusal::Unanswered(_)) => true,
            // A name that only missed its turn must not be sent to wait among the silent ones.
            Err(Refusal::Local(_)) => was_unanswered,
            _ => false,
        };
        Entry::Known {
            answer,
            until: Instant::now() + ttl.min(MAX_TTL),
            unanswered,
        }
    }
}

impl Cache {
    fn store(&mut self, name: Box<str>, entry: Entry) {
        let now = Instant::now();
        self.entries.insert(name, entry);
        if now > self.swept_at + MAX_TTL {
            self.swept_at = now;
            self.entries.retain(|_, entry| match entry {
                Entry::Pending(_) => true,
                Entry::Known { until, .. } => now < *until + FORGET_AFTER,
            });
        }
    }
}

impl Inner {
    /// The answer and how long it holds. A refusal is not kept, so a mended name works at once.
    async fn look_up(&self, host: &str, was_unanswered: bool) -> (Answer, Duration) {
        match self.records(host, was_unanswered).await {
            Ok(lookups) => {
                let records = lookups.iter().flat_map(Lookup::answers);
                let ttl = records.map(|record| record.ttl).min().unwrap_or(0);
                let addresses = lookups.iter().flat_map(addresses_in).collect();
                (Ok(addresses), Duration::from_secs(ttl.into()))
            }
            Err(refusal) => (Err(refusal), Duration::ZERO),
        }
    }

    async fn records(&self, host: &str, was_unanswered: bool) -> Result<Vec<Lookup>, Refusal> {
        // The trailing dot keeps the machine's search domains out of it.
        let name = Name::from_ascii(format!("{host}.")).map_err(|_| {
            Refusal::Gone(format!("{host} is not a valid host name; check the URL"))
        })?;
        let listed: Vec<Lookup> = [RecordType::A, RecordType::AAAA]
            .map(|family| Query::query(name.clone(), family))
            .iter()
            .filter_map(|query| self.hosts.lookup_static_host(query))
            .filter(has_addresses)
            .collect();
        if !listed.is_empty() {
            return Ok(listed);
        }

        let turn = async {
            let lane = match was_unanswered {
                true => Some(self.unanswered_turns.acquire().await),
                false => None,
            };
            (lane, self.turns.acquire().await)
        };
        let _turn = timeout(TURN_TIMEOUT, turn).await.map_err(|_| {
            Refusal::Local(format!("too many lookups are waiting to look up {host}"))
        })?;

        let (mut found, mut failure) = (Vec::new(), None);
        for result in self.ask_both_families(&name).await {
            match result {
                Ok(lookup) if has_addresses(&lookup) => found.push(lookup),
                Err(error) if !error.is_no_records_found() => failure = Some(error),
                Ok(_) | Err(_) => {}
            }
        }
        if found.is_empty() {
            return Err(self.refusal(host, failure));
        }
        Ok(found)
    }

    /// Asks for A and AAAA apart, since `lookup_ip` can report a time-out as "no records".
    async fn ask_both_families(&self, name: &Name) -> [Result<Lookup, NetError>; 2] {
        let deadline = Instant::now() + LOOKUP_TIMEOUT;
        let ask = |family| {
            timeout_at(deadline, self.hickory.lookup(name.clone(), family))
                .map(|result| result.unwrap_or(Err(NetError::Timeout)))
        };
        let (a, aaaa) = (pin!(ask(RecordType::A)), pin!(ask(RecordType::AAAA)));
        let (first, other, a_was_first) = match select(a, aaaa).await {
            Either::Left((first, other)) => (first, other, true),
            Either::Right((first, other)) => (first, other, false),
        };
        let patience = match &first {
            Ok(lookup) if has_addresses(lookup) => OTHER_FAMILY_TIMEOUT,
            _ => LOOKUP_TIMEOUT,
        };
        let second = timeout(patience, other).await;
        let second = second.unwrap_or(Err(NetError::Timeout));
        match a_was_first {
            true => [first, second],
            false => [second, first],
        }
    }

    /// A name is gone only when neither question failed.
    fn refusal(&self, host: &str, failure: Option<NetError>) -> Refusal {
        let Some(error) = failure else {
            return Refusal::Gone(format!(
                "{host} does not resolve; check the name and its DNS records"
            ));
        };
        let failed = format!("the DNS lookup of {host} failed");
        match error {
            NetError::Io(error) if is_exhaustion(&error) => {
                Refusal::Local(format!("{failed}: {error}"))
            }
            _ if !self.has_nameservers => Refusal::Unanswered(format!(
                "{failed}: this machine has no resolver; name one in the setting nameservers"
            )),
            NetError::Timeout => {
                Refusal::Unanswered(format!("{failed}: the resolver timed out; try again later"))
            }
            error => Refusal::Unanswered(format!(
                "{failed}: the resolver gave no answer ({error}); try again later"
            )),
        }
    }
}

fn addresses_in(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    let records = lookup.answers().iter();
    records.filter_map(|record| record.data.ip_addr())
}

fn has_addresses(lookup: &Lookup) -> bool {
    addresses_in(lookup).next().is_some()
}

fn nameserver(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    for connection in &mut server.connections {
        connection.port = address.port();
    }
    server
}

fn system_config() -> ResolverConfig {
    match read_system_conf() {
        Ok((config, _)) => config,
        Err(error) => {
            tracing::warn!(%error, "this machine has no resolver; set nameservers to reach hosts by name");
            ResolverConfig::from_name_servers(Vec::new())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_kept_for_a_minute_at_most() {
        let entry = Entry::known(Ok(Arc::new([])), Duration::from_secs(86_400), false);
        let latest = Instant::now() + Duration::from_secs(60);
        assert!(matches!(entry, Entry::Known { until, .. } if until <= latest));
    }

    #[test]
    fn only_the_resolver_moves_a_name_between_the_lanes() {
        let slow_lane_after = |refusal: fn(String) -> Refusal| {
            [false, true].map(|before| {
                let entry = Entry::known(Err(refusal(String::new())), Duration::ZERO, before);
                matches!(
                    entry,
                    Entry::Known {
                        unanswered: true,
                        ..
                    }
                )
            })
        };
        assert_eq!(slow_lane_after(Refusal::Unanswered), [true, true]);
        assert_eq!(slow_lane_after(Refusal::Gone), [false, false]);
        assert_eq!(slow_lane_after(Refusal::Local), [false, true]);
    }
}
