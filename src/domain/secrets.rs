//! An endpoint's signing secrets, in versions.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};

use super::error::{Result, invalid};
use super::ids::random_token;
use super::profile::Profile;
use super::time::Micros;

/// Newest last. Empty where the server's keys sign.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets(Vec<Version>);

#[derive(Clone, Serialize, Deserialize)]
struct Version {
    number: i64,
    text: String,
    /// Once replaced: when its overlap with the next one ends.
    signs_until: Option<Micros>,
}

impl Secrets {
    pub fn current(&self) -> Option<&str> {
        self.0.last().map(|version| version.text.as_str())
    }

    pub fn current_version(&self) -> i64 {
        self.0.last().map_or(0, |version| version.number)
    }

    /// Makes `text` the current secret; no earlier one signs after `overlap_ends`.
    pub fn rotate(&mut self, text: String, overlap_ends: Micros) {
        let number = self.current_version() + 1;
        for replaced in &mut self.0 {
            let until = replaced.signs_until.unwrap_or(overlap_ends);
            replaced.signs_until = Some(until.min(overlap_ends));
        }
        self.0.reserve_exact(1);
        self.0.push(Version {
            number,
            text,
            signs_until: None,
        });
    }

    /// The secret that a delivery started under.
    pub fn bound(&self, number: i64) -> Option<&str> {
        let version = self.0.iter().find(|version| version.number == number);
        version
            .map(|version| version.text.as_str())
            .or(self.current())
    }

    /// The current secret, those in their overlap, and the delivery's own; newest first.
    pub fn overlapping(&self, number: i64, now: Micros) -> Vec<&str> {
        let signs = |version: &&Version| {
            version.number == number || version.signs_until.is_none_or(|until| until > now)
        };
        self.0
            .iter()
            .rev()
            .filter(signs)
            .map(|version| version.text.as_str())
            .collect()
    }

    /// The earliest end of an overlap among the replaced versions.
    pub fn first_retirement(&self) -> Option<Micros> {
        self.0
            .iter()
            .filter_map(|version| version.signs_until)
            .min()
    }

    /// Drops the versions whose overlap ended before `time`, but for those `in_use`.
    pub fn erase_retired(&mut self, time: Micros, in_use: &[i64]) -> bool {
        let before = self.0.len();
        self.0.retain(|version| {
            in_use.contains(&version.number) || version.signs_until.is_none_or(|end| end >= time)
        });
        self.0.len() < before
    }
}

/// Checks a given secret against the profile, or makes one.
pub fn given_or_new(profile: Profile, given: Option<&str>) -> Result<Option<String>> {
    let given = given.filter(|text| !text.is_empty());
    if given.is_some_and(is_masked) {
        return Err(invalid(
            "secret",
            "is a masked copy; give a real secret, or leave it out",
        ));
    }
    match (profile, given) {
        (Profile::Whost, None) => Ok(Some(random_token())),
        (Profile::Whost, Some(text)) => {
            if (16..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic()) {
                return Ok(Some(text.to_owned()));
            }
            let rule = "must be 16 to 128 printable ASCII characters without white space";
            Err(invalid(
                "secret",
                format!("{rule}; leave it out to have one made"),
            ))
        }
        (Profile::Standard, None) => Ok(Some(format!(
            "whsec_{}",
            BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
        ))),
        (Profile::Standard, Some(text)) => match standard_key(text) {
            Ok(_) => Ok(Some(text.to_owned())),
            Err(cause) => Err(invalid(
                "secret",
                format!("{cause}; leave it out to have one made"),
            )),
        },
        (_, None) => Ok(None),
        (_, Some(_)) => Err(invalid(
            "secret",
            format!(
                "the {} profile signs with the server's keys; leave it out",
                profile.name()
            ),
        )),
    }
}

/// The HMAC key inside a Standard Webhooks secret. The error never quotes the secret.
pub fn standard_key(secret: &str) -> Result<Vec<u8>, String> {
    let refuse = |cause: &str| {
        format!("a standard secret is whsec_ and the base64 of 24 to 64 bytes, but {cause}")
    };
    let encoded = secret
        .strip_prefix("whsec_")
        .ok_or_else(|| refuse("this one does not start with whsec_"))?;
    // The official libraries take a secret with or without its padding.
    let key = BASE64_STANDARD_NO_PAD
        .decode(encoded.trim_end_matches('='))
        .map_err(|_| refuse("what follows whsec_ is not base64"))?;
    if !(24..=64).contains(&key.len()) {
        return Err(refuse(&format!("this one holds {} bytes", key.len())));
    }
    Ok(key)
}

/// Secrets are ASCII and at least 16 characters long.
pub fn masked(secret: &str) -> String {
    let hidden = secret.len().saturating_sub(4);
    "*".repeat(hidden) + &secret[hidden..]
}

pub fn is_masked(text: &str) -> bool {
    text.is_ascii() && text.len() >= 16 && masked(text) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standard_secret_holds_24_to_64_bytes() {
        let secret = |length| format!("whsec_{}", BASE64_STANDARD.encode(vec![7; length]));
        assert_eq!(standard_key(&secret(24)), Ok(vec![7; 24]));
        assert_eq!(standard_key(&secret(64)), Ok(vec![7; 64]));
        assert_eq!(
            standard_key(secret(32).trim_end_matches('=')),
            Ok(vec![7; 32])
        );
        for (secret, cause) in [
            (secret(23).as_str(), "23 bytes"),
            (secret(65).as_str(), "65 bytes"),
            ("whsec_not base64", "not base64"),
            ("a-plain-secret-of-some-length", "does not start with"),
        ] {
            assert!(standard_key(secret).unwrap_err().contains(cause), "{cause}");
        }
    }
}
