//! `outhook send`.

use std::fs::{self, File};

use super::*;

fn numbered(count: usize) -> String {
    let line = |n| format!("{{\"event\":\"account.created\",\"data\":{{\"n\":{n}}}}}\n");
    (0..count).map(line).collect()
}

fn send_file(server: &Server, content: &str, options: &str) -> Finished {
    fs::write(server.dir().join("events.jsonl"), content).unwrap();
    cli(server, &format!("send --file events.jsonl {options}"))
}

#[test]
fn one_event_arrives_with_its_tenant_and_its_bytes() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.register(&receiver.url(), json!({"tenant": "acme"}));
    let data = r#"{"z": 18446744073709551617, "f": 1.10, "s": "İğ \u0000"}"#;
    let said = server
        .cli(&["send", "account.created", data, "--tenant", "acme"])
        .success();

    let request = receiver.first();
    assert_has(&said, &[request.event_id()]);
    assert_has(
        request.text(),
        &[r#"{"z":18446744073709551617,"f":1.10,"s":"İğ \u0000"}"#],
    );
}

#[test]
fn a_file_saved_on_windows_is_the_same_file_and_arrives_in_order() {
    let receiver = Receiver::ok();
    let server = Server::start();
    server.register(&receiver.url(), json!({"ordered": true}));
    let windows = format!("\u{feff}\r\n{}", numbered(3).replace('\n', "\r\n\r\n"));
    assert_eq!(
        send_file(&server, &windows, "").success(),
        "Sent 3 events.\n"
    );
    let numbers = receiver
        .wait_for(3)
        .into_iter()
        .map(|request| request.json()["data"]["n"].take());
    assert_eq!(Value::from_iter(numbers), json!([0, 1, 2]));

    let again = send_file(&server, &numbered(3), "--json").json();
    assert_eq!(again, json!({"sent": 0, "already_sent": 3}));
    let mut piped = server.command();
    piped.args(["send", "--file", "-", "--label", "second"]);
    piped.stdin(File::open(server.dir().join("events.jsonl")).unwrap());
    assert_eq!(run(&mut piped).success(), "Sent 3 events.\n");
    assert_eq!(server.list(EVENTS).len(), 6);
}

#[test]
fn bad_lines_are_named_and_nothing_is_sent() {
    let server = Server::start();
    let deep = format!("{}{}", "[".repeat(129), "]".repeat(129));
    let file = [
        &numbered(600),
        "{\"event\":\"account.craeted\",\"data\":{}}\n\n{\"event\":\n",
        "{\"event\":\"account.created\",\"data\":{},\"tenant\":\"*\"}\n",
        &format!("{{\"event\":\"account.created\",\"data\":{deep}}}\n"),
    ];
    let causes = [
        "line 601",
        "account.craeted",
        "line 603",
        "line 604: tenant",
        "line 605: data",
    ];
    assert_fails(send_file(&server, &file.concat(), ""), 2, &causes);
    assert_eq!(server.list(EVENTS).len(), 0);
    assert_fails(
        cli(&server, "send --file absent.jsonl"),
        2,
        &["absent.jsonl"],
    );
}

#[test]
fn a_run_whose_answer_was_lost_is_finished_by_the_next_without_doubling() {
    let server = Server::start();
    let address = server.url().replace("http://", "").parse().unwrap();
    // The server commits the second batch, but its answer never comes back.
    let link = Receiver::start(
        move |request| match (request.index, relay(request, address)) {
            (2, _) => Reply::Close,
            (_, answer) => answer,
        },
    );
    let file = numbered(1300);
    let interrupted = send_file(&server, &file, &format!("--url http://{}", link.address()));
    assert_fails(interrupted, 3, &["500 of 1300", "line 501"]);
    assert_eq!(server.list(EVENTS).len(), 1000);

    let finished = send_file(&server, &file, "--json").json();
    assert_eq!(finished, json!({"sent": 300, "already_sent": 1000}));
    assert_eq!(server.list(EVENTS).len(), 1300);
}

#[test]
fn a_batch_that_would_make_too_many_deliveries_is_split() {
    let server = Server::start();
    let nowhere = ClosedPort::new();
    for _ in 0..201 {
        server.register(&nowhere.url(), json!({"paused": true}));
    }
    assert_eq!(
        send_file(&server, &numbered(500), "--json").json()["sent"],
        500
    );
    assert_eq!(
        send_file(&server, &numbered(500), "--json").json()["already_sent"],
        500
    );
    assert_eq!(server.list(EVENTS).len(), 500);
}

#[test]
fn a_key_that_may_only_publish_can_send_a_file() {
    let mut server = Server::start();
    let key = server.with_new_key("publish", None).key;
    server.set("api_key", key.id);
    server.set("api_secret", key.secret);
    assert_eq!(
        send_file(&server, &numbered(1), "").success(),
        "Sent 1 event.\n"
    );
}

#[test]
fn an_event_over_the_servers_own_limit_holds_its_whole_batch_back() {
    let mut server = Server::builder().set("max_event_bytes", 2000).start();
    server.unset("max_event_bytes");
    let large = json!({"event": "account.created", "data": "x".repeat(3000)});
    let refused = send_file(&server, &format!("{}{large}", numbered(3)), "");
    assert_fails(refused, 2, &["0 of 4", "max_event_bytes"]);
    assert_eq!(server.list(EVENTS).len(), 0);
}
