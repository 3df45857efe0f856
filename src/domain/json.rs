//! JSON that passes through without being re-encoded.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt;

use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{Error, Result, invalid};

const MAX_DEPTH: usize = 128;

/// Drops the white space between tokens. Key order, digits and escapes stay.
pub fn compact(field: &str, value: &RawValue) -> Result<Vec<u8>> {
    let mut rest = value.get().as_bytes();
    let mut compacted = Vec::with_capacity(rest.len());
    let mut depth = 0;
    while let Some(&byte) = rest.first() {
        let length = if byte == b'"' { string_length(rest) } else { 1 };
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => {
                let cause = format!("is nested more than {MAX_DEPTH} levels deep; flatten it");
                return Err(invalid(field, cause));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            compacted.extend_from_slice(&rest[..length]);
        }
        rest = &rest[length..];
    }
    Ok(compacted)
}

/// The length, with both quotes, of the valid string that `json` starts with.
fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while json[at] != b'"' {
        at += if json[at] == b'\\' { 2 } else { 1 };
    }
    at + 1
}

/// An object's members, in order and unparsed.
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((Name(name), value)) = map.next_entry()? {
                    members.push((name, value));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

/// A request's fields.
pub trait Fields: DeserializeOwned {
    /// Fields of the fetched object that may come back with it, and are ignored.
    const READ_ONLY: &[&str] = &[];
}

pub fn parse_fields<T: Fields>(json: &[u8]) -> Result<T> {
    let Members(members) = serde_json::from_slice(json)
        .map_err(|error| Error::Invalid(format!("expected a JSON object in UTF-8: {error}")))?;
    let writable = members
        .into_iter()
        .filter(|(name, _)| !T::READ_ONLY.contains(&&**name));
    read_fields(MapDeserializer::<_, serde_json::Error>::new(writable))
}

/// Deserializes with the offending field's name in the message.
pub fn read_fields<'de, T: Deserialize<'de>>(fields: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let cause = error.inner().to_string();
        // Positions count from the start of the value, which would mislead.
        let cause = cause
            .rsplit_once(" at line ")
            .map_or(&*cause, |(cause, _)| cause);
        let message = match error.path().iter().next() {
            Some(_) => format!("{}: {cause}", error.path()),
            None => cause.to_owned(),
        };
        Error::Invalid(message.chars().take(800).collect())
    })
}

/// Compact JSON that is parsed as far as paths lead into it, and each part only once: one event
/// can meet thousands of filters.
pub struct Document<'a> {
    json: &'a [u8],
    parsed: OnceCell<Box<Parsed<'a>>>,
}

enum Parsed<'a> {
    Object(HashMap<Cow<'a, str>, Document<'a>>),
    Array(Vec<Document<'a>>),
    Scalar(Option<Value>),
}

impl<'a> Document<'a> {
    pub fn new(json: &'a [u8]) -> Document<'a> {
        let parsed = OnceCell::new();
        Document { json, parsed }
    }

    fn parsed(&self) -> &Parsed<'a> {
        let part = |value: &'a RawValue| Document::new(value.get().as_bytes());
        self.parsed.get_or_init(|| {
            Box::new(match self.json.first() {
                Some(b'{') => {
                    let members = serde_json::from_slice(self.json).map(|Members(all)| all);
                    let members = members.into_iter().flatten();
                    Parsed::Object(members.map(|(name, it)| (name, part(it))).collect())
                }
                Some(b'[') => {
                    let items = serde_json::from_slice::<Vec<_>>(self.json);
                    Parsed::Array(items.into_iter().flatten().map(part).collect())
                }
                _ => Parsed::Scalar(serde_json::from_slice(self.json).ok()),
            })
        })
    }

    /// The part at a dotted path; a number steps into an array.
    pub fn at(&self, path: &str) -> Option<&Document<'a>> {
        path.split('.')
            .try_fold(self, |part, step| match part.parsed() {
                Parsed::Object(members) => members.get(step),
                Parsed::Array(items) => items.get(step.parse::<usize>().ok()?),
                Parsed::Scalar(_) => None,
            })
    }

    pub fn scalar(&self) -> Option<&Value> {
        match self.parsed() {
            Parsed::Scalar(value) => value.as_ref(),
            _ => None,
        }
    }

    /// A string reads as its text, anything else as its spelling.
    pub fn reads_as(&self, wanted: &str) -> bool {
        match self.scalar() {
            Some(Value::String(text)) => text == wanted,
            _ => self.json == wanted.as_bytes(),
        }
    }
}

/// The first `N` items of an array, and how many it has. The rest take no memory.
pub struct Leading<const N: usize> {
    pub items: Vec<Box<RawValue>>,
    pub count: usize,
}

impl<'de, const N: usize> Deserialize<'de> for Leading<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect<const N: usize>;
        impl<'de, const N: usize> Visitor<'de> for Collect<N> {
            type Value = Leading<N>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Leading<N>, A::Error> {
                let (mut items, mut count) = (Vec::new(), 0);
                while let Some(item) = list.next_element::<&RawValue>()? {
                    items.extend((count < N).then(|| item.to_owned()));
                    count += 1;
                }
                Ok(Leading { items, count })
            }
        }
        deserializer.deserialize_seq(Collect)
    }
}

/// Stored JSON, for an answer.
pub fn raw(json: Vec<u8>) -> Option<Box<RawValue>> {
    RawValue::from_string(String::from_utf8(json).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn compacted(text: &str) -> Result<String> {
        let value: &RawValue = serde_json::from_str(text).unwrap();
        compact("data", value).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[ a"\\\n\t\x00{}\[\]İ😀]{0,8}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(5, 48, 6, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn compaction_agrees_with_serde_json(value in any_json()) {
            let spaced = format!("{value:#}").replace('\n', "\r\n\t");
            prop_assert_eq!(compacted(&spaced).unwrap(), value.to_string());
        }
    }

    #[test]
    fn digits_and_escapes_stay_as_written() {
        let text = r#"{ "z": 1.10, "a": [18446744073709551617, 1E999], "s": "\u0041\/ \ud800" }"#;
        let expected = r#"{"z":1.10,"a":[18446744073709551617,1E999],"s":"\u0041\/ \ud800"}"#;
        assert_eq!(compacted(text).unwrap(), expected);
    }

    #[test]
    fn depth_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(compacted(&nested(128)).is_ok());
        assert!(
            compacted(&nested(129))
                .unwrap_err()
                .to_string()
                .contains("128")
        );
    }

    #[test]
    fn paths_lead_through_objects_and_arrays() {
        let data = json!({"a": {"b": [{"c": "x"}, 7]}}).to_string();
        let document = Document::new(data.as_bytes());
        let at = |path| document.at(path).map(|it| str::from_utf8(it.json).unwrap());
        assert_eq!(at("a.b.0.c"), Some("\"x\""));
        assert_eq!(at("a.b.1"), Some("7"));
        assert_eq!([at("a.b.2"), at("a.c"), at("a.b.1.c")], [None; 3]);
    }
}
