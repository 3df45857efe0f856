use super::{AUDIT_LOGS, IDLE_URL};
use crate::support::*;

fn page(server: &Server, path: &str, query: &str) -> (Vec<Value>, Value) {
    let page = server.get(&format!("{path}?{query}")).data(200);
    (page["items"].as_array().unwrap().clone(), page)
}

/// One batch gives its events, and their deliveries, one timestamp. Newest first.
fn server_with_120_deliveries() -> (Server, Vec<String>) {
    let server = Server::start();
    server.register(IDLE_URL, json!({"paused": true}));
    let mut ids = server.publish_many("account.created", 120);
    ids.reverse();
    (server, ids)
}

#[test]
fn a_page_has_the_newest_fifty_unless_told_otherwise() {
    let (server, ids) = server_with_120_deliveries();
    let (items, first) = page(&server, DELIVERIES, "");
    assert_eq!(column(&items, "event_id"), ids[..50]);
    assert_eq!(keys(&first), ["items", "limit", "offset", "next_cursor"]);
    assert_eq!([&first["limit"], &first["offset"]], [50, 0]);

    let (items, asked) = page(&server, DELIVERIES, "limit=7&offset=3");
    assert_eq!(column(&items, "event_id"), ids[3..10]);
    assert_eq!([&asked["limit"], &asked["offset"]], [7, 3]);
}

#[test]
fn offsets_list_rows_with_one_timestamp_once_each() {
    let (server, ids) = server_with_120_deliveries();
    for (path, field) in [(DELIVERIES, "event_id"), (EVENTS, "id")] {
        let pages = [0, 50, 100, 150].map(|at| page(&server, path, &format!("offset={at}")).0);
        let rows = pages.concat();
        assert_eq!(rows[0]["created_at"], rows[119]["created_at"]);
        assert_eq!(column(&rows, field), ids);
    }
}

#[test]
fn a_cursor_pages_stably_while_rows_arrive() {
    for (path, field) in [(DELIVERIES, "event_id"), (EVENTS, "id")] {
        let (server, ids) = server_with_120_deliveries();
        let (mut rows, mut last) = page(&server, path, "limit=40");
        for _ in 0..2 {
            server.publish_many("account.created", 3);
            let query = format!("limit=40&cursor={}", text(&last["next_cursor"]));
            let (items, next) = page(&server, path, &query);
            rows.extend(items);
            last = next;
        }
        assert_eq!(column(&rows, field), ids);
        assert!(last["next_cursor"].is_null());
    }
}

#[test]
fn endpoints_and_audit_rows_page_the_same_way() {
    let server = Server::start();
    for _ in 0..5 {
        server.register(IDLE_URL, json!({}));
    }
    for path in [WEBHOOKS, AUDIT_LOGS] {
        let all = server.list(path);
        let (items, first) = page(&server, path, "limit=2");
        assert_eq!(items, all[..2]);
        assert_eq!(page(&server, path, "limit=2&offset=2").0, all[2..4]);
        let onward = format!("cursor={}", text(&first["next_cursor"]));
        assert_eq!(page(&server, path, &onward).0, all[2..]);
    }
}

#[test]
fn bad_paging_is_refused_by_name() {
    let server = Server::start();
    for (path, code) in [
        (WEBHOOKS, "WEBHOOK_VALIDATION"),
        (DELIVERIES, "WEBHOOK_VALIDATION"),
        (EVENTS, "EVENT_VALIDATION"),
        (AUDIT_LOGS, "AUDIT_VALIDATION"),
    ] {
        for (name, value) in [
            ("limit", "0"),
            ("limit", "501"),
            ("limit", "ten"),
            ("offset", "-1"),
            ("offset", "99999999999999999999"),
            ("cursor", "nonsense"),
        ] {
            server
                .get(&format!("{path}?{name}={value}"))
                .error_naming(400, code, name);
        }
        for limit in [1, 500] {
            assert_eq!(
                page(&server, path, &format!("limit={limit}")).1["limit"],
                limit
            );
        }
    }
}
