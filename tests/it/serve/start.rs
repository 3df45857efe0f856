use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

const OTHER_MASTER_KEY: &str = "ZmVkY2JhOTg3NjU0MzIxMGZlZGNiYTk4NzY1NDMyMTA=";

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn without_keys() -> ServerBuilder {
    let builder = Server::builder().sqlite();
    builder
        .unset("master_key")
        .unset("api_key")
        .unset("api_secret")
}

fn generated_admin(server: &Server) -> Api {
    let file = fs::read_to_string(server.data_dir().join("admin-key.toml")).unwrap();
    let file: toml::Table = file.parse().unwrap();
    let field = |name: &str| file[name].as_str().unwrap().to_string();
    server.with_key(Key {
        id: field("api_key"),
        secret: field("api_secret"),
    })
}

#[test]
fn the_first_start_makes_a_private_folder_and_keys_and_says_where() {
    let server = without_keys().prelude("umask 022").start();
    let folder = server.data_dir();
    assert_eq!(mode(&folder), 0o700);
    assert!(folder.join("outhook.db").exists());
    for file in ["master.key", "admin-key.toml"] {
        assert_eq!(mode(&folder.join(file)), 0o600);
        wait_until(&format!("{file} to be named"), || {
            server.stdout().contains(file)
        });
    }
    let admin = generated_admin(&server);
    admin.call("GET", WEBHOOKS).signed().send().data(200);
    assert!(!(server.stdout() + &server.logs()).contains(&admin.key.secret));
}

#[test]
fn generated_keys_serve_again_after_a_restart() {
    let receiver = Receiver::ok();
    let mut server = without_keys().start();
    let admin = generated_admin(&server);
    let endpoint = admin.register(&receiver.url(), json!({}));
    server.restart();
    admin.publish("account.created", json!({}));
    assert!(receiver.first().is_signed_with(&endpoint.secret));
}

#[test]
fn keys_from_the_settings_are_not_written_to_the_folder() {
    let server = Server::builder()
        .sqlite()
        .set("data_dir", "deep/er/data")
        .start();
    assert!(server.data_dir().join("outhook.db").exists());
    for file in ["master.key", "admin-key.toml"] {
        assert!(!server.data_dir().join(file).exists());
    }
}

#[test]
fn a_changed_admin_secret_replaces_the_old_one() {
    let mut server = Server::start();
    server.set("api_secret", "a-new-secret-after-a-leak");
    server.restart();
    server.get(WEBHOOKS).error(401, "UNAUTHORIZED");
    let key = Key {
        secret: "a-new-secret-after-a-leak".into(),
        ..server.key.clone()
    };
    server.with_key(key).get(WEBHOOKS).data(200);
}

#[test]
fn a_second_process_on_the_same_folder_is_refused() {
    let server = Server::builder().sqlite().start();
    let folder = server.data_dir().display().to_string();
    let message = server.another_node().set("data_dir", &folder).refused();
    assert!(
        message.contains(&folder) && message.contains("nother"),
        "{message}"
    );
    server.publish("account.created", json!({}));
}

#[test]
fn a_wrong_master_key_is_refused_and_harms_nothing() {
    let receiver = Receiver::ok();
    let mut server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({}));
    server.stop();

    server.set("master_key", OTHER_MASTER_KEY);
    let message = server.start_refused();
    assert!(
        message.contains("master") && !message.contains(OTHER_MASTER_KEY),
        "{message}"
    );

    server.set("master_key", MASTER_KEY);
    server.start_again();
    server.publish("account.created", json!({}));
    assert!(receiver.first().is_signed_with(&endpoint.secret));
}

#[test]
fn a_lost_master_key_is_not_replaced_by_a_new_one() {
    let mut server = without_keys().start();
    server.stop();
    let file = server.data_dir().join("master.key");
    let key = fs::read_to_string(&file).unwrap();
    fs::remove_file(&file).unwrap();

    assert!(server.start_refused().contains("master"));
    assert!(!file.exists());

    fs::write(&file, format!("{}\r\n", key.trim())).unwrap();
    server.start_again();
}

#[test]
fn a_database_from_a_newer_release_is_refused() {
    const NEWER: &str = "INSERT INTO _sqlx_migrations \
        (version, description, success, checksum, execution_time) VALUES (9999, 'newer', true, 'x', 0)";
    let mut server = Server::start();
    server.stop();
    server.execute(NEWER);
    let message = server.start_refused();
    assert!(message.contains("newer"), "{message}");
}

#[test]
fn a_file_that_is_no_database_is_refused_and_left_alone() {
    let mut server = Server::builder().sqlite().build();
    let file = server.data_dir().join("outhook.db");
    let content = "somebody's notes\n".repeat(100);
    fs::create_dir(server.data_dir()).unwrap();
    fs::write(&file, &content).unwrap();

    let message = server.start_refused();
    assert!(message.contains("outhook.db"), "{message}");
    assert_eq!(fs::read_to_string(file).unwrap(), content);
}

#[test]
fn a_port_that_is_taken_is_named() {
    let occupant = Receiver::ok();
    let message = Server::builder()
        .set("listen", occupant.address())
        .refused();
    assert!(
        message.contains(&occupant.address().to_string()),
        "{message}"
    );
}
