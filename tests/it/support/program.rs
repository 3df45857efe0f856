//! A program that runs beside a test.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use super::{eventually, run, wait_until};

/// It is killed when dropped.
pub struct Program {
    process: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Program {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap());
        command.stderr(stderr.reopen().unwrap());
        Self {
            process: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    /// Starts it, and waits until it takes connections at `address`.
    #[track_caller]
    pub fn serving(command: &mut Command, address: SocketAddr) -> Self {
        let mut started = Self::start(command);
        wait_until("the program to listen", || {
            assert_eq!(started.process.try_wait().unwrap(), None, "it ended");
            TcpStream::connect(address).is_ok()
        });
        started
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// Waits for a whole line, on either stream, that holds all the parts.
    #[track_caller]
    pub fn line_with(&self, parts: &[&str]) -> String {
        eventually(&format!("a line with {parts:?}"), || {
            let streams = [self.stdout(), self.stderr()];
            let mut lines = streams
                .iter()
                .flat_map(|stream| stream.split_inclusive('\n'));
            let line = lines.find(|line| parts.iter().all(|part| line.contains(part)))?;
            line.strip_suffix('\n').map(String::from)
        })
    }

    /// Sends SIGINT and gives the exit code.
    pub fn interrupt(&mut self) -> Option<i32> {
        let kill = format!("kill -INT {}", self.process.id());
        run(Command::new("sh").args(["-c", &kill])).success();
        eventually("the program to end", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        if std::thread::panicking() {
            println!(
                "--- the program's output\n{}{}",
                self.stdout(),
                self.stderr()
            );
        }
    }
}
