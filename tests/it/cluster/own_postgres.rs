//! A PostgreSQL server that one test may stop and start.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct OwnPostgres {
    data: TempDir,
    port: ClosedPort,
    is_root: bool,
}

impl OwnPostgres {
    pub fn new() -> Self {
        let data = TempDir::new().unwrap();
        let is_root = data.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(&data, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let postgres = Self {
            data,
            port: ClosedPort::new(),
            is_root,
        };
        let options = [
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ];
        run(postgres.command("initdb").args(options)).success();
        postgres.start();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@{}/postgres", self.port.address())
    }

    pub fn start(&self) {
        let options = format!("-h 127.0.0.1 -k '' -p {}", self.port.address().port());
        let arguments = ["start", "-l", "log", "-o", &options];
        run(self.command("pg_ctl").args(arguments)).success();
    }

    /// Stops with no checkpoint and no goodbye to clients.
    pub fn crash(&self) -> Finished {
        run(self.command("pg_ctl").args(["stop", "-m", "immediate"]))
    }

    fn command(&self, program: &str) -> Command {
        let binaries = std::env::var("OUTHOOK_TEST_PG_BIN")
            .expect("OUTHOOK_TEST_PG_BIN must name PostgreSQL's bin folder; scripts/test sets it");
        let mut command = Command::new(Path::new(&binaries).join(program));
        command
            .current_dir(&self.data)
            .env("PGDATA", self.data.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for OwnPostgres {
    fn drop(&mut self) {
        self.crash();
    }
}
