use super::{FailsOnce, retry};
use crate::support::*;

#[test]
fn the_next_event_after_a_rotation_has_only_the_new_secret() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    let mut previous = endpoint.secret.clone();
    for _ in 0..10 {
        let answer = server.post_empty(&format!("{}/rotate", endpoint.path));
        let event_id = server.publish("account.created", json!({}));

        let secret = text(&answer.data(200)["secret"]);
        assert_eq!(
            answer.data(200),
            json!({"endpoint_id": endpoint.id, "secret": secret})
        );
        let message = "Secret rotated. Subscriber must use this value immediately.";
        assert_eq!(answer.json["message"], message);
        assert_eq!(secret.len(), 43);
        assert_ne!(secret, previous);
        assert!(receiver.wait_for_event(&event_id).is_signed_with(&secret));
        previous = secret;
    }
}

#[test]
fn a_delivery_that_was_queued_but_not_started_gets_the_new_secret() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({"paused": true}));
    server.publish("account.created", json!({}));
    let secret = server.rotate(&endpoint);
    server.update(&endpoint, json!({"paused": false}));
    assert!(receiver.first().is_signed_with(&secret));
}

#[test]
fn a_delivery_keeps_its_secret_through_rotations_during_its_first_attempt() {
    let flaky = FailsOnce::start();
    let server = Server::start();
    let endpoint = server.register(&flaky.receiver.url(), json!({"retry_schedule": [0.01]}));
    server.publish("account.created", json!({}));
    flaky.receiver.first();

    server.rotate(&endpoint);
    server.rotate(&endpoint);
    flaky.gate.open();

    assert!(flaky.receiver.wait_for(2)[1].is_signed_with(&endpoint.secret));
}

#[test]
fn a_retry_keeps_its_secret_and_addresses_through_a_rotation_and_a_crash() {
    const HOST: &str = "billing.example.com";
    let flaky = FailsOnce::start();
    let new_address = format!("127.0.0.3:{}", flaky.receiver.port());
    let moved = Receiver::builder().at(new_address).answering(200);
    let dns = Dns::start();
    dns.set(HOST, &["127.0.0.1"]);
    let builder = Server::builder().set("allow_networks", "127.0.0.1/32,127.0.0.3/32");
    let mut server = builder.dns(&dns).start();
    let endpoint = server.register(
        &flaky.receiver.url_on(HOST),
        json!({"retry_schedule": [0.01]}),
    );
    let old_event = flaky.publish_and_pause(&server, &endpoint);

    let new_secret = server.rotate(&endpoint);
    dns.set(HOST, &["127.0.0.3"]);
    server.crash_and_restart();
    server.update(&endpoint, json!({"paused": false}));
    let new_event = server.publish("account.created", json!({}));

    let retried = &flaky.receiver.wait_for(2)[1];
    assert_eq!(retried.event_id(), old_event);
    assert!(retried.is_signed_with(&endpoint.secret));
    assert!(moved.wait_for_event(&new_event).is_signed_with(&new_secret));
    assert_eq!(moved.count(), 1);
}

#[test]
fn a_manual_retry_has_the_new_secret() {
    let receiver = Receiver::failing_first(1);
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": []}));
    let event_id = server.publish("account.created", json!({}));
    let dead = server.wait_for_delivery(&event_id, "dead_letter");
    let secret = server.rotate(&endpoint);
    retry(&server, &dead).data(202);
    assert!(receiver.wait_for(2)[1].is_signed_with(&secret));
}

#[test]
fn a_rotation_can_name_the_new_secret() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    let chosen = json!({"secret": "the-receiver-has-it-already"});
    let answer = server.post(&format!("{}/rotate", endpoint.path), chosen.clone());
    assert_eq!(answer.data(200)["secret"], chosen["secret"]);
    server.publish("account.created", json!({}));
    assert!(
        receiver
            .first()
            .is_signed_with("the-receiver-has-it-already")
    );
}

#[test]
fn a_refused_rotation_leaves_the_secret() {
    let receiver = Receiver::ok();
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    for (field, value) in [("secret", json!("short")), ("overlap_seconds", json!(60))] {
        let answer = server.post(&format!("{}/rotate", endpoint.path), json!({field: value}));
        answer.error_naming(400, "WEBHOOK_VALIDATION", field);
    }
    server.publish("account.created", json!({}));
    assert!(receiver.first().is_signed_with(&endpoint.secret));
}
