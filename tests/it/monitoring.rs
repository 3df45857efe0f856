//! An endpoint's stats, the Prometheus metrics and the log.

use std::time::Duration;

use crate::support::*;

fn publish(server: &Server) -> String {
    server.publish("account.created", json!({"card": "private-payload"}))
}

fn total(stats: &Value, field: &str) -> u64 {
    let hours = stats["hours"].as_array().unwrap().iter();
    hours.map(|hour| hour[field].as_u64().unwrap()).sum()
}

#[track_caller]
fn metric(server: &Server, series: &str) -> f64 {
    let page = server.get("/metrics").text;
    let prefix = format!("outhook_{series} ");
    let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
    let value = value.unwrap_or_else(|| panic!("no {series} in {page}"));
    value.parse().unwrap()
}

#[track_caller]
fn wait_for_metric(server: &Server, series: &str, expected: f64) {
    wait_until(&format!("{series} to be {expected}"), || {
        metric(server, series) == expected
    });
}

/// The JSON log records that mention `id`, each line of the log being one.
fn records_about(server: &Server, id: &str) -> Vec<Value> {
    let logs = server.logs();
    let complete = &logs[..logs.rfind('\n').unwrap_or(0)];
    let records = complete
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    records
        .filter(|record: &Value| record.to_string().contains(id))
        .collect()
}

#[test]
fn stats_follow_an_endpoint_through_an_outage_and_a_restart() {
    let mut server = Server::start();
    let receiver = Receiver::start(|request| {
        std::thread::sleep(Duration::from_millis(30));
        Reply::status(if (1..=2).contains(&request.index) {
            500
        } else {
            200
        })
    });
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": [3600]}));
    let fresh = server.stats(&endpoint);
    assert_eq!(fresh["backlog"], 0);
    for field in [
        "oldest_waiting_at",
        "waiting_on",
        "last_success_at",
        "failing_since",
    ] {
        assert_eq!(fresh.get(field), Some(&Value::Null), "{field}");
    }

    let [delivered, first, second] =
        [(); 3].map(|()| server.wait_for_attempts(&publish(&server), 1));
    server.update(&endpoint, json!({"muted_until": time_in(3600.0)}));
    server.crash_and_restart();
    let stats = server.stats(&endpoint);
    assert_eq!(stats["backlog"], 2);
    assert_eq!(stats["waiting_on"], "muted");
    assert_eq!(stats["oldest_waiting_at"], first["created_at"]);
    let in_order = [
        &delivered["created_at"],
        &stats["last_success_at"],
        &first["created_at"],
        &stats["failing_since"],
        &second["created_at"],
    ];
    assert!(in_order.map(text).is_sorted(), "{in_order:?}");
    assert_eq!(
        (total(&stats, "successes"), total(&stats, "failures")),
        (1, 2)
    );
    let hours = stats["hours"].as_array().unwrap();
    let busy = hours.iter().find(|hour| hour["successes"] == 1).unwrap();
    assert!(text(&busy["hour"]).ends_with(":00:00.000000+00:00"));
    assert!(busy["average_latency_ms"].as_f64() >= Some(30.0));
    assert!(busy["max_latency_ms"].as_f64() >= busy["average_latency_ms"].as_f64());

    server.update(&endpoint, json!({"muted_until": ""}));
    server.wait_for_delivery(&publish(&server), "success");
    assert_eq!(server.stats(&endpoint)["failing_since"], Value::Null);
}

#[test]
fn metrics_count_events_attempts_and_dead_letters_with_no_label_per_endpoint() {
    let (server, receiver) = (Server::start(), Receiver::failing_first(3));
    assert_eq!(metric(&server, r#"attempts_total{outcome="failure"}"#), 0.0);
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": [0.01]}));
    server.publish_many("plan.created", 5);
    server
        .post(EVENTS, json!({"event": "un.known", "data": 1}))
        .error(400, "EVENT_VALIDATION");
    assert_eq!(metric(&server, "events_accepted_total"), 5.0);
    server.wait_for_delivery(&publish(&server), "dead_letter");
    server.wait_for_delivery(&publish(&server), "success");

    wait_for_metric(&server, r#"attempts_total{outcome="success"}"#, 1.0);
    wait_for_metric(&server, r#"attempts_total{outcome="failure"}"#, 3.0);
    wait_for_metric(&server, "attempt_duration_seconds_count", 4.0);
    wait_for_metric(&server, "dead_letters_total", 1.0);
    assert!(metric(&server, "commit_duration_seconds_count") >= 4.0);
    assert_eq!(metric(&server, "store_writable"), 1.0);

    let page = server.get("/metrics").text;
    assert!(!page.contains(&endpoint.id));
    assert!(
        page.lines()
            .all(|line| line.starts_with('#') || line.starts_with("outhook_"))
    );

    server.update(&endpoint, json!({"paused": true}));
    server.publish_many("account.created", 4);
    server.delete(&endpoint.path).data(200);
    wait_for_metric(&server, "dead_letters_total", 5.0);
}

#[test]
fn the_backlog_and_the_age_of_its_oldest_due_delivery_rise_and_fall() {
    let (mut server, receiver) = (Server::start(), Receiver::failing_first(1));
    let endpoint = server.register(&receiver.url(), json!({"retry_schedule": [3600]}));
    server.wait_for_attempts(&publish(&server), 1);
    server.update(&endpoint, json!({"rate_limit": 0.01}));
    server.publish_many("account.created", 4);
    server.crash_and_restart();
    wait_until("an overdue backlog", || {
        metric(&server, "oldest_due_age_seconds") >= 1.0 && metric(&server, "backlog") >= 3.0
    });

    server.update(&endpoint, json!({"rate_limit": 0}));
    // What is left is the retry, which is not due for an hour.
    wait_for_metric(&server, "backlog", 1.0);
    wait_for_metric(&server, "oldest_due_age_seconds", 0.0);
}

#[test]
fn each_failed_attempt_is_one_log_record_and_a_success_is_one_only_at_debug_level() {
    for (level, expected) in [("info", 2), ("outhook=debug", 3)] {
        let server = Server::builder().set("log_format", "json");
        let mut server = server.env("RUST_LOG", level).start();
        let receiver = Receiver::failing_first(2);
        let url = receiver.url().replace("//", "//user:url-password@");
        let endpoint = server.register(&url, json!({"retry_schedule": [0.01, 0.01]}));
        let id = publish(&server);
        let delivery = server.wait_for_delivery(&id, "success");
        server.stop();

        let records = records_about(&server, &text(&delivery["delivery_id"]));
        assert_eq!(records.len(), expected, "{records:#?}");
        for (place, record) in records.iter().enumerate() {
            assert_eq!(record["level"], ["WARN", "WARN", "DEBUG"][place]);
            assert_eq!(record["endpoint_id"], endpoint.id);
            assert_eq!(record["event_id"], id);
            assert_eq!(record["attempt"], place + 1);
            assert_eq!(record["response_status"], [500, 500, 200][place]);
        }
        for secret in [
            &endpoint.secret,
            &server.key.secret,
            "url-password",
            "private-payload",
        ] {
            assert!(!server.logs().contains(secret), "{secret}");
        }
    }
}

#[test]
fn each_change_of_an_endpoints_state_is_one_log_record() {
    let server = Server::builder().set("log_format", "json").start();
    let receiver = Receiver::answering(410);
    let endpoint = server.register(&receiver.url(), json!({"profile": "standard"}));
    let mut seen = 0;
    let mut expect_record = |naming: &str| {
        let records = eventually(naming, || {
            let mut records = records_about(&server, &endpoint.id);
            records.retain(|record| record.get("attempt").is_none());
            (records.len() > seen).then_some(records)
        });
        assert_eq!(records.len(), seen + 1, "{records:#?}");
        assert!(
            records[seen].to_string().contains(naming),
            "{}",
            records[seen]
        );
        seen += 1;
    };
    expect_record("created");
    for (change, naming) in [
        (json!({"paused": true}), "paused"),
        (json!({"paused": false}), "paused"),
        (json!({"muted_until": time_in(3600.0)}), "muted"),
        (json!({"muted_until": ""}), "muted"),
        (json!({"enabled": false}), "abled"),
        (json!({"enabled": true}), "abled"),
    ] {
        server.update(&endpoint, change);
        expect_record(naming);
    }
    server.rotate(&endpoint);
    expect_record("rotated");
    publish(&server);
    expect_record("gone");
    server.delete(&endpoint.path).data(200);
    expect_record("deleted");
}
