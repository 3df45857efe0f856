//! The address guard: a URL's host becomes a list of approved addresses, or a refusal.

use std::net::IpAddr;

use super::Addresses;
use super::dns::Resolver;
use crate::domain::address::{AddressRules, Owner, Verdict};
use crate::domain::target::{Host, Target};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// The rules forbid one of the host's addresses, or this form of URL.
    #[error("{0}")]
    Blocked(String),
    /// The resolver says that the name has no address.
    #[error("{0}")]
    Gone(String),
    /// The resolver timed out or failed, which says nothing about the name.
    #[error("{0}")]
    Unanswered(String),
    /// We could not ask, for want of file descriptors or the like.
    #[error("{0}")]
    Local(String),
}

pub struct Guard {
    rules: AddressRules,
    resolver: Resolver,
}

impl Guard {
    pub fn new(rules: AddressRules, resolver: Resolver) -> Guard {
        Guard { rules, resolver }
    }

    pub async fn approve(
        &self,
        target: &Target,
        owner: Owner,
        https_domain_only: bool,
    ) -> Result<Addresses, Refusal> {
        let must_be_opened = https_domain_only && !target.is_https_domain();
        if must_be_opened && self.rules.opened(owner).is_empty() {
            return Err(url_rule(owner));
        }
        let addresses = self.resolver.addresses(target.host()).await?;
        for &address in addresses.iter() {
            match (self.rules.judge(address, owner), target.host()) {
                (Verdict::Blocked(block), Host::Name(name)) => {
                    let message = format!("{name} resolves to a blocked address: {block}");
                    return Err(Refusal::Blocked(message));
                }
                (Verdict::Blocked(block), Host::Literal(_)) => {
                    return Err(Refusal::Blocked(block.to_string()));
                }
                (Verdict::Public, _) if must_be_opened => return Err(url_rule(owner)),
                (Verdict::Public | Verdict::Opened, _) => {}
            }
        }
        Ok(addresses)
    }

    pub fn recheck(&self, addresses: &[IpAddr], owner: Owner) -> Result<(), Refusal> {
        addresses
            .iter()
            .try_for_each(|&address| match self.rules.judge(address, owner) {
                Verdict::Blocked(block) => Err(Refusal::Blocked(block.to_string())),
                Verdict::Public | Verdict::Opened => Ok(()),
            })
    }
}

fn url_rule(owner: Owner) -> Refusal {
    Refusal::Blocked(format!(
        "a hadi endpoint needs https, port 443 and a domain name; use such a URL, or open its \
         address with the setting {}",
        owner.setting()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Approving an address literal sends nothing, so this can judge public ones.
    #[test]
    fn only_an_opened_address_is_free_of_the_hadi_url_rule() {
        actix_rt::System::new().block_on(async {
            let rules = AddressRules {
                allow: vec!["127.0.0.1/32".parse().unwrap()],
                ..AddressRules::default()
            };
            let unused_nameserver = ([127, 0, 0, 1], 0).into();
            let guard = Guard::new(rules, Resolver::new(&[unused_nameserver]).unwrap());
            let opened = Target::parse("http://127.0.0.1:8080/").unwrap();
            let public = Target::parse("https://203.0.113.7/").unwrap();

            assert!(guard.approve(&opened, Owner::Operator, true).await.is_ok());
            assert!(guard.approve(&public, Owner::Operator, false).await.is_ok());
            for (target, owner) in [(&public, Owner::Operator), (&opened, Owner::Tenant)] {
                let refusal = guard.approve(target, owner, true).await.unwrap_err();
                assert!(refusal.to_string().contains("port 443"), "{refusal}");
            }
        });
    }
}
