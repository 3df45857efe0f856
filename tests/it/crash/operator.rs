//! Changes endpoints at random, and remembers what each of them was due.

use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

pub const ATTEMPTS: usize = 3;
const LIVE_ENDPOINTS: usize = 4;

pub struct Subscriber {
    pub id: String,
    /// The path and query that its requests carry.
    pub target: String,
    pub deleted: bool,
    /// When it began to take events, stopped, began again, and so on.
    switches: Vec<Span>,
    secrets: Vec<(String, Span)>,
}

impl Subscriber {
    /// Whether an event accepted within `event` is due here. None if it raced with a change.
    pub fn is_due(&self, event: Span) -> Option<bool> {
        let surely_before = self.switches.partition_point(|s| s.answered < event.sent);
        let maybe_before = self.switches.partition_point(|s| s.sent <= event.answered);
        (surely_before == maybe_before).then_some(surely_before % 2 == 1)
    }

    /// The secret that was current at `moment`, and all later ones.
    pub fn secrets_from(&self, moment: Instant) -> impl Iterator<Item = &str> + Clone {
        let set_before = self.secrets.partition_point(|(_, s)| s.answered < moment);
        let current = &self.secrets[set_before.saturating_sub(1)..];
        current.iter().map(|(secret, _)| secret.as_str())
    }

    fn is_on(&self) -> bool {
        self.switches.len() % 2 == 1
    }

    fn path(&self) -> String {
        format!("{WEBHOOKS}/{}", self.id)
    }

    fn rotate(&mut self, api: &Api) {
        let call = api.call("POST", &format!("{}/rotate", self.path()));
        let (rotated, span) = write(api, call, 200);
        self.secrets.push((text(&rotated["secret"]), span));
    }

    fn toggle_mute(&mut self, api: &Api) {
        let until = if self.is_on() { "2999-01-01" } else { "" };
        let call = api.call("PUT", &self.path());
        let (_, span) = write(api, call.json(json!({"muted_until": until})), 200);
        self.switches.push(span);
    }

    fn delete(&mut self, api: &Api) {
        let (_, span) = write(api, api.call("DELETE", &self.path()), 200);
        if self.is_on() {
            self.switches.push(span);
        }
        self.deleted = true;
    }
}

pub struct Operator {
    api: Api,
    url: String,
    random: StdRng,
    live: Vec<Subscriber>,
    deleted: Vec<Subscriber>,
}

impl Operator {
    pub fn new(api: Api, url: String, seed: u64) -> Self {
        Self {
            api,
            url,
            random: StdRng::seed_from_u64(seed),
            live: Vec::new(),
            deleted: Vec::new(),
        }
    }

    pub fn act(&mut self) {
        if self.live.len() < LIVE_ENDPOINTS {
            return self.register();
        }
        let chosen = self.random.random_range(0..LIVE_ENDPOINTS);
        match self.random.random_range(0..10) {
            0..4 => self.live[chosen].rotate(&self.api),
            4..9 => self.live[chosen].toggle_mute(&self.api),
            _ => {
                self.live[chosen].delete(&self.api);
                self.deleted.push(self.live.remove(chosen));
            }
        }
    }

    /// Lets what is queued go out, and gives every endpoint that ever was.
    pub fn unmute_all(mut self) -> Vec<Subscriber> {
        for subscriber in self.live.iter_mut().filter(|s| !s.is_on()) {
            subscriber.toggle_mute(&self.api);
        }
        self.live.into_iter().chain(self.deleted).collect()
    }

    fn register(&mut self) {
        let number = self.live.len() + self.deleted.len();
        let fields = json!({
            "url": format!("{}?{number}", self.url),
            "events": [super::EVENT],
            "retry_schedule": vec![0.05; ATTEMPTS - 1],
        });
        let (created, span) = write(&self.api, self.api.call("POST", WEBHOOKS).json(fields), 201);
        self.live.push(Subscriber {
            id: text(&created["id"]),
            target: format!("/hook?{number}"),
            deleted: false,
            switches: vec![span],
            secrets: vec![(text(&created["secret"]), span)],
        });
    }
}

fn write(api: &Api, call: Call, status: u16) -> (Value, Span) {
    let (answer, span) = insist(std::slice::from_ref(api), call);
    (answer.data(status), span)
}
