//! The API's times and ids.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::text;

/// Asserts the form `2026-05-23T10:00:00.418204+00:00` and gives the time.
#[track_caller]
pub fn time(value: &Value) -> Timestamp {
    let written = text(value);
    let form = written.replace(|c: char| c.is_ascii_digit(), "0");
    assert_eq!(form, "0000-00-00T00:00:00.000000+00:00", "{written}");
    assert!(written.ends_with("+00:00"), "{written}");
    written.parse().unwrap()
}

pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

/// Asserts a prefix such as `evt_` and 32 lower-case hex digits.
#[track_caller]
pub fn assert_id(prefix: &str, id: &str) {
    let is_hex = |digits: &str| digits.bytes().all(|b| b"0123456789abcdef".contains(&b));
    let digits = id.strip_prefix(prefix).unwrap_or_default();
    assert!(
        digits.len() == 32 && is_hex(digits),
        "{id} is no {prefix} id"
    );
}

/// An object's keys, in order.
#[track_caller]
pub fn keys(object: &Value) -> Vec<&str> {
    let members = object.as_object().unwrap();
    members.keys().map(String::as_str).collect()
}
