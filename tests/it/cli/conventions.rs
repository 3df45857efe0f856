//! What all commands share, and the commands that need no endpoint.

use std::fs;

use tempfile::TempDir;

use super::*;

#[test]
fn demo_shows_a_delivery_and_a_retry_and_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let mut demo = outhook();
    demo.arg("demo")
        .current_dir(&folder)
        .env("TMPDIR", folder.path());
    let shown = run(demo.env("OUTHOOK_DATA_DIR", "real-data")).success();

    assert_eq!(shown.matches("verified").count(), 3, "{shown}");
    assert_has(
        &shown,
        &["answered 500", "success: HTTP 200", "then HTTP 200"],
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_first_start_says_where_the_keys_are_and_the_cli_finds_them() {
    let port = ClosedPort::new();
    let folder = TempDir::new().unwrap();
    let settings = format!("\u{feff}\r\nlisten = \"{}\"\r\n\r\n", port.address());
    fs::write(folder.path().join("saved-on-windows.toml"), settings).unwrap();
    let command = |arguments: &[&str]| {
        let mut command = outhook();
        command.current_dir(&folder).args(arguments);
        command.args(["--config", "saved-on-windows.toml"]);
        command
    };
    let mut server = Program::start(&mut command(&["serve"]));
    server.line_with(&["outhook deliveries list"]);
    assert_has(
        &run(&mut command(&["send", "plan.created"])).success(),
        &["evt_"],
    );
    assert_eq!(server.interrupt(), Some(0));

    let data = folder.path().canonicalize().unwrap().join("outhook-data");
    let [master, admin] = ["master.key", "admin-key.toml"].map(|name| data.join(name));
    let panel = format!("http://{}/admin", port.address());
    assert_has(
        &server.stdout(),
        &[master.to_str().unwrap(), admin.to_str().unwrap(), &panel],
    );
    let admin: toml::Table = fs::read_to_string(admin).unwrap().parse().unwrap();
    let master = fs::read_to_string(master).unwrap();
    for secret in [master.trim(), admin["api_secret"].as_str().unwrap()] {
        assert!(!(server.stdout() + &server.stderr()).contains(secret));
    }
}

#[test]
fn json_logs_are_one_object_a_line_and_rust_log_sets_the_level() {
    let logs = |builder: ServerBuilder| {
        let mut server = builder.set("log_format", "json").start();
        server.stop();
        let records = server
            .logs()
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<Vec<Value>, _>>();
        records.unwrap()
    };
    assert!(
        logs(Server::builder())
            .iter()
            .any(|record| record["level"] == "INFO")
    );
    assert_eq!(
        logs(Server::builder().env("RUST_LOG", "error")),
        [] as [Value; 0]
    );
}

#[test]
fn exit_codes_tell_the_kinds_of_failure_apart() {
    let server = Server::start();
    let closed = ClosedPort::new();
    let other = Receiver::ok();
    let missing = format!("endpoints show whk_{}", "0".repeat(32));
    for (line, code, cause) in [
        ("send account.created {", 2, "not JSON"),
        ("send account.craeted", 2, "account.craeted"),
        ("endpoints list --url localhost:8470", 2, "http or https"),
        ("deliveries list --since yesterday-ish", 2, "since"),
        (
            &format!("endpoints list --url http://{}", closed.address()),
            3,
            "outhook serve",
        ),
        (
            &format!("endpoints list --url {}", other.url()),
            3,
            "other than Outhook",
        ),
        (&missing, 5, "WEBHOOK_NOT_FOUND"),
    ] {
        assert_fails(cli(&server, line), code, &[cause]);
    }
    let mut stranger = server.command();
    stranger
        .args(["keys", "list"])
        .env("OUTHOOK_API_SECRET", "x".repeat(40));
    assert_fails(run(&mut stranger), 4, &["UNAUTHORIZED"]);
}

#[test]
fn a_busy_server_is_asked_again_under_the_same_idempotency_key() {
    let api = Receiver::start(|request| match request.index {
        0 => Reply::with(503, &[], r#"{"status":"error","code":"STORE_UNAVAILABLE"}"#),
        _ => Reply::with(202, &[], r#"{"status":"success","data":{"id":"evt_1"}}"#),
    });
    let settings = Server::builder().sqlite().build();
    let line = format!("send a.b --url http://{}", api.address());
    assert_has(&cli(&settings, &line).success(), &["evt_1"]);

    let [first, second] = api.requests().try_into().unwrap();
    assert_eq!(
        first.header("idempotency-key"),
        second.header("idempotency-key")
    );
    assert_ne!(
        first.header("x-whost-nonce"),
        second.header("x-whost-nonce")
    );
    assert!(!format!("{first:?}").contains(&settings.key.secret));
}

#[test]
fn https_needs_a_trusted_certificate_and_ca_file_gives_one() {
    let authority = Authority::new();
    let identity = authority.issue(&["127.0.0.1"]);
    let mut server = Server::builder()
        .set("tls_cert_file", identity.cert_file())
        .set("tls_key_file", identity.key_file())
        .start();
    assert_fails(cli(&server, "endpoints list"), 3, &["certificate"]);
    server.set("ca_file", authority.file());
    assert_eq!(cli(&server, "endpoints list --json").json(), json!([]));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let server = Server::start();
    server.register(&ClosedPort::new().url(), json!({}));
    for arguments in [["endpoints", "list"], ["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let finished = run(server.command().args(arguments).stdout(writer));
        assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    const HOSTILE: &str = "a\x1b[2J\u{9b}1m\r\nb";
    let receiver = Receiver::start(|_| Reply::with(200, &[], HOSTILE));
    let server = Server::start();
    let endpoint = server.register(&receiver.url(), json!({"description": HOSTILE}));
    let event = server.publish("account.created", json!(HOSTILE));
    let delivery = text(&server.wait_for_delivery(&event, "success")["delivery_id"]);

    let show = format!("endpoints show {}", endpoint.id);
    for line in [
        "endpoints list",
        &show,
        &format!("deliveries show {delivery}"),
    ] {
        for format in ["", "--json"] {
            let shown = cli(&server, &format!("{line} {format}")).success();
            assert_has(&shown, &[r"a\u001b[2J\u009b1m"]);
            assert!(
                !shown.contains(|c: char| c.is_control() && c != '\n'),
                "{shown:?}"
            );
        }
    }
    assert_eq!(
        cli(&server, &(show + " --json")).json()["description"],
        HOSTILE
    );
}

#[test]
fn completions_cover_the_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(outhook().args(["completions", shell])).success();
        assert_has(&script, &["copy-to", "rotate", "dry-run"]);
    }
}

#[test]
fn backup_says_to_keep_the_master_key_and_overwrites_nothing() {
    let mut server = Server::builder().sqlite().unset("master_key").start();
    assert_has(
        &cli(&server, "backup copy.db").success(),
        &["Keep the master key", "master.key"],
    );
    let copy = fs::read(server.dir().join("copy.db")).unwrap();
    assert!(copy.starts_with(b"SQLite format 3"));

    server.publish("account.created", json!({}));
    assert_fails(cli(&server, "backup copy.db"), 1, &["copy.db"]);
    assert_eq!(fs::read(server.dir().join("copy.db")).unwrap(), copy);

    server.set("master_key", MASTER_KEY);
    server.set(
        "database_url",
        format!("postgresql://{}/x", ClosedPort::new().address()),
    );
    assert_fails(cli(&server, "backup other.db"), 1, &["pg_dump"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn copy_to_reports_its_rows_and_nodes_shows_the_new_cluster() {
    let mut server = Server::builder().sqlite().start();
    server.register(&ClosedPort::new().url(), json!({"paused": true}));
    server.publish_many("account.created", 7);
    server.stop();
    let database = Database::create();
    let report = server.cli(&["copy-to", &database.url]).success();
    assert_has(&report, &["database_url", "master_key"]);
    assert!(
        report
            .lines()
            .any(|row| row.split_whitespace().eq(["events", "7"])),
        "{report}"
    );

    server.set("database_url", &database.url);
    server.start_again();
    wait_until("the node to own everything", || {
        cli(&server, "nodes --json").json()[0]["partitions"] == 64
    });
    let mut from_database = server.command();
    from_database.arg("nodes").env_remove("OUTHOOK_URL");
    assert_has(&run(&mut from_database).success(), &["live", "64"]);
}
