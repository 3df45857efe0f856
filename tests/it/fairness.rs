//! No receiver can take the sockets that another needs.

use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

const EVENT: &str = "account.created";

fn with_open_files(limit: u32) -> Server {
    // The receivers' ends of those sockets are in this process.
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let prelude = format!("ulimit -n {limit}");
    Server::builder().prelude(&prelude).start()
}

fn register_many(api: &Api, count: usize, receiver: &Receiver) {
    in_parallel(10, |_| {
        for _ in 0..count / 10 {
            api.register(
                &receiver.url(),
                json!({"events": [EVENT], "timeout_seconds": 60}),
            );
        }
    });
}

/// A hanging request holds its socket for a minute, so a healthy endpoint that had to wait for
/// one would be served only after the first failure.
fn assert_served_before_any_time_out(server: &Server, healthy: &Receiver) {
    for _ in 0..30 {
        healthy.wait_for_event(&server.publish(EVENT, json!({})));
        assert!(!server.has_delivery("status=failed"));
    }
}

#[test]
fn a_new_healthy_endpoint_is_served_while_200_others_hang() {
    let (hanging, healthy) = (Receiver::start(|_| Reply::Hang), Receiver::ok());
    let server = with_open_files(1024);
    register_many(&server, 200, &hanging);
    server.publish_many(EVENT, 20);
    hanging.wait_for(200);

    server.register(&healthy.url(), json!({}));
    assert_served_before_any_time_out(&server, &healthy);
}

#[test]
fn a_healthy_endpoint_is_served_while_more_hang_than_there_are_sockets() {
    let (hanging, healthy) = (Receiver::start(|_| Reply::Hang), Receiver::ok());
    let server = with_open_files(256);
    server.register(&healthy.url(), json!({}));
    server.wait_for_delivery(&server.publish(EVENT, json!({})), "success");
    register_many(&server, 300, &hanging);
    server.publish_many(EVENT, 5);
    hanging.wait_for(30);

    assert_served_before_any_time_out(&server, &healthy);
}

#[test]
fn two_thousand_endpoints_share_1024_open_files_without_spending_an_attempt() {
    let receiver = Receiver::start(|_| {
        sleep(Duration::from_millis(100));
        Reply::status(200)
    });
    let server = with_open_files(1024);
    register_many(&server, 2000, &receiver);

    server.publish_many(EVENT, 2);
    // Each poll is a new connection, for which the server must have a file left.
    server.wait_until_drained();

    let deliveries = server.deliveries("");
    assert_eq!(deliveries.len(), 4000);
    for delivery in deliveries {
        assert_eq!(delivery["status"], "success", "{delivery}");
        assert_eq!(delivery["attempts"], 1, "{delivery}");
    }
    assert_eq!(receiver.count(), 4000);
}

#[test]
fn an_endpoint_that_answers_keeps_its_concurrency_while_hanging_ones_fill_their_half() {
    let (hanging, gate) = (Receiver::start(|_| Reply::Hang), Gate::default());
    let held = gate.clone();
    let healthy = Receiver::start(move |request| {
        if request.index > 0 {
            held.wait();
        }
        Reply::status(200)
    });
    let server = with_open_files(256);
    register_many(&server, 100, &hanging);
    server.register(
        &healthy.url(),
        json!({"events": ["plan.created"], "timeout_seconds": 60}),
    );
    server.wait_for_delivery(&server.publish("plan.created", json!({})), "success");
    server.publish(EVENT, json!({}));
    hanging.wait_for(50);

    server.publish_many("plan.created", 16);
    healthy.wait_for(17);
    assert!(!server.has_delivery("status=failed"));
    gate.open();
}

#[test]
fn a_new_endpoint_gets_its_turn_while_busy_ones_want_every_socket() {
    let slow = Receiver::start(|_| {
        sleep(Duration::from_millis(200));
        Reply::status(200)
    });
    let (server, newcomer) = (with_open_files(128), Receiver::ok());
    register_many(&server, 100, &slow);
    server.publish_many(EVENT, 300);
    slow.wait_for(300);

    server.register(&newcomer.url(), json!({"events": ["plan.created"]}));
    newcomer.wait_for_event(&server.publish("plan.created", json!({})));
    assert!(slow.count() < 15_000, "it waited for the others' queues");
}

#[test]
fn one_endpoints_large_payloads_leave_room_for_anothers() {
    let answers_once = || {
        Receiver::start(|request| match request.index {
            0 => Reply::status(200),
            _ => Reply::Hang,
        })
    };
    let (server, greedy, other) = (Server::start(), answers_once(), answers_once());
    let fields = |event| json!({"events": [event], "max_in_flight": 64, "timeout_seconds": 60});
    let large = json!("x".repeat(1_000_000));
    for (receiver, event) in [(&greedy, EVENT), (&other, "plan.created")] {
        server.register(&receiver.url(), fields(event));
        server.wait_for_delivery(&server.publish(event, json!({})), "success");
    }
    for _ in 0..36 {
        server.publish(EVENT, large.clone());
    }
    other.wait_for_event(&server.publish("plan.created", large));
    assert!(!server.has_delivery("status=failed"));
}
