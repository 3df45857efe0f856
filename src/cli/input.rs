//! Parsers for the values of arguments.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

pub fn server_url(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("give an http or https URL, such as http://127.0.0.1:8470")
}

/// An id in the form that goes into a URL, where it cannot name another route.
pub fn id(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("the id is empty"),
        id => Ok(utf8_percent_encode(&id.to_ascii_lowercase(), PATH_SEGMENT).to_string()),
    }
}

/// A name from a fixed set, such as a status or a profile, in any letter case.
pub fn word(text: &str) -> Result<String, &'static str> {
    Ok(text.trim().to_ascii_lowercase())
}

/// A time, or how long ago it was: `2h`.
pub fn past_time(text: &str) -> Result<String, String> {
    time(text, true)
}

/// A time, or how long until then: `2h`.
pub fn future_time(text: &str) -> Result<String, String> {
    time(text, false)
}

fn time(text: &str, past: bool) -> Result<String, String> {
    let text = text.trim();
    // Dates go to the server as typed, so that it alone decides how they are read.
    let Ok(span) = text.to_ascii_lowercase().parse::<Span>() else {
        return match text {
            "" => Err("give a time such as 2026-05-23T10:00, or a duration such as 2h".into()),
            _ => Ok(text.into()),
        };
    };
    let span = if past { -span.abs() } else { span };
    let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
    let then = now.checked_add(span).map_err(|_| "that is too long")?;
    Ok(then.timestamp().to_string())
}

pub fn json(text: &str) -> Result<super::json::Json, String> {
    serde_json::from_str(text).map_err(|error| {
        format!(r#"this is not JSON ({error}); quote it for the shell, as in '{{"plan":"pro"}}'"#)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_counts_from_now_and_a_date_stays() {
        let hours_off = |time: Result<String, String>| {
            let time: Timestamp = time.unwrap().parse().unwrap();
            (time.duration_since(Timestamp::now()).as_secs_f64() / 3600.0).round()
        };
        assert_eq!(hours_off(past_time("2h")), -2.0);
        assert_eq!(hours_off(past_time("2 hours ago")), -2.0);
        assert_eq!(hours_off(past_time("30D")), -720.0);
        assert_eq!(hours_off(future_time("1d 60m")), 25.0);
        assert_eq!(past_time(" 2026-05-23 10:00").unwrap(), "2026-05-23 10:00");
    }

    #[test]
    fn an_id_cannot_leave_its_place_in_the_path() {
        assert_eq!(id(" WHK_0A\r").unwrap(), "whk_0a");
        assert_eq!(id("../x?y").unwrap(), "%2E%2E%2Fx%3Fy");
        assert!(id(" ").is_err());
    }
}
