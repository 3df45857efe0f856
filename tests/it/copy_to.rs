//! `outhook copy-to`: moving a stopped SQLite installation to PostgreSQL.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

use crate::routes::state_of;
use crate::support::*;

fn on_sqlite() -> Server {
    Server::builder().sqlite().start()
}

fn files_of(server: &Server) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(server.data_dir()).unwrap().map(Result::unwrap);
    entries
        .map(|file| (file.file_name(), fs::read(file.path()).unwrap()))
        .collect()
}

fn tables_in(database: &Database) -> String {
    database.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn history_waiting_retries_keys_and_secrets_survive_the_move() {
    let (mut old, healthy, down) = (on_sqlite(), Receiver::ok(), Receiver::answering(500));
    let entry = json!({"name": "invoice.paid", "description": "Ödendi\t\\N\n"});
    old.post(&format!("{WEBHOOKS}/events"), entry).data(201);
    let hadi = old.register(&healthy.url(), json!({"profile": "hadi"}));
    let fields = json!({"retry_schedule": vec![1; 50], "headers": {"X-Token": "kept-secret"}});
    let endpoint = old.register(&down.url(), fields);
    old.post(ROTATE_SIGNING_KEY, json!({"algorithm": "es256"}))
        .data(200);
    let publisher = old.with_new_key("publish", None);
    let data = r#"{"zz":"a\u0000İ😀","a":18446744073709551617,"f":1.10}"#;
    let publishing = publisher
        .call("POST", EVENTS)
        .header("Idempotency-Key", "before-the-move");
    let publishing = publishing.body(format!(r#"{{"event":"account.created","data":{data}}}"#));
    let signed = publishing.clone().signed();
    let retrying = text(&signed.send().data(202)["id"]);
    old.wait_for_deliveries("status=failed", 1);
    let finished = text(&old.wait_for_deliveries("status=success", 1)[0]["delivery_id"]);
    old.update(&endpoint, json!({"paused": true}));
    let new_secret = old.rotate(&endpoint);
    let pending = old.publish("account.created", json!({}));
    old.publish_many("plan.created", 3000);
    old.wait_until_idle(&hadi);
    let seen = |server: &Server| {
        let explained = server.list(&format!("{EVENTS}/{retrying}/explain"));
        json!([
            state_of(server),
            server.key_set(),
            server.delivery(&finished),
            server.stats(&hadi),
            explained
        ])
    };
    let before = seen(&old);
    old.stop();

    let database = Database::create();
    let counts = old.cli(&["--json", "copy-to", &database.url]).json();
    assert_eq!(counts["rows"]["events"], 3002);
    assert_eq!(counts["rows"]["deliveries"], 4);
    let new = old.another_node().postgres(database).start();
    assert!(seen(&new) == before);
    signed.via(&new).send().error(401, "UNAUTHORIZED");
    assert_eq!(publishing.via(&new).send().data(202)["id"], retrying);

    down.answer(200);
    let failures = down.count();
    new.update(&endpoint, json!({"paused": false}));
    let fresh = new.publish("account.created", json!({}));
    new.wait_until_idle(&endpoint);
    let retry = crate::profiles::attempts_at(&down, &retrying)
        .pop()
        .unwrap();
    assert!(retry.is_signed_with(&endpoint.secret) && retry.text().contains(data));
    assert_eq!(retry.header("x-token"), "kept-secret");
    assert!(down.wait_for_event(&pending).is_signed_with(&new_secret));
    let history = new.deliveries(&format!("event_id={retrying}&endpoint_id={}", endpoint.id));
    assert_eq!(history[0]["attempts"], failures + 1);
    let request = healthy.wait_for_event(&fresh);
    assert!(new.ec_keys().iter().all(|key| request.has_es256_from(key)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_source_stays_the_same_byte_for_byte_after_a_clean_stop_or_a_kill() {
    let mut server = on_sqlite();
    for (stop, events) in [
        (Server::kill as fn(&mut Server), "40"),
        (Server::stop, "80"),
    ] {
        server.publish_many("plan.created", 40);
        stop(&mut server);
        let (before, database) = (files_of(&server), Database::create());
        server.cli(&["copy-to", &database.url]).success();
        assert!(files_of(&server) == before);
        assert_eq!(database.query("SELECT count(*) FROM payloads"), events);
        server.start_again();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_running_source_is_refused() {
    let (server, database) = (on_sqlite(), Database::create());
    let message = server.cli(&["copy-to", &database.url]).failure();
    assert!(message.to_lowercase().contains("stop"), "{message}");
    assert_eq!(tables_in(&database), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_target_that_holds_data_is_refused_and_left_alone() {
    let mut server = on_sqlite();
    server.publish("plan.created", json!({}));
    server.stop();
    let (copied, foreign) = (Database::create(), Database::create());
    server.cli(&["copy-to", &copied.url]).success();
    foreign.query(r#"CREATE TABLE "Invoices" AS SELECT 1 AS id"#);
    for target in [&copied, &foreign] {
        let message = server.cli(&["copy-to", &target.url]).failure();
        assert!(message.contains("holds data"), "{message}");
    }
    assert_eq!(copied.query("SELECT count(*) FROM events"), "1");
    assert_eq!(tables_in(&foreign), "Invoices");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_that_fails_part_of_the_way_leaves_nothing_and_can_be_repeated() {
    let (mut server, database) = (on_sqlite(), Database::create());
    server.with_new_key("read", None);
    server.publish_many("plan.created", 100);
    server.stop();
    // SQLite stores any bytes as text, and PostgreSQL refuses these.
    server.execute("UPDATE api_keys SET name = CAST(x'00' AS TEXT)");
    let message = server.cli(&["copy-to", &database.url]).failure();
    assert!(message.contains("api_keys"), "{message}");
    assert_eq!(tables_in(&database), "");

    server.execute("UPDATE api_keys SET name = 'mended'");
    server.cli(&["copy-to", &database.url]).success();
    assert_eq!(database.query("SELECT count(*) FROM events"), "100");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_source_from_another_release_is_refused() {
    let (mut server, database) = (on_sqlite(), Database::create());
    server.stop();
    server.execute("UPDATE _sqlx_migrations SET version = version + 1000");
    let message = server.cli(&["copy-to", &database.url]).failure();
    assert!(message.contains("release"), "{message}");
}

#[test]
fn a_missing_source_or_a_bad_target_is_named_without_the_password() {
    let (mut server, closed) = (Server::builder().sqlite().build(), ClosedPort::new());
    let unreachable = format!("postgresql://app:hunter2@{}/outhook", closed.address());
    assert!(
        server
            .cli(&["copy-to", &unreachable])
            .failure()
            .contains("data_dir")
    );
    assert!(!server.data_dir().exists());

    server.start_again();
    server.stop();
    let other_scheme = unreachable.replace("postgresql", "mysql");
    let bad_port = "postgresql://app:hunter2@127.0.0.1:port/outhook";
    for url in [&unreachable, &other_scheme, bad_port] {
        let message = server.cli(&["copy-to", url]).failure();
        assert!(message.to_lowercase().contains("postgres"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}
