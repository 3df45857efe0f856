use std::sync::mpsc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::support::*;

#[test]
fn a_retry_has_the_same_body_and_ids_and_a_fresh_signature() {
    let receiver = Receiver::failing_first(1);
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    server.publish("account.created", json!({"n": 1}));

    let [first, second] = &receiver.wait_for(2)[..] else {
        panic!("more than two requests")
    };
    assert!(second.at - first.at >= Duration::from_secs(1));
    assert_eq!(first.body, second.body);
    for name in ["x-whost-webhook-event-id", "x-whost-webhook-delivery-id"] {
        assert_eq!(first.header(name), second.header(name));
    }
    assert!(second.header("x-whost-webhook-timestamp") > first.header("x-whost-webhook-timestamp"));
    assert!(first.is_signed_with(&endpoint.secret) && second.is_signed_with(&endpoint.secret));
}

/// Fails `attempt - 1` times on a quick schedule, then once on the default one.
fn after_default_attempt(server: &Server, attempt: usize) -> Value {
    let (answer, answers) = mpsc::channel::<()>();
    let answers = Mutex::new(answers);
    let receiver = Receiver::start(move |_| {
        let _ = answers.lock().recv();
        Reply::status(500)
    });
    let quick = json!({"retry_schedule": vec![0; 10], "paused": true});
    let endpoint = server.register(&receiver.url(), quick);
    let event_id = server.publish("account.created", json!({}));
    for number in 1..=attempt {
        if number == attempt {
            server.update(&endpoint, json!({"retry_schedule": ""}));
        }
        server.update(&endpoint, json!({"paused": false}));
        receiver.wait_for(number);
        server.update(&endpoint, json!({"paused": true}));
        answer.send(()).unwrap();
        server.wait_for_attempts(&event_id, number as u64);
    }
    let delivery = server.wait_for_attempts(&event_id, attempt as u64);
    server.delete(&endpoint.path).data(200);
    delivery
}

#[test]
fn the_default_waits_are_1_10_60_and_300_seconds_without_jitter() {
    let server = Server::start();
    for (index, seconds) in [1, 10, 60, 300].into_iter().enumerate() {
        let delivery = after_default_attempt(&server, index + 1);
        assert_eq!(delivery["status"], "failed");
        let counted_from = time(&delivery["next_attempt_at"]) - SignedDuration::from_secs(seconds);
        let started = time(&delivery["attempt_log"][index]["at"]);
        assert!(
            (started..=Timestamp::now()).contains(&counted_from),
            "{delivery}"
        );
    }
}

#[test]
fn the_fifth_failure_makes_a_dead_letter() {
    let delivery = after_default_attempt(&Server::start(), 5);
    assert_eq!(delivery["status"], "dead_letter");
    assert_eq!(delivery["response_status"], 500);
    assert!(delivery["next_attempt_at"].is_null());
}

#[test]
fn waits_count_from_the_end_of_an_attempt() {
    const ANSWER_TAKES: Duration = Duration::from_millis(300);
    let receiver = Receiver::start(|_| {
        std::thread::sleep(ANSWER_TAKES);
        Reply::status(500)
    });
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": [0.2, 0.5]}));
    let event_id = server.publish("account.created", json!({}));

    assert_eq!(
        server.wait_for_delivery(&event_id, "dead_letter")["attempts"],
        3
    );
    let [first, second, third] = &receiver.requests()[..] else {
        panic!("not three requests")
    };
    assert!(second.at - first.at >= ANSWER_TAKES + Duration::from_millis(200));
    assert!(third.at - second.at >= ANSWER_TAKES + Duration::from_millis(500));
}

#[test]
fn an_empty_schedule_is_one_attempt() {
    let receiver = Receiver::answering(500);
    let server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": []}));
    let event_id = server.publish("account.created", json!({}));
    assert_eq!(
        server.wait_for_delivery(&event_id, "dead_letter")["attempts"],
        1
    );
    assert_eq!(receiver.count(), 1);
}

#[test]
fn a_waiting_retry_does_not_hold_up_later_events() {
    let receiver = Receiver::failing_first(1);
    let server = Server::start();
    let fields = json!({"retry_schedule": [3600], "max_in_flight": 1});
    server.register(&receiver.url(), fields);
    let waiting = server.publish("account.created", json!({}));
    server.wait_for_delivery(&waiting, "failed");
    server.wait_for_delivery(&server.publish("account.created", json!({})), "success");
}

#[test]
fn a_transport_error_is_a_failed_attempt() {
    let port = ClosedPort::new();
    let server = Server::start();
    server.register(&port.url(), json!({"retry_schedule": [0.01]}));
    let event_id = server.publish("account.created", json!({}));

    let delivery = server.wait_for_delivery(&event_id, "dead_letter");
    assert_eq!(delivery["attempts"], 2);
    assert!(delivery["response_status"].is_null());
    assert!(text(&delivery["error"]).contains("refused"), "{delivery}");
}

#[test]
fn an_attempt_times_out_after_ten_seconds_or_the_endpoints_own_limit() {
    let receiver = Receiver::start(|_| Reply::Hang);
    let server = Server::start();
    let default = json!({"events": ["plan.created"], "retry_schedule": []});
    let own = json!({"events": ["plan.deleted"], "retry_schedule": [], "timeout_seconds": 1});
    server.register(&receiver.url(), default);
    server.register(&receiver.url(), own);
    let events = ["plan.created", "plan.deleted"].map(|name| server.publish(name, json!({})));

    // Each range ends where the next longer limit, a profile's, would begin.
    for (event_id, expected_ms) in events.iter().zip([10_000..15_000, 1_000..10_000]) {
        let delivery = server.wait_for_delivery(event_id, "dead_letter");
        let lasted = delivery["attempt_log"][0]["duration_ms"].as_f64().unwrap();
        assert!(expected_ms.contains(&(lasted as u64)), "{delivery}");
        assert!(text(&delivery["error"]).contains("time"), "{delivery}");
    }
}
