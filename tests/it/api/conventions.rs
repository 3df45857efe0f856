use jiff::Timestamp;

use super::{AUDIT_LOGS, BATCH, CATALOG, IDLE_URL};
use crate::support::*;

#[test]
fn health_checks_need_no_key() {
    let server = Server::start();
    for path in ["/healthz", "/readyz"] {
        assert_eq!(server.call("GET", path).anonymous().send().status, 200);
    }
}

#[test]
fn a_success_is_json_with_status_and_data() {
    let server = Server::start();
    let answer = server.get(WEBHOOKS);
    assert_eq!(answer.header("content-type"), Some("application/json"));
    let empty = json!({"items": [], "limit": 50, "offset": 0, "next_cursor": null});
    assert_eq!(answer.json, json!({"status": "success", "data": empty}));
}

#[test]
fn unknown_routes_and_methods_get_the_error_shape() {
    let server = Server::start();
    for path in ["/nothing", "/api/v1/nothing", "/api/v1/events/a/b/c"] {
        let answer = server.get(path);
        answer.error(404, "NOT_FOUND");
        assert_eq!(keys(&answer.json), ["status", "code", "message"]);
    }
    for (method, path) in [("DELETE", EVENTS), ("PATCH", WEBHOOKS), ("PUT", AUDIT_LOGS)] {
        let answer = server.call(method, path).send();
        answer.error(405, "METHOD_NOT_ALLOWED");
    }
}

#[test]
fn unknown_ids_of_any_form_are_not_found() {
    let server = Server::start();
    let routes = [
        (WEBHOOKS, "whk_", "WEBHOOK_NOT_FOUND"),
        (DELIVERIES, "dlv_", "DELIVERY_NOT_FOUND"),
        (EVENTS, "evt_", "EVENT_NOT_FOUND"),
    ];
    for (path, prefix, code) in routes {
        let well_formed = format!("{prefix}{}", "0".repeat(32));
        for id in [&well_formed, "7", "a%00b", "%27%20OR%201=1", "%C4%B0"] {
            server.get(&format!("{path}/{id}")).error(404, code);
        }
    }
}

#[test]
fn unreadable_bodies_are_refused_on_every_route() {
    let server = Server::start();
    let routes = [
        (WEBHOOKS, "WEBHOOK_VALIDATION"),
        (EVENTS, "EVENT_VALIDATION"),
        (BATCH, "EVENT_VALIDATION"),
        (CATALOG, "EVENT_VALIDATION"),
        (AUDIT_LOGS, "AUDIT_VALIDATION"),
    ];
    let bodies: [&[u8]; 8] = [
        b"",
        b"{",
        b"[]",
        b"null",
        b"\"text\"",
        b"a=1&b=2",
        b"{} {}",
        b"{\"a\":\"\xff\"}",
    ];
    for (path, code) in routes {
        for body in bodies {
            server.call("POST", path).body(body).send().error(400, code);
        }
    }
    assert!(server.list(EVENTS).is_empty() && server.list(AUDIT_LOGS).is_empty());
}

#[test]
fn unknown_fields_are_refused_by_name() {
    let server = Server::start();
    let event = json!({"event": "account.created", "data": {}});
    let endpoint = json!({"url": IDLE_URL, "events": ["*"]});
    let cases = [
        (WEBHOOKS, "WEBHOOK_VALIDATION", endpoint),
        (EVENTS, "EVENT_VALIDATION", event.clone()),
        (BATCH, "EVENT_VALIDATION", json!({"events": [event]})),
        (CATALOG, "EVENT_VALIDATION", json!({"name": "a.b"})),
        (
            AUDIT_LOGS,
            "AUDIT_VALIDATION",
            json!({"action": "a", "actor": "admin"}),
        ),
    ];
    for (path, code, mut body) in cases {
        body["colour"] = json!("red");
        server.post(path, body).error_naming(400, code, "colour");
    }
}

#[test]
fn unknown_query_parameters_are_refused_by_name() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({}));
    let routes = [
        (WEBHOOKS, "WEBHOOK_VALIDATION"),
        (&endpoint.path, "WEBHOOK_VALIDATION"),
        (DELIVERIES, "WEBHOOK_VALIDATION"),
        (EVENTS, "EVENT_VALIDATION"),
        (CATALOG, "EVENT_VALIDATION"),
        (AUDIT_LOGS, "AUDIT_VALIDATION"),
    ];
    for (path, code) in routes {
        let answer = server.get(&format!("{path}?colour=red"));
        answer.error_naming(400, code, "colour");
    }
    let answer = server.delete(&format!("{}?dry_run=true", endpoint.path));
    answer.error_naming(400, "WEBHOOK_VALIDATION", "dry_run");
    server.get(&endpoint.path).data(200);
}

#[test]
fn json_is_read_whatever_the_content_type_says() {
    let server = Server::start();
    let call = server.call("POST", EVENTS);
    let call = call.body("\r\n{\"event\": \"plan.created\",\r\n \"data\": 1}\r\n");
    call.clone().without("content-type").send().data(202);
    let as_curl_sends_it = call.header("content-type", "application/x-www-form-urlencoded");
    as_curl_sends_it.send().data(202);
}

#[test]
fn a_nul_in_a_filter_is_no_server_error() {
    let server = Server::start();
    let filters = [
        (WEBHOOKS, "tenant"),
        (EVENTS, "tenant"),
        (EVENTS, "event_type"),
        (AUDIT_LOGS, "action"),
        (AUDIT_LOGS, "username"),
        (DELIVERIES, "endpoint_id"),
        (DELIVERIES, "event_id"),
        (DELIVERIES, "event_type"),
    ];
    for (path, filter) in filters {
        let answer = server.get(&format!("{path}?{filter}=a%00b"));
        assert!(matches!(answer.status, 200 | 400), "{}", answer.text);
    }
}

#[test]
fn times_are_utc_on_a_server_three_hours_east() {
    let receiver = Receiver::ok();
    let server = Server::builder().env("TZ", "<+03>-3").start();
    let before = in_seconds(-1);
    let endpoint = server.register(&receiver.url(), json!({}));
    let row = json!({"action": "account.created", "actor": "admin"});
    let row = server.post(AUDIT_LOGS, row).data(201);
    let delivery = server.wait_for_delivery(&text(&row["event_id"]), "success");
    let envelope = receiver.first().json();

    let times = [
        time(&endpoint.data["created_at"]),
        time(&endpoint.data["updated_at"]),
        time(&row["timestamp"]),
        time(&delivery["created_at"]),
        time(&delivery["updated_at"]),
        time(&delivery["attempt_log"][0]["at"]),
        time(&envelope["data"]["timestamp"]),
        Timestamp::from_second(envelope["created"].as_i64().unwrap()).unwrap(),
    ];
    for time in times {
        assert!((before..=Timestamp::now()).contains(&time), "{time}");
    }
    let muted = server.update(&endpoint, json!({"muted_until": "2099-05-23T10:00:00"}));
    assert_eq!(muted["muted_until"], "2099-05-23T10:00:00.000000+00:00");
}

#[test]
fn every_spelling_of_a_time_reads_the_same() {
    let server = Server::start();
    let endpoint = server.register(IDLE_URL, json!({}));
    for spelling in [
        "2099-05-23",
        "2099-05-23T00:00:00",
        "2099-05-23 00:00:00",
        "2099-05-23T00:00:00Z",
        "2099-05-23T00:00:00.000000+00:00",
        "2099-05-23T03:00:00+03:00",
        "2099-05-22 19:00:00-05:00",
    ] {
        server.update(&endpoint, json!({"muted_until": ""}));
        let muted = server.update(&endpoint, json!({"muted_until": spelling}));
        let expected = "2099-05-23T00:00:00.000000+00:00";
        assert_eq!(muted["muted_until"], expected, "{spelling}");
    }
}
