//! Values as people read them. Templates escape whatever comes from here.

use std::borrow::Borrow;

use crate::domain::error::Error;
use crate::domain::routing::DisabledReason;
use crate::domain::time::{self, DAY, HOUR, Iso, MINUTE, SECOND};
use crate::service::EndpointView;
use crate::store::MOST_COUNTED;

/// Indenting can make deeply nested JSON a hundred times as long.
const MOST_INDENTED_BYTES: usize = 64 * 1024;

/// A refusal, with the field that it begins with spelled as forms label it.
pub fn sentence(error: &Error) -> String {
    let message = error.to_string();
    let message = match message.split_once(": ") {
        Some(("url", cause)) => format!("URL: {cause}"),
        Some((field, cause)) if !field.contains(' ') => {
            format!("{}: {cause}", field.replace('_', " "))
        }
        _ => message,
    };
    let mut characters = message.chars();
    let first = characters.next().unwrap_or_default().to_uppercase();
    format!("{first}{}.", characters.as_str().trim_end_matches('.'))
}

/// Like `2026-05-23 10:00:00`, in UTC.
pub fn exact(time: impl Borrow<Iso>) -> String {
    field_time(time).replace('T', " ")
}

/// As a `datetime-local` field holds it.
pub fn field_time(time: impl Borrow<Iso>) -> String {
    let time = time.borrow().to_string();
    time.split('.').next().unwrap_or_default().to_owned()
}

/// Like `5 min ago` or `in 2 h`.
pub fn relative(time: impl Borrow<Iso>) -> String {
    let ahead = time.borrow().0 - time::now();
    let units = [
        (2 * DAY, DAY, "days"),
        (HOUR, HOUR, "h"),
        (MINUTE, MINUTE, "min"),
        (2 * SECOND, SECOND, "s"),
    ];
    match units.into_iter().find(|(least, ..)| ahead.abs() >= *least) {
        None => "just now".into(),
        Some((_, unit, name)) if ahead > 0 => format!("in {} {name}", (ahead + unit / 2) / unit),
        Some((_, unit, name)) => format!("{} {name} ago", -ahead / unit),
    }
}

/// With a comma between thousands.
pub fn count(number: impl Borrow<i64>) -> String {
    match *number.borrow() {
        number @ ..1000 => number.to_string(),
        number => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn capped_count(number: &i64) -> String {
    count(number) + if *number >= MOST_COUNTED { "+" } else { "" }
}

pub fn counted(number: impl Borrow<i64>, one: &str, many: &str) -> String {
    let number = *number.borrow();
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

/// Only white space is added: digits, key order and escapes stay as they are sent.
pub fn indented(compact_json: &str) -> String {
    if compact_json.len() > MOST_INDENTED_BYTES {
        return compact_json.into();
    }
    let (mut text, mut depth) = (String::new(), 0);
    let (mut in_string, mut escaped, mut previous) = (false, false, ' ');
    for character in compact_json.chars() {
        if in_string {
            in_string = escaped || character != '"';
            escaped = !escaped && character == '\\';
        } else {
            let (opened, closes) = (
                matches!(previous, '[' | '{'),
                matches!(character, ']' | '}'),
            );
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || previous == ',' {
                text.push('\n');
                text.push_str(&"  ".repeat(depth));
            } else if previous == ':' {
                text.push(' ');
            }
            (in_string, previous) = (character == '"', character);
        }
        text.push(character);
    }
    text
}

pub struct Badge {
    pub label: &'static str,
    /// A CSS class.
    pub tone: &'static str,
    pub meaning: &'static str,
}

/// For a delivery's status, or an outcome of `explain`.
#[rustfmt::skip]
pub fn outcome(name: &str) -> Badge {
    let (label, tone, meaning) = match name {
        "success" => ("Success", "good", "The receiver answered with 2xx."),
        "pending" => ("Pending", "plain", "Queued, and not tried yet."),
        "failed" => ("Failed", "warn", "The last attempt failed."),
        "dead_letter" => ("Dead letter", "bad", "Given up. A retry or a replay sends it again."),
        "created_later" => ("Created later", "plain", "The endpoint did not exist yet."),
        "other_tenant" => ("Other tenant", "plain", "The endpoint and the event have different tenants."),
        "not_subscribed" => ("Not subscribed", "plain", "The endpoint was not subscribed to this event."),
        "disabled" => ("Disabled", "warn", "The endpoint was disabled. A replay sends what it missed."),
        "muted" => ("Muted", "warn", "The endpoint was muted. A replay sends what it missed."),
        _ => ("Filtered", "plain", "The data did not pass the endpoint's filter."),
    };
    Badge { label, tone, meaning }
}

#[rustfmt::skip]
pub fn state(endpoint: &EndpointView, failing_since: &Option<Iso>) -> Badge {
    let (label, tone, meaning) = match endpoint.disabled_reason {
        Some(DisabledReason::Operator) => ("Disabled", "plain", "It was switched off, and gets no events."),
        Some(DisabledReason::Gone) => ("Disabled", "bad", "The receiver answered 410 Gone, so it gets no events."),
        Some(DisabledReason::Failing) => ("Disabled", "bad", "It failed for too long, so it gets no events."),
        None if endpoint.muted_until.is_some() => ("Muted", "warn", "New events are skipped until the mute ends."),
        None if endpoint.paused => ("Paused", "warn", "Events queue up, and nothing is sent."),
        None if failing_since.is_some() => ("Failing", "bad", "Its attempts are failing."),
        None => ("Active", "good", ""),
    };
    Badge { label, tone, meaning }
}

/// Its description's first line, or else its URL without the scheme.
pub fn name(endpoint: &EndpointView) -> &str {
    let address = endpoint
        .url
        .split_once("://")
        .map_or(&*endpoint.url, |(_, rest)| rest);
    endpoint
        .description
        .trim()
        .lines()
        .next()
        .unwrap_or(address)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn indenting_agrees_with_serde_json(text in r#"[a\\"{}\[\],: é]{0,12}"#, number: i64) {
            let value = json!([{ &text: [text, number, [], {}], "b": { "c": [[null]] } }, text]);
            prop_assert_eq!(indented(&value.to_string()), format!("{value:#}"));
        }
    }

    #[test]
    fn indenting_keeps_digits() {
        let expected = "[\n  1.10,\n  18446744073709551617\n]";
        assert_eq!(indented("[1.10,18446744073709551617]"), expected);
    }

    #[test]
    fn thousands_are_set_apart() {
        assert_eq!(
            [0_i64, 999, 1000, 2_003_040].map(count),
            ["0", "999", "1,000", "2,003,040"]
        );
    }
}
