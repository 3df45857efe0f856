//! What becomes of queued deliveries when their endpoint changes.

use super::FailsOnce;
use crate::support::*;

#[test]
fn a_queued_delivery_waits_for_the_end_of_a_mute() {
    let flaky = FailsOnce::start();
    let server = Server::start();
    let endpoint = server.register(&flaky.receiver.url(), json!({"retry_schedule": [0.01]}));
    let event_id =
        flaky.publish_and_change(&server, &endpoint, json!({"muted_until": "2099-01-01"}));

    let ends = in_seconds(2);
    server.update(&endpoint, json!({"muted_until": ends.to_string()}));

    let delivery = server.wait_for_delivery(&event_id, "success");
    assert!(
        time(&delivery["attempt_log"][1]["at"]) >= ends,
        "{delivery}"
    );
}

#[test]
fn a_queued_delivery_follows_a_changed_url_and_keeps_its_secret() {
    let flaky = FailsOnce::start();
    let moved = Receiver::builder().at("127.0.0.3:0").answering(200);
    let server = Server::builder()
        .set("allow_networks", "127.0.0.1/32,127.0.0.3/32")
        .start();
    let endpoint = server.register(&flaky.receiver.url(), json!({"retry_schedule": [0.01]}));
    let event_id = flaky.publish_and_pause(&server, &endpoint);

    server.rotate(&endpoint);
    server.update(&endpoint, json!({"url": moved.url(), "paused": false}));

    assert!(
        moved
            .wait_for_event(&event_id)
            .is_signed_with(&endpoint.secret)
    );
    assert_eq!(flaky.receiver.count(), 1);
}

/// One delivery that waits for a retry and one that was never tried.
fn queue_two(server: &Server, receiver: &Receiver) -> (Endpoint, [String; 2]) {
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": [3600]}));
    let tried = server.publish("account.created", json!({}));
    server.wait_for_delivery(&tried, "failed");
    server.update(&endpoint, json!({"paused": true}));
    (
        endpoint,
        [tried, server.publish("account.created", json!({}))],
    )
}

#[track_caller]
fn assert_dead_lettered(server: &Server, event_ids: &[String; 2], cause: &str) {
    for (event_id, attempts) in event_ids.iter().zip([1, 0]) {
        let delivery = server.wait_for_delivery(event_id, "dead_letter");
        assert!(text(&delivery["error"]).starts_with(cause), "{delivery}");
        assert_eq!(delivery["attempts"], attempts);
        assert!(delivery["next_attempt_at"].is_null());
    }
}

#[test]
fn a_disable_dead_letters_the_queue_even_if_undone_at_once() {
    let receiver = Receiver::failing_first(1);
    let server = Server::start();
    let (endpoint, queued) = queue_two(&server, &receiver);

    server.update(&endpoint, json!({"enabled": false}));
    server.update(&endpoint, json!({"enabled": true, "paused": false}));

    server.wait_for_delivery(&server.publish("account.created", json!({})), "success");
    assert_dead_lettered(&server, &queued, "endpoint_disabled");
    assert_eq!(receiver.count(), 2);
}

#[test]
fn a_delete_dead_letters_the_queue_and_keeps_the_history() {
    let receiver = Receiver::failing_first(1);
    let mut server = Server::start();
    let (endpoint, queued) = queue_two(&server, &receiver);

    server.delete(&endpoint.path).data(200);
    server.crash_and_restart();

    assert_dead_lettered(&server, &queued, "endpoint_deleted");
    assert_eq!(
        server
            .deliveries(&format!("endpoint_id={}", endpoint.id))
            .len(),
        2
    );
    assert_eq!(receiver.count(), 1);
}

#[test]
fn an_attempt_that_fails_after_a_disable_is_not_retried() {
    let flaky = FailsOnce::start();
    let server = Server::start();
    let endpoint = server.register(&flaky.receiver.url(), json!({"retry_schedule": [0.01]}));
    let event_id = flaky.publish_and_change(&server, &endpoint, json!({"enabled": false}));

    let delivery = server.wait_for_delivery(&event_id, "dead_letter");
    assert!(
        text(&delivery["error"]).starts_with("endpoint_disabled"),
        "{delivery}"
    );
    assert_eq!(flaky.receiver.count(), 1);
}

#[test]
fn an_attempt_that_succeeds_after_a_delete_is_recorded() {
    let gate = Gate::default();
    let receiver = gate.receiver(200);
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    let event_id = server.publish("account.created", json!({}));
    receiver.first();

    server.delete(&endpoint.path).data(200);
    gate.open();

    assert_eq!(
        server.wait_for_delivery(&event_id, "success")["attempts"],
        1
    );
}
