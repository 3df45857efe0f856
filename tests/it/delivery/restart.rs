use super::{FailsOnce, retry};
use crate::support::*;

#[test]
fn a_waiting_retry_keeps_its_time_and_attempt_count_through_a_crash() {
    let receiver = Receiver::answering(500);
    let mut server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": [0.01, 3]}));
    let event_id = server.publish("account.created", json!({}));
    let waiting = server.wait_for_attempts(&event_id, 2);

    server.crash_and_restart();

    let dead = server.wait_for_delivery(&event_id, "dead_letter");
    assert_eq!(dead["delivery_id"], waiting["delivery_id"]);
    assert_eq!(dead["attempts"], 3);
    assert!(time(&dead["attempt_log"][2]["at"]) >= time(&waiting["next_attempt_at"]));
    assert_eq!(receiver.count(), 3);
}

#[test]
fn an_attempt_cut_off_by_a_crash_is_made_again() {
    let receiver = Receiver::start(|request| match request.index {
        0 => Reply::Hang,
        _ => Reply::status(200),
    });
    let mut server = Server::start();
    server.register(&receiver.url(), json!({"retry_schedule": []}));
    let event_id = server.publish("account.created", json!({}));
    let first = receiver.first();

    server.crash_and_restart();

    server.wait_for_delivery(&event_id, "success");
    assert_eq!(receiver.requests()[1].body, first.body);
}

#[test]
fn a_signal_lets_running_attempts_end_and_stores_their_results() {
    for signal in ["TERM", "INT"] {
        let gate = Gate::default();
        let receiver = gate.receiver(200);
        let mut server = Server::start();
        server.register(&receiver.url(), json!({"max_in_flight": 2}));
        let event_ids = server.publish_many("account.created", 6);
        receiver.wait_for(2);

        server.signal(signal);
        wait_until("the API to close", || {
            server.call("GET", "/healthz").try_send().is_err()
        });
        // Longer than actix gives its arbiters when it handles the signal itself.
        std::thread::sleep(std::time::Duration::from_millis(500));
        gate.open();
        assert!(server.wait_for_exit().success());

        server.start_again();
        server.wait_for_deliveries("status=success", 6);
        let mut arrived = receiver.event_ids();
        arrived.sort();
        assert_eq!(arrived, event_ids);
    }
}

#[test]
fn without_resume_after_restart_a_waiting_retry_is_left_for_a_manual_one() {
    let flaky = FailsOnce::start();
    let mut server = Server::builder()
        .sqlite()
        .set("resume_after_restart", false)
        .start();
    let fields = json!({"retry_schedule": [0.01], "ordered": true});
    let endpoint = server.register(&flaky.receiver.url(), fields);
    let waiting = flaky.publish_and_pause(&server, &endpoint);
    let untried = server.publish("account.created", json!({}));

    server.restart();
    server.update(&endpoint, json!({"paused": false}));

    server.wait_for_delivery(&untried, "success");
    let left = server.wait_for_delivery(&waiting, "failed");
    assert_eq!(left["attempts"], 1);
    assert!(left["next_attempt_at"].is_null());
    assert_eq!(flaky.receiver.count(), 2);

    retry(&server, &left).data(202);
    server.wait_for_delivery(&waiting, "success");
}

#[test]
fn other_profiles_resume_whatever_resume_after_restart_says() {
    let flaky = FailsOnce::start();
    let mut server = Server::builder()
        .sqlite()
        .set("resume_after_restart", false)
        .start();
    let fields = json!({"retry_schedule": [0.01], "profile": "standard"});
    let endpoint = server.register(&flaky.receiver.url(), fields);
    let waiting = flaky.publish_and_pause(&server, &endpoint);

    server.restart();
    server.update(&endpoint, json!({"paused": false}));

    assert_eq!(server.wait_for_delivery(&waiting, "success")["attempts"], 2);
}
