//! An endpoint's `paused`, `ordered`, `rate_limit`, `filter` and `headers`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::support::*;

/// No request came sooner after `start` than the rate allows, give or take a tenth of a second.
#[track_caller]
pub fn assert_within_rate(requests: &[Request], start: Instant, per_second: u32) {
    for (place, request) in requests.iter().enumerate() {
        let earliest = place as f64 / f64::from(per_second) - 0.1;
        let came = (request.at - start).as_secs_f64();
        assert!(came >= earliest, "request {place} came after {came} s");
    }
}

fn publish(server: &Server) -> String {
    server.publish("account.created", json!({}))
}

#[test]
fn a_pause_holds_new_events_and_due_retries_across_a_crash_and_loses_nothing() {
    let (mut server, gate, witness) = (Server::start(), Gate::default(), Receiver::ok());
    let held = gate.clone();
    let receiver = Receiver::start(move |request| {
        held.wait();
        Reply::status(if request.index == 0 { 500 } else { 200 })
    });
    let fields = json!({"retry_schedule": [0.01], "timeout_seconds": 60});
    let endpoint = server.register(&receiver.url(), fields);
    let retrying = publish(&server);
    receiver.first();
    server.update(&endpoint, json!({"paused": true}));
    gate.open();
    server.wait_for_attempts(&retrying, 1);
    server.publish_many("account.created", 3);

    server.crash_and_restart();
    server.register(&witness.url(), json!({}));
    witness.wait_for_event(&publish(&server));
    assert_eq!(receiver.count(), 1);
    let stats = server.stats(&endpoint);
    assert_eq!(stats["backlog"], 5);
    assert_eq!(stats["waiting_on"], "paused");

    server.update(&endpoint, json!({"paused": false}));
    server.wait_for_deliveries(&format!("status=success&endpoint_id={}", endpoint.id), 5);
    assert_eq!(receiver.count(), 6);
}

#[test]
fn a_retried_suspension_is_not_overtaken_by_its_end_also_across_a_crash() {
    let (mut server, receiver) = (Server::start(), Receiver::answering(500));
    let fields = json!({"events": ["account.*"], "ordered": true, "retry_schedule": vec![0.5; 50]});
    let endpoint = server.register(&receiver.url(), fields);
    let suspended = server.publish("account.suspended", json!({}));
    let unsuspended = server.publish("account.unsuspended", json!({}));
    server.wait_for_attempts(&suspended, 2);
    assert_eq!(server.stats(&endpoint)["waiting_on"], "order");
    server.crash_and_restart();
    receiver.answer(200);

    server.wait_for_delivery(&unsuspended, "success");
    let mut arrived = receiver.event_ids();
    assert_eq!(arrived.pop().unwrap(), unsuspended);
    assert!(arrived.iter().all(|id| *id == suspended));
}

#[test]
fn an_ordered_endpoint_gets_one_request_at_a_time_and_moves_on_after_a_dead_letter() {
    let server = Server::start();
    let (running, overlaps) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counted = overlaps.clone();
    let receiver = Receiver::start(move |request| {
        counted.fetch_add(running.fetch_add(1, SeqCst), SeqCst);
        std::thread::sleep(Duration::from_millis(2));
        running.fetch_sub(1, SeqCst);
        let poisoned = request.json()["data"]["n"].as_u64().unwrap() % 10 == 3;
        Reply::status(if poisoned { 500 } else { 200 })
    });
    let fields = json!({"ordered": true, "max_in_flight": 64, "retry_schedule": [0.02]});
    let endpoint = server.register(&receiver.url(), fields);
    let published = server.publish_many("account.created", 60);
    server.wait_until_idle(&endpoint);

    let mut arrived = receiver.event_ids();
    assert_eq!(arrived.len(), 66);
    arrived.dedup();
    assert_eq!(arrived, published);
    assert_eq!(overlaps.load(SeqCst), 0);
}

#[test]
fn manual_retries_and_replays_join_the_back_of_an_ordered_queue() {
    let (server, receiver) = (Server::start(), Receiver::answering(500));
    let missed = publish(&server);
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": []}));
    let dead = publish(&server);
    let delivery = text(&server.wait_for_delivery(&dead, "dead_letter")["delivery_id"]);
    server.update(&endpoint, json!({"paused": true, "ordered": true}));
    receiver.answer(200);

    let waiting = publish(&server);
    server
        .post_empty(&format!("{DELIVERIES}/{delivery}/retry"))
        .data(202);
    let replay = format!("{}/replay", endpoint.path);
    server
        .post(&replay, json!({"since": "2020-01-01"}))
        .data(200);
    let last = publish(&server);
    server.update(&endpoint, json!({"paused": false}));
    server.wait_until_idle(&endpoint);
    assert_eq!(receiver.event_ids()[1..], [waiting, dead, missed, last]);
}

#[test]
fn rate_limit_paces_first_attempts_and_retries_alike() {
    let (server, receiver) = (Server::start(), Receiver::answering(500));
    server.register(
        &receiver.url(),
        json!({"rate_limit": 20, "retry_schedule": [0]}),
    );
    let start = Instant::now();
    server.publish_many("account.created", 20);
    assert_within_rate(&receiver.wait_for(40), start, 20);
}

#[test]
fn a_rate_limit_shows_in_the_stats_and_zero_lifts_it() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let endpoint = server.register(&receiver.url(), json!({"rate_limit": 1}));
    server.publish_many("account.created", 300);
    receiver.first();
    wait_until("the limit to show", || {
        server.stats(&endpoint)["waiting_on"] == "rate_limit"
    });
    let lifted = server.update(&endpoint, json!({"rate_limit": 0}));
    assert_eq!(lifted["rate_limit"], Value::Null);
    receiver.wait_for(300);
}

#[test]
fn a_filter_needs_each_path_to_hold_one_of_its_values() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let filter = json!({"extra.plan": ["pro", "İş"], "seats": [5, true, null]});
    let endpoint = server.register(&receiver.url(), json!({"filter": filter}));
    assert_eq!(endpoint.data["filter"], filter);
    let is_queued = |data: &str| {
        let body = format!(r#"{{"event":"account.created","data":{data}}}"#);
        let id = text(&server.call("POST", EVENTS).body(body).send().data(202)["id"]);
        !server.deliveries(&format!("event_id={id}")).is_empty()
    };
    for (data, expected) in [
        (r#"{"extra":{"plan":"pro"},"seats":5}"#, true),
        (
            r#"{"seats":true,"extra":{"pl\u0061n":"\u0130\u015f"}}"#,
            true,
        ),
        (r#"{"extra":{"plan":"pro"},"seats":null}"#, true),
        (r#"{"extra":{"plan":"pro"},"seats":5.0,"huge":1e999}"#, true),
        (r#"{"extra":{"plan":"pro"},"seats":6}"#, false),
        (r#"{"extra":{"plan":"pro"},"seats":"5"}"#, false),
        (r#"{"extra":{"plan":"Pro"},"seats":5}"#, false),
        (r#"{"extra":{"plan":"pro"}}"#, false),
        (r#"{"extra":"pro","plan":"pro","seats":5}"#, false),
        (r#""pro""#, false),
        ("null", false),
    ] {
        assert_eq!(is_queued(data), expected, "{data}");
    }

    let fired = server.post_empty(&format!("{}/test", endpoint.path));
    receiver.wait_for_event(&text(&fired.data(202)["event_id"]));
    server.update(&endpoint, json!({"filter": {}}));
    assert!(is_queued("null"));
}

#[test]
fn extra_headers_are_sent_but_never_shown_logged_or_stored_in_the_clear() {
    let server = Server::builder().env("RUST_LOG", "outhook=debug");
    let (mut server, receiver) = (server.start(), Receiver::ok());
    let token = "Bearer gateway-token-0123456789";
    let fields = json!({"headers": {"Authorization": token, "X-Region": "north"}});
    let endpoint = server.register(&receiver.url(), fields);

    let mut fetched = server.endpoint(&endpoint);
    assert!(text(&fetched["headers"]["Authorization"]).starts_with("****"));
    fetched["headers"]["X-Region"] = "south".into();
    server.update(&endpoint, fetched);
    server.crash_and_restart();
    let id = publish(&server);
    let request = receiver.wait_for_event(&id);
    assert_eq!(request.header("authorization"), token);
    assert_eq!(request.header("x-region"), "south");

    for place in [
        endpoint.data.to_string(),
        server.get(WEBHOOKS).text,
        server.get("/api/v1/audit-logs").text,
        server.wait_for_delivery(&id, "success").to_string(),
        server.logs(),
        server.stored_text(),
    ] {
        assert!(!place.contains("gateway-token"));
    }
    server.update(&endpoint, json!({"headers": {}}));
    let request = receiver.wait_for_event(&publish(&server));
    assert_eq!(request.try_header("authorization"), None);
}

#[test]
fn a_bad_control_is_refused_by_name_on_create_and_on_update() {
    let (server, receiver) = (Server::start(), Receiver::ok());
    let endpoint = server.register(&receiver.url(), json!({}));
    let before = server.list(WEBHOOKS);
    let reserved = [
        "Host",
        "content-length",
        "Transfer-Encoding",
        "Connection",
        "X-WHost-Webhook-Signature",
        "WEBHOOK-SIGNATURE",
        "webhook-id",
        "webhook-timestamp",
        "webhook-key-id",
    ];
    let mut cases = reserved
        .map(|name| ("headers", json!({name: "1"})))
        .to_vec();
    cases.extend([
        ("headers", json!({"X-A": "one\r\nX-B: two"})),
        ("headers", json!({"X-A": "one\n"})),
        ("headers", json!({"X-A\nX-B": "one"})),
        ("headers", json!({"X A": "one"})),
        ("headers", json!({"": "one"})),
        ("headers", json!({"X-A": "one", "x-a": "two"})),
        ("headers", json!(["X-A: one"])),
        ("filter", json!({"plan": "pro"})),
        ("filter", json!({"plan": []})),
        ("filter", json!({"plan": [{"is": "pro"}]})),
        ("filter", json!({"extra..plan": ["pro"]})),
        ("filter", json!({"": ["pro"]})),
        ("filter", json!(["plan"])),
        ("filter", json!({"id": [1.8446744073709552e19]})),
        ("rate_limit", json!(-1)),
        ("rate_limit", json!("fast")),
        ("ordered", json!("sometimes")),
        ("paused", json!(2)),
    ]);
    for (field, value) in cases {
        let fields = json!({field: value});
        println!("{fields}");
        let created = server.try_register(&receiver.url(), fields.clone());
        created.error_naming(400, "WEBHOOK_VALIDATION", field);
        let updated = server.put(&endpoint.path, fields);
        updated.error_naming(400, "WEBHOOK_VALIDATION", field);
    }
    assert_eq!(server.list(WEBHOOKS), before);
}

#[test]
fn requests_that_waited_for_one_lookup_still_keep_to_the_rate_limit() {
    let (receiver, dns) = (Receiver::ok(), Dns::start());
    dns.set("slow.test", &["127.0.0.1"]);
    let server = Server::builder().dns(&dns).start();
    server.register(&receiver.url_on("slow.test"), json!({"rate_limit": 8}));
    dns.silence("slow.test");
    server.publish_many("account.created", 16);
    std::thread::sleep(std::time::Duration::from_millis(2200));

    let answering = Instant::now();
    dns.set("slow.test", &["127.0.0.1"]);
    assert_within_rate(&receiver.wait_for(16), answering, 8);
}
