//! `outhook backup`, and restoring from its file.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::support::*;

/// A stopped server with the same settings whose folder holds only the backup.
fn restored_from(server: &Server, file: &str) -> Server {
    let restored = server.another_node().build();
    fs::create_dir(restored.data_dir()).unwrap();
    fs::copy(
        server.dir().join(file),
        restored.data_dir().join("outhook.db"),
    )
    .unwrap();
    restored
}

fn file_names(dir: &Path) -> HashSet<String> {
    let entries = fs::read_dir(dir).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_backup_taken_under_load_restores_on_an_empty_folder_and_finishes_its_deliveries() {
    let mut server = Server::builder().sqlite().start();
    let (healthy, down) = (Receiver::ok(), Receiver::answering(500));
    server.register(&healthy.url(), json!({}));
    let fields = json!({"retry_schedule": vec![3; 50], "rate_limit": 100});
    let endpoint = server.register(&down.url(), fields);
    let (accepted, done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let (before, backup) = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                let ids = server.api.publish_many("account.created", 7);
                accepted.lock().extend(ids);
            }
        });
        down.wait_for(20);
        let before = accepted.lock().clone();
        let backup = server.cli(&["backup", "nightly.db"]);
        done.store(true, SeqCst);
        (before, backup)
    });
    backup.success();
    server.kill();
    down.answer(200);
    let failed = down.count();

    let mut restored = restored_from(&server, "nightly.db");
    restored.start_again();
    restored.update(&endpoint, json!({"rate_limit": 0}));
    let events: HashSet<_> = column(&restored.list(EVENTS), "id").into_iter().collect();
    assert!(before.iter().all(|id| events.contains(id)));
    assert_eq!(events.len() % 7, 0, "a batch was cut");
    let finished = restored.wait_for_deliveries("status=success", 2 * events.len());
    assert_eq!(restored.deliveries("").len(), finished.len());
    let arrived = down.requests().split_off(failed);
    assert!(
        arrived
            .iter()
            .all(|request| request.is_signed_with(&endpoint.secret))
    );
    let arrived: HashSet<_> = down.event_ids().split_off(failed).into_iter().collect();
    assert!(arrived.is_superset(&events));
}

#[test]
fn a_backup_is_one_private_file_that_is_of_no_use_without_the_master_key() {
    let mut server = Server::builder().sqlite().unset("master_key").start();
    let receiver = Receiver::ok();
    let endpoint = server.register(&receiver.url(), json!({}));
    // What a killed server committed last is only in the write-ahead log.
    server.kill();
    fs::create_dir(server.dir().join("it's here?")).unwrap();
    let file = "it's here?/100%.db";
    let told = server.cli(&["backup", file]);
    assert!(format!("{told:?}").contains("master"), "{told:?}");
    told.success();
    assert_eq!(
        file_names(&server.dir().join("it's here?")),
        ["100%.db".into()].into()
    );
    let mode = fs::metadata(server.dir().join(file))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);

    let mut restored = restored_from(&server, file);
    assert!(restored.start_refused().contains("master"));
    let key_of = |server: &Server| server.data_dir().join("master.key");
    fs::copy(key_of(&server), key_of(&restored)).unwrap();
    restored.start_again();
    restored.publish("account.created", json!({}));
    assert!(receiver.first().is_signed_with(&endpoint.secret));
}

#[test]
fn a_backup_that_cannot_be_made_says_why_and_leaves_every_file_alone() {
    let mut server = Server::builder().sqlite().build();
    assert!(
        server
            .cli(&["backup", "new.db"])
            .failure()
            .contains("data_dir")
    );
    assert!(file_names(server.dir()).is_empty());

    server.start_again();
    fs::write(server.dir().join("old.db"), "last night").unwrap();
    fs::write(server.dir().join("empty.db"), "").unwrap();
    let files = file_names(server.dir());
    for (file, cause) in [
        ("old.db", "exists"),
        ("empty.db", "exists"),
        ("outhook-data/outhook.db", "exists"),
        ("outhook-data", "exists"),
        ("nowhere/new.db", "nowhere"),
    ] {
        let message = server.cli(&["backup", file]).failure();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(
        fs::read(server.dir().join("old.db")).unwrap(),
        b"last night"
    );
    assert_eq!(file_names(server.dir()), files);
    server.publish("account.created", json!({}));
}

#[test]
fn a_backup_that_runs_out_of_room_leaves_no_file() {
    let server = Server::builder().sqlite().start();
    server.publish_many("account.created", 3000);
    let files = file_names(server.dir());
    let mut limited = std::process::Command::new("sh");
    let script = "trap '' XFSZ; ulimit -f 128; exec \"$0\" backup new.db";
    limited.args(["-c", script]).arg(outhook().get_program());
    limited.env_clear().current_dir(server.dir());
    assert!(run(&mut limited).failure().contains("new.db"));
    assert_eq!(file_names(server.dir()), files);
}
