//! A client for the HTTP API.

use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::{Value, json};
use ureq::http::{self, HeaderMap};
use uuid::Uuid;

use super::{PATIENCE, eventually, request_signature, unix_now};

pub const WEBHOOKS: &str = "/api/v1/system/webhooks";
pub const DELIVERIES: &str = "/api/v1/system/webhooks/deliveries";
pub const EVENTS: &str = "/api/v1/events";

/// A JSON string's text.
#[track_caller]
pub fn text(value: &Value) -> String {
    let text = value.as_str();
    text.unwrap_or_else(|| panic!("{value} is no string"))
        .into()
}

#[derive(Clone, Debug)]
pub struct Key {
    pub id: String,
    pub secret: String,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub id: String,
    /// Empty for the profiles that sign with the server's keys.
    pub secret: String,
    /// `/api/v1/system/webhooks/{id}`
    pub path: String,
    /// What the registration answered.
    pub data: Value,
}

/// Clones share a server's address and follow it across restarts.
#[derive(Clone)]
pub struct Api {
    url: Arc<RwLock<Option<String>>>,
    agent: ureq::Agent,
    pub key: Key,
}

impl Api {
    /// A client for a server that the harness did not start.
    pub fn at(url: &str, key: Key) -> Self {
        let api = Self::new(key);
        api.point_at(Some(url.into()));
        api
    }

    pub(super) fn new(key: Key) -> Self {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .max_idle_connections_per_host(0)
            .timeout_global(Some(PATIENCE))
            .build()
            .new_agent();
        Self {
            url: Arc::default(),
            agent,
            key,
        }
    }

    pub(super) fn point_at(&self, url: Option<String>) {
        *self.url.write() = url;
    }

    /// Such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        self.url.read().clone().expect("the server is not running")
    }

    pub fn with_key(&self, key: Key) -> Self {
        Self {
            key,
            ..self.clone()
        }
    }

    /// Creates an API key and gives a client that uses it.
    #[track_caller]
    pub fn with_new_key(&self, scope: &str, tenant: Option<&str>) -> Self {
        let mut fields = json!({"name": format!("{scope} key"), "scope": scope});
        if let Some(tenant) = tenant {
            fields["tenant"] = tenant.into();
        }
        let key = self.post("/api/v1/system/api-keys", fields).data(201);
        self.with_key(Key {
            id: text(&key["id"]),
            secret: text(&key["secret"]),
        })
    }

    /// A request to build on. It carries the bearer token unless told otherwise.
    pub fn call(&self, method: &str, path: &str) -> Call {
        Call {
            api: self.clone(),
            method: method.into(),
            path: path.into(),
            headers: vec![(
                "authorization".into(),
                format!("Bearer {}", self.key.secret),
            )],
            body: Vec::new(),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path).send()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path).json(body).send()
    }

    #[track_caller]
    pub fn post_empty(&self, path: &str) -> Answer {
        self.call("POST", path).send()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Answer {
        self.call("PUT", path).json(body).send()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Answer {
        self.call("DELETE", path).send()
    }

    /// Every item of a list, by following its cursor. `path` may have filters but no `limit`.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let first = format!("{path}{separator}limit=500");
        let mut page = self.get(&first).data(200);
        let mut items = Vec::new();
        loop {
            items.append(page["items"].as_array_mut().unwrap());
            let Some(cursor) = page["next_cursor"].as_str() else {
                return items;
            };
            page = self.get(&format!("{first}&cursor={cursor}")).data(200);
        }
    }

    /// Registers `url` for `account.created`, with `fields` laid over that.
    #[track_caller]
    pub fn register(&self, url: &str, fields: Value) -> Endpoint {
        let data = self.try_register(url, fields).data(201);
        let id = text(&data["id"]);
        Endpoint {
            path: format!("{WEBHOOKS}/{id}"),
            id,
            secret: data["secret"].as_str().unwrap_or_default().into(),
            data,
        }
    }

    #[track_caller]
    pub fn try_register(&self, url: &str, fields: Value) -> Answer {
        let mut body = json!({"url": url, "events": ["account.created"]});
        for (name, value) in fields.as_object().unwrap() {
            body[name] = value.clone();
        }
        self.post(WEBHOOKS, body)
    }

    /// Changes an endpoint and gives it as it now is.
    #[track_caller]
    pub fn update(&self, endpoint: &Endpoint, fields: Value) -> Value {
        self.put(&endpoint.path, fields).data(200)
    }

    /// Rotates an endpoint's secret and gives the new one.
    #[track_caller]
    pub fn rotate(&self, endpoint: &Endpoint) -> String {
        let answer = self.post_empty(&format!("{}/rotate", endpoint.path));
        text(&answer.data(200)["secret"])
    }

    /// Publishes an event and gives its id.
    #[track_caller]
    pub fn publish(&self, event: &str, data: Value) -> String {
        let body = json!({"event": event, "data": data});
        text(&self.post(EVENTS, body).data(202)["id"])
    }

    #[track_caller]
    pub fn publish_for(&self, tenant: &str, event: &str, data: Value) -> String {
        let body = json!({"event": event, "data": data, "tenant": tenant});
        text(&self.post(EVENTS, body).data(202)["id"])
    }

    /// Publishes `count` events in batches, with `data` `{"n":0}` and up, and gives their ids.
    #[track_caller]
    pub fn publish_many(&self, event: &str, count: usize) -> Vec<String> {
        let events: Vec<Value> = (0..count)
            .map(|n| json!({"event": event, "data": {"n": n}}))
            .collect();
        let mut ids = Vec::new();
        for batch in events.chunks(1000) {
            let answer = self.post("/api/v1/events/batch", json!({"events": batch}));
            let accepted = answer.data(202)["items"].take();
            ids.extend(accepted.as_array().unwrap().iter().map(|e| text(&e["id"])));
        }
        ids
    }

    /// The deliveries that match a query such as `status=success`, newest first.
    #[track_caller]
    pub fn deliveries(&self, query: &str) -> Vec<Value> {
        match query {
            "" => self.list(DELIVERIES),
            _ => self.list(&format!("{DELIVERIES}?{query}")),
        }
    }

    /// One delivery, with its payload and attempts.
    #[track_caller]
    pub fn delivery(&self, delivery_id: &str) -> Value {
        self.get(&format!("{DELIVERIES}/{delivery_id}")).data(200)
    }

    /// Waits until the event's newest delivery has `status`, and gives it in full.
    #[track_caller]
    pub fn wait_for_delivery(&self, event_id: &str, status: &str) -> Value {
        self.wait_for_delivery_where(event_id, status, |delivery| delivery["status"] == status)
    }

    /// Waits until the event's newest delivery has stored `attempts`, and gives it in full.
    #[track_caller]
    pub fn wait_for_attempts(&self, event_id: &str, attempts: u64) -> Value {
        self.wait_for_delivery_where(event_id, &format!("tried {attempts} times"), |delivery| {
            delivery["attempts"].as_u64() >= Some(attempts)
        })
    }

    #[track_caller]
    pub fn wait_for_delivery_where(
        &self,
        event_id: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        let mut last_seen = None;
        let found = eventually(&format!("the delivery of {event_id} to be {what}"), || {
            let deliveries = self.deliveries(&format!("event_id={event_id}"));
            let newest = deliveries.into_iter().next()?;
            if last_seen.as_ref() != Some(&newest) {
                // Shown only if the test fails.
                println!("delivery: {newest}");
                last_seen = Some(newest.clone());
            }
            holds(&newest).then_some(newest)
        });
        self.delivery(&text(&found["delivery_id"]))
    }

    /// Waits until at least `count` deliveries match the query, and gives them.
    #[track_caller]
    pub fn wait_for_deliveries(&self, query: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} deliveries with {query}"), || {
            Some(self.deliveries(query)).filter(|found| found.len() >= count)
        })
    }
}

#[derive(Clone)]
pub struct Call {
    api: Api,
    method: String,
    path: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Call {
    /// Sets a header, in place of any of that name.
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        let mut call = self.without(name);
        call.headers.push((name.into(), value.to_string()));
        call
    }

    pub fn without(mut self, header: &str) -> Self {
        self.headers
            .retain(|(name, _)| !name.eq_ignore_ascii_case(header));
        self
    }

    pub fn anonymous(self) -> Self {
        self.without("authorization")
    }

    pub fn json(self, body: Value) -> Self {
        self.body(body.to_string())
    }

    /// Exact bytes, labelled as JSON unless a later `header` says otherwise.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self.header("content-type", "application/json")
    }

    /// Signs the request as it now is, in place of the bearer token.
    pub fn signed(self) -> Self {
        self.signed_at(unix_now(), &Uuid::now_v7().simple().to_string())
    }

    pub fn signed_at(self, timestamp: i64, nonce: &str) -> Self {
        let Key { id, secret } = self.api.key.clone();
        let (method, path) = (&self.method, &self.path);
        let signature = request_signature(&secret, method, path, timestamp, nonce, &self.body);
        self.anonymous()
            .header("X-WHost-Key", id)
            .header("X-WHost-Timestamp", timestamp)
            .header("X-WHost-Nonce", nonce)
            .header("X-WHost-Signature", signature)
    }

    /// The same headers and body on another method and path.
    pub fn redirected(mut self, method: &str, path: &str) -> Self {
        (self.method, self.path) = (method.into(), path.into());
        self
    }

    /// The same request to another server.
    pub fn via(mut self, api: &Api) -> Self {
        self.api = api.clone();
        self
    }

    #[track_caller]
    pub fn send(&self) -> Answer {
        match self.try_send() {
            Ok(answer) => answer,
            Err(error) => panic!("{} {} got no answer: {error}", self.method, self.path),
        }
    }

    /// For a server that may be down.
    pub fn try_send(&self) -> Result<Answer, ureq::Error> {
        let url = self.api.url.read().clone();
        let url = url.ok_or(ureq::Error::ConnectionFailed)?;
        let mut request = http::Request::builder()
            .method(self.method.as_str())
            .uri(url + &self.path);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let takes_body = matches!(self.method.as_str(), "POST" | "PUT" | "PATCH");
        let response = if takes_body || !self.body.is_empty() {
            self.api.agent.run(request.body(&self.body[..])?)?
        } else {
            self.api.agent.run(request.body(())?)?
        };
        let (head, body) = response.into_parts();
        let text = body.into_with_config().lossy_utf8(true).read_to_string()?;
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Asserts a success with this status and gives its `data`.
    #[track_caller]
    pub fn data(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.json["status"], "success", "{}", self.text);
        self.json["data"].clone()
    }

    /// Asserts an error with this status and code and gives its message.
    #[track_caller]
    pub fn error(&self, status: u16, code: &str) -> String {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.json["status"], "error", "{}", self.text);
        assert_eq!(self.json["code"], code, "{}", self.text);
        text(&self.json["message"])
    }

    /// Asserts an error whose message contains `cause`.
    #[track_caller]
    pub fn error_naming(&self, status: u16, code: &str, cause: &str) {
        let message = self.error(status, code);
        assert!(message.contains(cause), "{cause:?} is not in {message:?}");
    }
}
