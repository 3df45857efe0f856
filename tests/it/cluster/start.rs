//! Starting a node.

use std::net::TcpListener;

use super::{EVENT, builder, three_nodes};
use crate::support::*;

const PASSWORD: &str = "hunter2-hunter2";

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_that_start_together_on_an_empty_database_agree_on_everything() {
    let receiver = Receiver::ok();
    let nodes = three_nodes(builder());

    let key_set = nodes[0].get("/jwks.json").json;
    assert_eq!(key_set["keys"].as_array().unwrap().len(), 2, "{key_set}");
    nodes[0].register(&receiver.url(), json!({}));
    for node in &nodes {
        assert_eq!(node.get("/jwks.json").json, key_set);
        node.wait_for_delivery(&node.publish(EVENT, json!({})), "success");
    }
    assert_eq!(receiver.count(), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_loses_its_connection_while_starting_still_starts() {
    const LOCKS: &str = "pg_locks WHERE relation = 'event_types'::regclass
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    let first = builder().start();
    let database = first.database().unwrap();
    let evict_the_next_writer = format!(
        "SET statement_timeout = '60s'; DO $$ BEGIN
             LOCK TABLE event_types;
             WHILE NOT EXISTS (SELECT FROM {LOCKS} AND NOT granted) LOOP
                 PERFORM pg_sleep(0.02);
             END LOOP;
             PERFORM pg_terminate_backend(pid) FROM {LOCKS} AND NOT granted;
         END $$"
    );

    let second = std::thread::scope(|scope| {
        scope.spawn(|| database.query(&evict_the_next_writer));
        let held = format!("SELECT count(*) FROM {LOCKS} AND granted");
        wait_until("the lock", || database.query(&held) == "1");
        first.another_node().start()
    });

    second.wait_for_log("terminating connection");
    super::wait_for_even_shares(&second, 2);
}

#[test]
fn a_database_that_refuses_or_never_answers_stops_the_start_without_showing_the_password() {
    let refusing = ClosedPort::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = [refusing.address(), silent.local_addr().unwrap()];
    in_parallel(2, |n| {
        let url = format!("postgresql://outhook:{PASSWORD}@{}/outhook", addresses[n]);
        let message = Server::builder()
            .sqlite()
            .set("database_url", url)
            .refused();
        assert!(message.contains("database"), "{message}");
        assert!(!message.contains(PASSWORD), "{message}");
    });
}

#[test]
fn a_malformed_database_url_is_named_without_showing_the_password() {
    for (scheme, port) in [("postgresql", "port"), ("mysql", "1")] {
        let url = format!("{scheme}://outhook:{PASSWORD}@127.0.0.1:{port}/outhook");
        let message = Server::builder()
            .sqlite()
            .set("database_url", url)
            .refused();
        assert!(message.contains("database_url"), "{message}");
        assert!(!message.contains(PASSWORD), "{message}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_without_the_clusters_master_key_does_not_start() {
    const OTHER_KEY: &str = "ZmVkY2JhOTg3NjU0MzIxMGZlZGNiYTk4NzY1NDMyMTA=";
    let first = builder().start();

    let missing = first.another_node().unset("master_key").refused();
    let different = first.another_node().set("master_key", OTHER_KEY).refused();

    for message in [missing, different] {
        assert!(
            message.replace('_', " ").contains("master key"),
            "{message}"
        );
        assert!(!message.contains(OTHER_KEY), "{message}");
    }
    assert_eq!(
        first.get(super::NODES).data(200).as_array().unwrap().len(),
        1
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_cannot_be_told_not_to_resume() {
    let message = builder().set("resume_after_restart", false).refused();
    assert!(message.contains("resume_after_restart"), "{message}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_is_refused_only_if_its_encoding_cannot_hold_every_answer() {
    let encoded = |name| {
        let options = format!("ENCODING {name} LOCALE 'C' TEMPLATE template0");
        Server::builder().postgres(Database::create_with(&options))
    };
    assert!(encoded("LATIN1").refused().contains("LATIN1"));

    let answer = "€ İ😀\u{1}";
    let receiver = Receiver::start(move |_| Reply::with(200, &[], answer));
    let server = encoded("SQL_ASCII").start();
    server.register(&receiver.url(), json!({"description": answer}));
    let delivery = server.wait_for_delivery(&server.publish(EVENT, json!(answer)), "success");
    let delivery = server.delivery(&text(&delivery["delivery_id"]));
    assert_eq!(delivery["response_excerpt"], answer);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_databases_default_isolation_level_does_not_matter() {
    let database = Database::create();
    let name = database.query("SELECT current_database()");
    database.query(&format!(
        "ALTER DATABASE {name} SET default_transaction_isolation = serializable"
    ));
    let nodes = three_nodes(Server::builder().postgres(database));
    in_parallel(6, |n| {
        for _ in 0..20 {
            nodes[n % 3].publish(EVENT, json!({}));
        }
    });
}
