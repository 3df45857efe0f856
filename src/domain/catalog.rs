//! Event names: their form, the built-in ones, and patterns over them.

use serde::Serialize;
use utoipa::ToSchema;

use super::error::{Result, invalid};
use super::text::quoted;

pub const ENDPOINT_DISABLED: &str = "webhook.endpoint_disabled";
pub const DEAD_LETTERED: &str = "webhook.delivery_dead_lettered";
pub const TEST: &str = "webhook.test";

const MAX_NAME: usize = 128;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EventType {
    pub name: String,
    pub description: String,
}

pub fn check_name(field: &str, name: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    if name.len() <= MAX_NAME && name.split('.').all(is_word) {
        return Ok(());
    }
    let rule = format!("use up to {MAX_NAME} letters, digits and _, with dots between the words");
    Err(invalid(
        field,
        format!("{} is not an event name; {rule}", quoted(name)),
    ))
}

/// Whether Outhook raises this event about itself.
pub fn is_operational(name: &str) -> bool {
    name == ENDPOINT_DISABLED || name == DEAD_LETTERED
}

/// A tenant's key must not be able to forge an alert for the operator.
pub fn check_publishable(name: &str, tenant: Option<&str>) -> Result<()> {
    if tenant.is_some() && is_operational(name) {
        return Err(invalid(
            "event",
            format!("{name} is Outhook's own and has no tenant; use another name"),
        ));
    }
    Ok(())
}

/// Whether an entry of an endpoint's `events` takes in this name.
pub fn pattern_matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some("") => !is_operational(name),
        Some(prefix) => prefix.ends_with('.') && name.starts_with(prefix),
        None => pattern == name,
    }
}

/// Every pattern that takes in this name.
pub fn patterns_for(name: &str) -> impl Iterator<Item = String> {
    let groups = name
        .match_indices('.')
        .map(|(dot, _)| format!("{}*", &name[..=dot]));
    let everything = (!is_operational(name)).then(|| "*".to_owned());
    groups.chain(everything).chain([name.to_owned()])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Whost,
    Hadi,
}

impl Builtin {
    pub const ALL: [Builtin; 2] = [Builtin::Whost, Builtin::Hadi];

    pub fn name(self) -> &'static str {
        match self {
            Builtin::Whost => "whost",
            Builtin::Hadi => "hadi",
        }
    }
}

/// Names and descriptions of the chosen sets, and of Outhook's own events.
pub fn builtin_types(sets: &[Builtin]) -> Vec<(&'static str, &'static str)> {
    let chosen = sets.iter().flat_map(|set| match set {
        Builtin::Whost => WHOST,
        Builtin::Hadi => HADI,
    });
    chosen.chain(OPERATIONAL).copied().collect()
}

#[rustfmt::skip]
const WHOST: &[(&str, &str)] = &[
    ("account.created", "A hosting account was created."),
    ("account.suspended", "An account was suspended."),
    ("account.unsuspended", "An account's suspension was lifted."),
    ("account.terminated", "An account was deleted permanently."),
    ("account.package_changed", "An account moved to another package."),
    ("account.password_changed", "A password was changed or reset. For the admin's own, username is null."),
    ("domain.added", "An addon domain was added."),
    ("domain.removed", "An addon domain was removed."),
    ("ssl.issued", "A domain got its first certificate. Not sent for a new account's automatic certificate or for bulk issuance."),
    ("ssl.renewed", "A certificate was requested again. Not sent when certbot renews one by itself."),
    ("ssl.failed", "The server failed to issue a requested certificate. In bulk, sent once for each domain."),
    ("backup.completed", "A manual or scheduled backup finished. If its upload failed, extra.remote_upload_error says why."),
    ("backup.failed", "A backup ended without an archive."),
    ("database.created", "A database was created."),
    ("database.deleted", "A database was deleted."),
    ("email.created", "An email account was created."),
    ("email.deleted", "An email account was deleted."),
    ("ftp.created", "An FTP account was created."),
    ("ftp.deleted", "An FTP account was deleted."),
    ("dns.record_added", "A DNS record was added."),
    ("dns.record_updated", "A DNS record was changed."),
    ("dns.record_deleted", "A DNS record was deleted."),
    ("plan.created", "A hosting plan was created."),
    ("plan.updated", "A hosting plan was changed."),
    ("plan.deleted", "A hosting plan was deleted."),
];

const HADI: &[(&str, &str)] = &[
    ("grant.created", "Access was granted."),
    ("grant.revoked", "A grant was withdrawn."),
];

const OPERATIONAL: &[(&str, &str)] = &[
    (
        ENDPOINT_DISABLED,
        "Outhook disabled an endpoint that is gone or keeps failing.",
    ),
    (
        DEAD_LETTERED,
        "Outhook gave up on deliveries. At most once a minute for each endpoint.",
    ),
];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn the_index_and_the_matcher_agree(
            name in r"[ab]{1,2}(\.[ab]){0,2}|webhook\.endpoint_disabled",
            pattern in r"([ab]{1,2}\.|webhook\.){0,2}[ab*]",
        ) {
            let indexed = patterns_for(&name).any(|candidate| candidate == pattern);
            prop_assert_eq!(indexed, pattern_matches(&pattern, &name));
        }
    }
}
