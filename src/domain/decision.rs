//! The one place that decides what follows an attempt.

use jiff::civil::DateTime;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::TimeZone;

use super::delivery::Progress;
use super::endpoint::Endpoint;
use super::routing::DisabledReason;
use super::time::{HOUR, Micros, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Answered {
        status: u16,
        retry_after: Option<Micros>,
    },
    /// A time-out or a transport error.
    NoAnswer,
    /// The guard refused an address.
    Blocked,
    NameGone,
    LookupFailed,
    PayloadGone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Success,
    RetryAt(Micros),
    DeadLetter,
}

/// What attempts have shown about an endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    pub failing_since: Option<Micros>,
    /// From `Retry-After`.
    pub hold_until: Option<Micros>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub next: Next,
    pub attempts: i64,
    pub failed_lookups: i64,
    pub health: Health,
    pub disable: Option<DisabledReason>,
}

pub struct Situation<'a> {
    pub endpoint: &'a Endpoint,
    pub health: Health,
    pub progress: &'a Progress,
    pub disable_after: Micros,
    /// When the attempt ended.
    pub now: Micros,
    /// A random number from 0 to 1.
    pub chance: f64,
}

pub fn decide(situation: &Situation, outcome: Outcome) -> Decision {
    let Situation {
        endpoint,
        mut health,
        progress,
        now,
        ..
    } = *situation;
    let rules = endpoint.profile.rules();
    let (attempts, failed_lookups) = match outcome {
        Outcome::Answered { .. } | Outcome::NoAnswer => (progress.attempts + 1, 0),
        Outcome::NameGone | Outcome::LookupFailed => {
            (progress.attempts, progress.failed_lookups + 1)
        }
        Outcome::Blocked | Outcome::PayloadGone => (progress.attempts, progress.failed_lookups),
    };
    let decision = |next, health, disable| Decision {
        next,
        attempts,
        failed_lookups,
        health,
        disable,
    };

    match outcome {
        Outcome::Answered {
            status: 200..300, ..
        } => {
            return decision(
                Next::Success,
                Health {
                    failing_since: None,
                    ..health
                },
                None,
            );
        }
        Outcome::PayloadGone => return decision(Next::DeadLetter, health, None),
        Outcome::Answered {
            retry_after: Some(wait),
            ..
        } if rules.heeds_receiver => {
            health.hold_until = health.hold_until.max(Some(now + wait.clamp(0, HOUR)));
        }
        _ => {}
    }
    let failing_since = health
        .failing_since
        .filter(|since| *since >= endpoint.sending_since(now))
        .unwrap_or(now);
    health.failing_since = Some(failing_since);

    let disable = match outcome {
        _ if !rules.heeds_receiver => None,
        Outcome::Answered { status: 410, .. } => Some(DisabledReason::Gone),
        _ => (now - failing_since >= situation.disable_after).then_some(DisabledReason::Failing),
    };
    let step = match outcome {
        _ if disable.is_some() => None,
        Outcome::Blocked => None,
        Outcome::NameGone if rules.pins_addresses => None,
        Outcome::NameGone | Outcome::LookupFailed => Some(progress.failed_lookups),
        _ => Some(progress.attempts),
    };
    let next = step
        .and_then(|step| endpoint.waits().get(step as usize))
        .map(|seconds| {
            let jitter = if endpoint.retry_schedule.is_none() {
                rules.jitter
            } else {
                0.0
            };
            let wait = seconds * (1.0 - jitter * situation.chance) * SECOND as f64;
            Next::RetryAt((now + wait.ceil() as Micros).max(health.hold_until.unwrap_or(0)))
        });
    decision(next.unwrap_or(Next::DeadLetter), health, disable)
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub fn parse_retry_after(header: &str, now: Micros) -> Option<Micros> {
    let header = header.trim();
    if !header.is_empty() && header.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(header.parse().unwrap_or(Micros::MAX).saturating_mul(SECOND));
    }
    let obsolete = |format| {
        let date = DateTime::strptime(format, header).ok()?;
        TimeZone::UTC.to_timestamp(date).ok()
    };
    let usual = DateTimeParser::new().relaxed_weekday(true);
    let date = (usual.parse_timestamp(header).ok())
        .or_else(|| obsolete("%A, %d-%b-%y %T GMT"))
        .or_else(|| obsolete("%a %b %e %T %Y"))?;
    Some(date.as_microsecond() - now)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::profile::Profile;
    use crate::domain::time::DAY;

    const NOW: Micros = 100 * DAY;

    fn answered(status: u16) -> Outcome {
        Outcome::Answered {
            status,
            retry_after: None,
        }
    }

    fn after(
        endpoint: &Endpoint,
        attempts: i64,
        health: Health,
        chance: f64,
        outcome: Outcome,
    ) -> Decision {
        let progress = &Progress {
            attempts,
            ..Progress::default()
        };
        let situation = Situation {
            endpoint,
            health,
            progress,
            disable_after: 3 * DAY,
            now: NOW,
            chance,
        };
        decide(&situation, outcome)
    }

    fn waits_of(profile: Profile, chance: f64) -> Vec<Micros> {
        let endpoint = Endpoint::blank(profile, None, 0);
        let wait = |n| match after(&endpoint, n, Health::default(), chance, answered(500)).next {
            Next::RetryAt(time) => Some((time - NOW) / SECOND),
            _ => None,
        };
        (0..).map_while(wait).collect()
    }

    #[test]
    fn each_profile_has_its_published_schedule() {
        assert_eq!(waits_of(Profile::Whost, 1.0), [1, 10, 60, 300]);
        assert_eq!(
            waits_of(Profile::Hadi, 0.0),
            [5, 20, 80, 320, 1280, 5120, 20480, 59095]
        );
        let hours = [2, 5, 10, 14, 20, 24].map(|hours| hours * 3600);
        assert_eq!(
            waits_of(Profile::Standard, 0.0),
            [&[5, 300, 1800][..], &hours].concat()
        );
    }

    #[test]
    fn three_days_of_failure_disable_unless_it_was_enabled_since() {
        let mut endpoint = Endpoint::blank(Profile::Standard, None, 0);
        let since = |time| Health {
            failing_since: Some(time),
            hold_until: None,
        };
        let disable = |endpoint: &Endpoint, time| {
            after(endpoint, 0, since(time), 0.0, Outcome::NoAnswer).disable
        };
        assert_eq!(disable(&endpoint, NOW - 3 * DAY + 1), None);
        assert_eq!(
            disable(&endpoint, NOW - 3 * DAY),
            Some(DisabledReason::Failing)
        );
        endpoint.enabled_at = NOW - DAY;
        assert_eq!(disable(&endpoint, NOW - 3 * DAY), None);
    }

    #[test]
    fn retry_after_reads_seconds_and_dates() {
        assert_eq!(parse_retry_after(" 120 ", 0), Some(120 * SECOND));
        assert_eq!(
            parse_retry_after("99999999999999999999", 0),
            Some(Micros::MAX)
        );
        for date in [
            "Thu, 01 Jan 1970 00:01:00 GMT",
            "Thursday, 01-Jan-70 00:01:00 GMT",
            "Thu Jan  1 00:01:00 1970",
        ] {
            assert_eq!(parse_retry_after(date, SECOND), Some(59 * SECOND), "{date}");
        }
        assert_eq!(parse_retry_after("soon", 0), None);
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn an_answer_is_judged_by_status_schedule_and_profile(
            profile in prop::sample::select(&Profile::ALL[..]),
            schedule in prop::option::of(prop::collection::vec(0.0..1000.0, 0..6)),
            attempts in 0..10i64,
            status in prop_oneof![100..600u16, Just(410), Just(500)],
            retry_after in prop::option::of(-HOUR..3 * HOUR),
            chance in 0.0..1.0,
        ) {
            let endpoint =
                Endpoint { retry_schedule: schedule.clone(), ..Endpoint::blank(profile, None, 0) };
            let outcome = Outcome::Answered { status, retry_after };
            let decision = after(&endpoint, attempts, Health::default(), chance, outcome);
            let is_whost = profile == Profile::Whost;
            let gone = status == 410 && !is_whost;

            prop_assert_eq!(decision.attempts, attempts + 1);
            prop_assert_eq!(decision.next == Next::Success, status / 100 == 2);
            prop_assert_eq!(decision.disable.is_some(), gone);
            let out_of_attempts = attempts as usize >= endpoint.waits().len();
            let dead = status / 100 != 2 && (gone || out_of_attempts);
            prop_assert_eq!(decision.next == Next::DeadLetter, dead);
            if let Next::RetryAt(time) = decision.next {
                let wait = endpoint.waits()[attempts as usize] * 1e6;
                let shortest = if is_whost || schedule.is_some() { wait } else { wait * 0.9 };
                let hold = retry_after.filter(|_| !is_whost).unwrap_or(0).min(HOUR);
                prop_assert!(time - NOW >= (shortest as Micros).max(hold));
                prop_assert!(time - NOW <= (wait as Micros + 1).max(hold));
            }
        }

        #[test]
        fn what_was_not_sent_spends_no_attempt(
            profile in prop::sample::select(&Profile::ALL[..]),
            outcome in prop::sample::select(&[Outcome::Blocked, Outcome::NameGone, Outcome::LookupFailed][..]),
            attempts in 0..4i64,
        ) {
            let endpoint = Endpoint::blank(profile, None, 0);
            let decision = after(&endpoint, attempts, Health::default(), 0.0, outcome);
            let is_final = outcome == Outcome::Blocked
                || (outcome == Outcome::NameGone && profile == Profile::Whost);
            prop_assert_eq!(decision.attempts, attempts);
            prop_assert_eq!(decision.next == Next::DeadLetter, is_final);
        }
    }
}
